/* What a supervisor does for its control socket. Requests arrive on threads, and borrow the loop's for its
 * state. */
#include <sys/eventfd.h>

#include "base/system.h"
#include "control/control.h"
#include "sandbox/audit/audit.h"
#include "sandbox/egress/network.h"
#include "sandbox/egress/proxy.h"
#include "sandbox/exec/service.h"
#include "sandbox/root/root.h"
#include "sandbox/supervisor_internal.h"

typedef int loop_step(struct afs_supervisor *sup, const json_t *request, json_t *reply,
		      struct afs_error *err);

struct job {
	loop_step *step;
	const json_t *request;
	json_t *reply;
	struct afs_error *err;
	int result;
	bool done;
};

struct afs_supervisor_control {
	struct afs_supervisor *sup;
	struct afs_control *server;
	int wake_fd;
	struct event *wake;
	GMutex freezing; /* held through a pause or resume */

	GMutex lock; /* for the rest */
	GCond changed;
	GQueue jobs;
	json_t *outcome; /* once the sandbox has ended */
};

static json_t *describe_limits(const struct afs_supervisor *sup)
{
	g_autoptr(json_t) all = afs_spec_to_json(sup->spec);
	json_t *limits = json_object();

	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++) {
		g_autofree char *name = g_strconcat(o->name,
						    o->type == AFS_SPEC_AGE    ? "_ms"
						    : o->type == AFS_SPEC_SIZE ? "_bytes"
									       : "",
						    NULL);

		if (o->uses & (sup->in_pod ? AFS_SPEC_POD : AFS_SPEC_OPTION) && o->type >= AFS_SPEC_SIZE)
			json_object_set(limits, name, json_object_get(all, o->name));
	}
	return limits;
}

static json_t *variable_names(char **environment)
{
	json_t *names = json_array();

	for (char **variable = environment; *variable; variable++)
		json_array_append_new(names, json_stringn(*variable, strcspn(*variable, "=")));
	return names;
}

json_t *afs_supervisor_describe(const struct afs_supervisor *sup)
{
	const struct afs_spec *spec = sup->spec;
	const json_t *mount = sup->mount.description;
	g_autofree char *audit = afs_audit_path(spec->state_dir, spec->id);
	g_autoptr(GDateTime) created = g_date_time_new_from_unix_utc(sup->created_ms / 1000);
	g_autofree char *time = g_date_time_format_iso8601(created);
	json_t *description =
		json_pack("{s:s, s:s, s:s, s:I, s:I, s:s?, s:s?, s:s, s:s?, s:s, s:i, s:I}", "id", spec->id,
			  "state", sup->paused ? "paused" : "running", "started", time, "age_ms",
			  (json_int_t)(afs_system.monotonic_ms() - sup->started_ms), "idle_ms",
			  (json_int_t)afs_exec_service_idle_ms(sup->commands), "task", spec->task, "from",
			  spec->from, "runtime", spec->runtime, "image", spec->image, "workdir",
			  AFS_SANDBOX_WORKDIR, "uid", sup->in_pod ? (int)sup->stage.host_id : AFS_SANDBOX_UID,
			  "host_uid", (json_int_t)sup->stage.real_host_id);

	/* Copies, since the reply is sent and freed on another thread. */
	json_object_update_new(
		description,
		json_pack("{s:o, s:b, s:o, s:o, s:b, s:o, s:o?, s:o, s:o?, s:o?, s:o, s:{s:i, s:i, s:i}}",
			  "store", json_deep_copy(json_object_get(mount, "store")), "created",
			  json_is_true(json_object_get(mount, "created")) || spec->imported, "rescued",
			  json_deep_copy(json_object_get(mount, "rescued")), "inputs_error",
			  json_deep_copy(json_object_get(mount, "inputs_error")), "rootless",
			  sup->stage.rootless, "limits", describe_limits(sup), "network",
			  sup->in_pod ? NULL : afs_network_describe(spec->network), "variables",
			  variable_names(sup->environment), "cache",
			  json_deep_copy(json_object_get(sup->root, "cache")), "cgroup",
			  sup->in_pod ? NULL : afs_cgroup_describe(sup->cgroup), "audit_log",
			  afs_json_text(audit), "pids", "warden", getppid(), "supervisor", getpid(), "mount",
			  sup->mount.pid));
	json_object_set_new(description, "shares", afs_shares_describe(sup->shares, true));
	return description;
}

static void run_jobs(int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_supervisor_control *control = arg;
	eventfd_t count = 0;
	AFS_LOCKED(&control->lock);

	eventfd_read(fd, &count);
	for (struct job *job; (job = g_queue_pop_head(&control->jobs));) {
		job->result = job->step(control->sup, job->request, job->reply, job->err);
		job->done = true;
	}
	g_cond_broadcast(&control->changed);
}

static int on_loop(struct afs_supervisor_control *control, loop_step *step, const json_t *request,
		   json_t *reply, struct afs_error *err)
{
	struct job job = { .step = step, .request = request, .reply = reply, .err = err };
	AFS_LOCKED(&control->lock);

	g_queue_push_tail(&control->jobs, &job);
	eventfd_write(control->wake_fd, 1);
	while (!job.done && !control->outcome)
		g_cond_wait(&control->changed, &control->lock);
	g_queue_remove(&control->jobs, &job);
	return job.done ? job.result : afs_fail(err, ECONNREFUSED, "the sandbox has ended");
}

static int describe(struct afs_supervisor *sup, G_GNUC_UNUSED const json_t *request, json_t *reply,
		    G_GNUC_UNUSED struct afs_error *err)
{
	json_object_update_new(reply, afs_supervisor_describe(sup));
	return 0;
}

static int run_inspect(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	return on_loop(arg, describe, request, reply, err);
}

static int tell_spec(struct afs_supervisor *sup, G_GNUC_UNUSED const json_t *request, json_t *reply,
		     G_GNUC_UNUSED struct afs_error *err)
{
	json_object_update_new(reply, afs_spec_to_json(sup->spec));
	return 0;
}

static int run_spec(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	return on_loop(arg, tell_spec, request, reply, err);
}

static int gather_stats(struct afs_supervisor *sup, G_GNUC_UNUSED const json_t *request, json_t *reply,
			G_GNUC_UNUSED struct afs_error *err)
{
	json_object_update_new(reply, json_pack("{s:s, s:o, s:o, s:I}", "id", sup->spec->id, "limits",
						describe_limits(sup), "commands",
						afs_exec_service_stats(sup->commands), "egress_denials",
						sup->in_pod ? 0 : (json_int_t)afs_proxy_mark(sup->proxy)));
	if (!sup->in_pod)
		json_object_update_new(reply, afs_cgroup_stats(sup->cgroup));
	return 0;
}

static int run_stats(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	const struct afs_supervisor_control *control = arg;
	json_t *workspace = NULL;
	pid_t pid = 0;

	if (on_loop(arg, gather_stats, request, reply, err) < 0 ||
	    afs_control_query(control->sup->mount.control_dir, "stats", &workspace, &pid, err) < 0)
		return afs_error_result(err);
	json_object_set_new(reply, "workspace", workspace);
	return 0;
}

static int run_save(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	const struct afs_supervisor_control *control = arg;
	g_autoptr(json_t) sync = json_pack("{s:s}", "command", "sync");
	json_t *saved = NULL;

	if (afs_control_call(control->sup->mount.control_dir, sync, false, &saved, err) < 0)
		return afs_error_result(err);
	json_object_update_new(reply, saved);
	return 0;
}

static int apply_changes(const struct afs_spec *old, json_t *changes, struct afs_spec *spec,
			 struct afs_error *err)
{
	const char *name = NULL;
	json_t *value = NULL;

	json_object_foreach(changes, name, value) if (afs_spec_set(spec, AFS_SPEC_UPDATABLE, name,
								   json_string_value(value) ?: "",
								   err) < 0) return afs_error_result(err);
	if (afs_spec_is_gvisor(spec) && spec->pids != old->pids)
		return afs_fail(err, ENOTSUP,
				"gVisor fixes the process limit at the start: remove the sandbox, and create "
				"it again with --pids-limit");
	return 0;
}

static void take_rules(struct afs_spec *spec, const struct afs_spec *rules)
{
	g_ptr_array_unref(spec->allow);
	g_ptr_array_unref(spec->deny);
	json_decref(spec->network);
	spec->allow = g_ptr_array_ref(rules->allow);
	spec->deny = g_ptr_array_ref(rules->deny);
	spec->network = json_incref(rules->network);
}

/* All of the request applies, or none. */
static int update(struct afs_supervisor *sup, const json_t *request, json_t *reply, struct afs_error *err)
{
	g_autoptr(json_t) before = afs_spec_to_json(sup->spec);
	AFS_AUTO(afs_spec) *trial = afs_spec_from_json(before);
	json_t *changes = json_object_get(request, "set");
	AFS_AUTO(afs_spec) *rules = afs_spec_from_json(json_object_get(request, "rules"));
	const json_t *network = rules->network;
	struct afs_error ignored;

	if (apply_changes(sup->spec, changes, trial, err) < 0)
		return afs_error_result(err);
	if (afs_cgroup_limit(sup->cgroup, trial, err) < 0 ||
	    (network && afs_proxy_update(sup->proxy, network, err) < 0)) {
		afs_cgroup_limit(sup->cgroup, sup->spec, &ignored);
		return afs_error_result(err);
	}
	/* In place, because others borrow its texts. */
	apply_changes(trial, changes, sup->spec, &ignored);
	if (network)
		take_rules(sup->spec, rules);
	afs_supervisor_audit(sup, "update",
			     json_pack("{s:o, s:o}", "limits", describe_limits(sup), "network",
				       afs_network_describe(sup->spec->network)));
	afs_supervisor_watch(sup);
	return describe(sup, request, reply, err);
}

static int run_update(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	return on_loop(arg, update, request, reply, err);
}

static bool asks_to_pause(const json_t *request)
{
	return g_strcmp0(afs_json_string(request, "command"), "pause") == 0;
}

static int note_frozen(struct afs_supervisor *sup, const json_t *request, json_t *reply,
		       struct afs_error *err)
{
	if (sup->paused != asks_to_pause(request)) {
		sup->paused = !sup->paused;
		sup->resumed_ms = afs_system.monotonic_ms();
		afs_exec_service_set_paused(sup->commands, sup->paused);
		afs_supervisor_audit(sup, sup->paused ? "pause" : "resume", json_object());
	}
	return describe(sup, request, reply, err);
}

static int run_freeze(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	struct afs_supervisor_control *control = arg;
	AFS_LOCKED(&control->freezing);

	return afs_cgroup_freeze(control->sup->cgroup, asks_to_pause(request), err)
		       ?: on_loop(control, note_frozen, request, reply, err);
}

static int begin_removal(struct afs_supervisor *sup, G_GNUC_UNUSED const json_t *request, json_t *reply,
			 G_GNUC_UNUSED struct afs_error *err)
{
	json_object_set_new(reply, "store", json_deep_copy(json_object_get(sup->mount.description, "store")));
	sup->removed = true;
	afs_supervisor_end(sup, ECANCELED, "it was removed");
	return 0;
}

static int run_remove(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	struct afs_supervisor_control *control = arg;

	/* It fails only if the sandbox has ended already. */
	on_loop(control, begin_removal, request, reply, err);

	AFS_LOCKED(&control->lock);
	while (!control->outcome)
		g_cond_wait(&control->changed, &control->lock);
	json_object_set_new(reply, "id", json_string(control->sup->spec->id));
	json_object_update_new(reply, json_deep_copy(control->outcome));
	return 0;
}

static const struct afs_control_command commands[] = {
	{ "inspect", run_inspect }, { "spec", run_spec },     { "stats", run_stats },
	{ "update", run_update },   { "pause", run_freeze },  { "resume", run_freeze },
	{ "save", run_save },       { "remove", run_remove }, { 0 },
};

static int refuse_in_pod(G_GNUC_UNUSED void *arg, G_GNUC_UNUSED const json_t *request,
			 G_GNUC_UNUSED json_t *reply, struct afs_error *err)
{
	return afs_fail(err, ENOTSUP,
			"a pod cannot be paused, updated or cloned: change its spec, or start another pod "
			"with --from");
}

static const struct afs_control_command pod_commands[] = {
	{ "inspect", run_inspect },  { "spec", run_spec },       { "stats", run_stats },
	{ "update", refuse_in_pod }, { "pause", refuse_in_pod }, { "resume", refuse_in_pod },
	{ "save", refuse_in_pod },   { "remove", run_remove },   { 0 },
};

int afs_supervisor_control_open(struct afs_supervisor *sup, struct afs_error *err)
{
	AFS_AUTO_FD int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct afs_control *server = NULL;

	if (wake_fd < 0)
		return afs_fail_errno(err, "eventfd");
	if (afs_control_open_at(sup->dir, &server, err) < 0)
		return afs_error_result(err);

	struct afs_supervisor_control *control = g_new0(struct afs_supervisor_control, 1);

	control->sup = sup;
	control->server = server;
	control->wake_fd = g_steal_fd(&wake_fd);
	control->wake = event_new(sup->base, control->wake_fd, EV_READ | EV_PERSIST, run_jobs, control);
	event_add(control->wake, NULL);
	afs_control_serve(server, sup->in_pod ? pod_commands : commands, control);
	sup->control = control;
	return 0;
}

void afs_supervisor_control_close(struct afs_supervisor_control *control, json_t *outcome)
{
	g_mutex_lock(&control->lock);
	control->outcome = outcome;
	g_cond_broadcast(&control->changed);
	g_mutex_unlock(&control->lock);
	afs_control_free(control->server);
	event_free(control->wake);
	close(control->wake_fd);
	g_free(control);
}
