/* A sandbox's life: its start, its watchdog and its end. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/system.h"
#include "control/wire.h"
#include "sandbox/audit/audit.h"
#include "sandbox/egress/network.h"
#include "sandbox/egress/proxy.h"
#include "sandbox/exec/service.h"
#include "sandbox/oci.h"
#include "sandbox/registry.h"
#include "sandbox/root/root.h"
#include "sandbox/runtime.h"
#include "sandbox/signals.h"
#include "sandbox/supervisor_internal.h"

#define RUNTIME_START_S 120
#define WATCH_MAX_MS 3600000

void afs_supervisor_end(struct afs_supervisor *sup, int code, const char *reason)
{
	if (!sup->end.code)
		afs_error_set(&sup->end, code, 0, "%s", reason);
	event_base_loopbreak(sup->base);
}

void afs_supervisor_audit(struct afs_supervisor *sup, const char *event, json_t *fields)
{
	struct afs_error err;

	if (afs_audit_record(sup->audit, event, fields, &err) < 0)
		afs_log("%s", err.msg);
}

void afs_supervisor_watch(struct afs_supervisor *sup)
{
	int64_t now_ms = afs_system.monotonic_ms();
	int64_t life_left_ms = sup->spec->lifetime_ms - (now_ms - sup->started_ms);
	int64_t idle_left_ms = sup->spec->idle_ttl_ms -
			       MIN(afs_exec_service_idle_ms(sup->commands), now_ms - sup->resumed_ms);
	int64_t wait_ms = MIN(MIN(life_left_ms, idle_left_ms), WATCH_MAX_MS);

	if (life_left_ms <= 0)
		afs_supervisor_end(sup, ETIME, "it reached its --max-lifetime");
	else if (idle_left_ms <= 0)
		afs_supervisor_end(sup, ETIME, "it was idle for its --idle-ttl");
	else
		evtimer_add(sup->watchdog, (&(struct timeval){ wait_ms / 1000, wait_ms % 1000 * 1000 }));
}

static void on_watchdog(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_supervisor *sup = arg;

	if (sup->control)
		afs_supervisor_watch(sup);
	else
		afs_supervisor_end(sup, ETIMEDOUT,
				   "the runtime did not start it in " G_STRINGIFY(RUNTIME_START_S) " s");
}

static void on_hangup(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	afs_supervisor_end(arg, ECANCELED, "the command that started it has gone");
}

static struct afs_share *share_at(const struct afs_supervisor *sup, guint index)
{
	return sup->shares->pdata[index];
}

static void on_signal(int number, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_supervisor *sup = arg;

	if (number != SIGCHLD) {
		afs_supervisor_end(sup, ECANCELED, "its supervisor was told to stop");
		return;
	}
	if (sup->runtime_pid > 0 && waitpid(sup->runtime_pid, NULL, WNOHANG) > 0)
		sup->runtime_pid = 0;
	if (afs_child_mount_has_ended(&sup->mount))
		afs_supervisor_end(sup, EIO, "its mount daemon ended");
	for (guint i = 0; i < sup->shares->len; i++)
		if (afs_child_mount_has_ended(&share_at(sup, i)->mount))
			afs_supervisor_end(sup, EIO, "the mount daemon of one of its shares ended");
}

int afs_supervisor_open(struct afs_supervisor *sup, struct afs_error *err)
{
	g_autoptr(json_t) description = afs_supervisor_describe(sup);

	if (afs_audit_record(sup->audit, "create",
			     json_pack("{s:O, s:O, s:O, s:O, s:O, s:o, s:s*}", "runtime",
				       json_object_get(description, "runtime"), "image",
				       json_object_get(description, "image"), "from",
				       json_object_get(description, "from"), "limits",
				       json_object_get(description, "limits"), "network",
				       json_object_get(description, "network"), "shares",
				       afs_shares_describe(sup->shares, false), "traceparent",
				       sup->spec->traceparent),
			     err) < 0)
		return afs_error_result(err);
	return afs_supervisor_control_open(sup, err);
}

static int open_for_use(struct afs_supervisor *sup, struct afs_error *err)
{
	g_autoptr(json_t) description = afs_supervisor_describe(sup);

	return afs_cgroup_check_joined(sup->cgroup, err) ?: afs_supervisor_open(sup, err) ?: afs_control_send(sup->caller_fd, description, err);
}

static void on_ready(void *arg)
{
	struct afs_supervisor *sup = arg;
	struct afs_error err;

	if (open_for_use(sup, &err) < 0) {
		afs_supervisor_end(sup, err.code, err.msg);
		return;
	}
	if (!sup->tethered)
		event_del(sup->hangup);
	sup->resumed_ms = afs_system.monotonic_ms();
	afs_supervisor_watch(sup);
}

static uint64_t count_oom_kills(void *arg)
{
	struct afs_supervisor *sup = arg;
	uint64_t count = afs_cgroup_oom_kills(sup->cgroup);

	/* The last commands are reported after the cgroup has gone. */
	return sup->oom_kills = MAX(sup->oom_kills, count);
}

static void on_lost(void *arg, const char *reason)
{
	struct afs_supervisor *sup = arg;
	g_autofree char *complaint = afs_last_complaint(sup->runtime_log_fd, 0);
	g_autofree char *text = NULL;

	if (count_oom_kills(sup) > 0)
		text = g_strdup_printf("%s, and it had run out of memory: raise --memory", reason);
	else if (*complaint)
		text = g_strdup_printf("%s: %s", sup->spec->runtime, complaint);
	afs_supervisor_end(sup, EIO, text ?: reason);
}

static void on_connection(void *arg, int fd)
{
	afs_proxy_adopt(((struct afs_supervisor *)arg)->proxy, fd);
}

static uint64_t count_denials(void *arg)
{
	return afs_proxy_mark(((struct afs_supervisor *)arg)->proxy);
}

static json_t *denials_since(void *arg, uint64_t count)
{
	return afs_proxy_denials_since(((struct afs_supervisor *)arg)->proxy, count);
}

static void audit_connection(void *audit, json_t *record)
{
	afs_audit_connection(audit, json_copy(record));
}

static void build_environment(struct afs_supervisor *sup)
{
	char **env = g_new0(char *, 1);
	const char *name = NULL;
	json_t *value = NULL;

	json_object_foreach(json_object_get(sup->root, "env"), name, value) env =
		g_environ_setenv(env, name, json_string_value(value), TRUE);
	afs_supervisor_set_environment(sup, afs_network_environment(sup->spec->network, AFS_PROXY_PORT, env));
}

void afs_supervisor_set_environment(struct afs_supervisor *sup, char **env)
{
	for (guint i = 0; i < sup->spec->env->len; i++) {
		g_auto(GStrv) pair = g_strsplit(sup->spec->env->pdata[i], "=", 2);

		env = g_environ_setenv(env, pair[0], pair[1] ?: "", TRUE);
	}
	for (char **variable = env; *variable; variable++)
		afs_audit_learn(sup->audit, *variable);
	sup->environment = env;
}

static int start_runtime(struct afs_supervisor *sup, struct afs_error *err)
{
	int wire[2];

	sup->runtime_log_fd = memfd_create("runtime", MFD_CLOEXEC);
	if (sup->runtime_log_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, wire) < 0)
		return afs_fail_errno(err, "connect to the sandbox");

	AFS_AUTO_FD int inside_fd = wire[1];
	struct afs_runtime_launch launch = { sup->spec,   &sup->stage, sup->cgroup,        sup->root,
					     sup->shares, inside_fd,   sup->runtime_log_fd };

	sup->wire_fd = wire[0];
	return afs_runtime_start(&launch, &sup->runtime_pid, err);
}

struct afs_exec_config afs_supervisor_exec_config(struct afs_supervisor *sup)
{
	return (struct afs_exec_config){
		.base = sup->base,
		.dir = sup->dir,
		.state_dir = sup->spec->state_dir,
		.session = sup->spec->id,
		.mount_control_dir = sup->mount.control_dir,
		.audit = sup->audit,
		.environment = sup->environment,
		.workdir = AFS_SANDBOX_WORKDIR,
		.traceparent = sup->spec->traceparent,
		.timeout_ms = sup->spec->timeout_ms,
		.arg = sup,
	};
}

static int start_commands(struct afs_supervisor *sup, struct afs_error *err)
{
	struct afs_exec_config config = afs_supervisor_exec_config(sup);

	config.wire_fd = g_steal_fd(&sup->wire_fd);
	config.proxy_port = AFS_PROXY_PORT;
	config.on_ready = on_ready;
	config.on_lost = on_lost;
	config.on_connection = on_connection;
	config.count_oom_kills = count_oom_kills;
	config.count_denials = count_denials;
	config.denials_since = denials_since;
	return afs_exec_service_new(&config, &sup->commands, err);
}

static void on_mounted(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_supervisor *sup = arg;
	struct afs_error err;

	if (afs_child_mount_await(&sup->mount, &err) < 0 ||
	    (afs_spec_is_gvisor(sup->spec) ? start_runtime(sup, &err)
					   : afs_stage_bind_current(&sup->stage, &err)) < 0 ||
	    start_commands(sup, &err) < 0)
		afs_supervisor_end(sup, err.code, err.msg);
	else
		evtimer_add(sup->watchdog, &(struct timeval){ .tv_sec = RUNTIME_START_S });
}

static int make_cgroup(struct afs_supervisor *sup, struct afs_error *err)
{
	g_autofree char *record = g_build_filename(sup->dir, AFS_SANDBOX_CGROUP_FILE, NULL);

	return afs_cgroup_plan(sup->spec, &sup->cgroup, err) ?: afs_cgroup_save(sup->cgroup, record, err)
		?: afs_cgroup_make(sup->cgroup, sup->spec, err);
}

static int make_root(struct afs_supervisor *sup, struct afs_error *err)
{
	struct afs_root_config config = {
		.dir = sup->stage.dir,
		.state_dir = sup->spec->state_dir,
		.private_paths = sup->spec->private_paths,
		.image = sup->spec->image_dir,
		.hostname = AFS_SANDBOX_HOSTNAME,
		.cache_bytes = sup->spec->cache_bytes,
		.memory_bytes = sup->spec->memory_bytes,
		.host_uid = sup->stage.host_id,
		.host_gid = sup->stage.host_id,
		.rootless = sup->stage.rootless,
	};

	if (afs_root_create(&config, &sup->root, err) < 0)
		return afs_error_result(err);

	const char *root = afs_json_string(sup->root, "root");

	for (guint i = 0; i < sup->shares->len; i++)
		if (afs_share_make_place(share_at(sup, i), root, err) < 0)
			return afs_error_result(err);
	return afs_stage_seal_root(root, err);
}

/* The runtime starts while the session opens, except for gVisor, which would not see the mount arrive. */
static int start_workspace(struct afs_supervisor *sup, struct afs_error *err)
{
	if (afs_child_mount_start_workspace(&sup->mount, sup->spec, &sup->stage, err) < 0 ||
	    (!afs_spec_is_gvisor(sup->spec) && start_runtime(sup, err) < 0))
		return afs_error_result(err);
	event_base_once(sup->base, sup->mount.announce_fd, EV_READ, on_mounted, sup, NULL);
	return chdir("/") < 0 ? afs_fail_errno(err, "chdir /") : 0;
}

static void on_share_mounted(int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_supervisor *sup = arg;
	struct afs_error err;
	guint index = 0;

	while (share_at(sup, index)->mount.announce_fd != fd)
		index++;
	if (afs_share_await(share_at(sup, index), &err) < 0 ||
	    (++sup->shares_mounted == sup->shares->len && start_workspace(sup, &err) < 0))
		afs_supervisor_end(sup, err.code, err.msg);
}

static int start_shares(struct afs_supervisor *sup, struct afs_error *err)
{
	for (guint i = 0; i < sup->shares->len; i++) {
		struct afs_share *share = share_at(sup, i);

		if (afs_share_start(share, sup->spec, &sup->stage, err) < 0)
			return afs_error_result(err);
		event_base_once(sup->base, share->mount.announce_fd, EV_READ, on_share_mounted, sup, NULL);
	}
	return 0;
}

/* What the host or a share may refuse comes before the workspace, so that a refusal creates no session. */
static int start(struct afs_supervisor *sup, struct afs_error *err)
{
	const struct afs_spec *spec = sup->spec;

	if (afs_shares_parse(spec->shares, &sup->shares, err) < 0 || make_cgroup(sup, err) < 0 ||
	    make_root(sup, err) < 0 ||
	    afs_audit_open(spec->state_dir, spec->id, spec->task, &sup->audit, err) < 0 ||
	    afs_proxy_new(sup->base, spec->network, audit_connection, sup->audit, &sup->proxy, err) < 0 ||
	    (sup->shares->len ? start_shares : start_workspace)(sup, err) < 0)
		return afs_error_result(err);
	build_environment(sup);
	return 0;
}

/* Ends every daemon, and gives the first failure to save. */
static int finish_mounts(struct afs_supervisor *sup, struct afs_error *err)
{
	int rc = afs_child_mount_finish(&sup->mount, err);

	for (guint i = 0; sup->shares && i < sup->shares->len; i++) {
		struct afs_share *share = share_at(sup, i);
		struct afs_error failure;

		if (afs_child_mount_finish(&share->mount, &failure) < 0 && share->writable && rc == 0)
			rc = afs_fail(err, failure.code, "the share at %s: %s", share->path, failure.msg);
	}
	return rc;
}

json_t *afs_supervisor_outcome(const struct afs_supervisor *sup, const struct afs_error *unsaved)
{
	return json_pack("{s:s, s:b, s:o}", "reason", sup->end.msg, "durable", !unsaved, "save_error",
			 afs_json_text(unsaved ? unsaved->msg : NULL));
}

void afs_supervisor_close(struct afs_supervisor *sup, json_t *outcome)
{
	afs_log("sandbox %s ends: %s", sup->spec->id, sup->end.msg);
	afs_supervisor_audit(sup, "remove", json_copy(outcome));
	afs_supervisor_control_close(sup->control, outcome);
}

/* The workload dies first: one that waits on the mount cannot once the mount has gone. */
static json_t *stop(struct afs_supervisor *sup)
{
	struct afs_error err;

	afs_closep(&sup->wire_fd);
	if (sup->runtime_pid > 0 && kill(sup->runtime_pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(sup->runtime_pid, NULL, 0));
	if (sup->cgroup && afs_cgroup_remove(sup->cgroup, &err) < 0)
		afs_log("%s", err.msg);
	g_clear_pointer(&sup->commands, afs_exec_service_free);
	g_clear_pointer(&sup->proxy, afs_proxy_free);
	return afs_supervisor_outcome(sup, finish_mounts(sup, &err) < 0 ? &err : NULL);
}

static void clear(struct afs_supervisor *sup)
{
	afs_audit_free(sup->audit);
	afs_child_mount_clear(&sup->mount);
	g_clear_pointer(&sup->shares, g_ptr_array_unref);
	afs_cgroup_free(sup->cgroup);
	afs_closep(&sup->runtime_log_fd);
	json_decref(sup->root);
	g_strfreev(sup->environment);
	event_free(sup->watchdog);
	event_free(sup->hangup);
	event_base_free(sup->base);
}

int afs_supervisor_run(struct afs_supervisor *sup, struct afs_error *err)
{
	sup->wire_fd = sup->runtime_log_fd = sup->mount.announce_fd = -1;
	sup->base = event_base_new();
	if (!sup->base)
		return afs_fail_errno(err, "make an event loop");
	sup->watchdog = evtimer_new(sup->base, on_watchdog, sup);
	sup->hangup = event_new(sup->base, sup->caller_fd, EV_READ, on_hangup, sup);
	event_add(sup->hangup, NULL);

	GPtrArray *signals =
		afs_signals_catch(sup->base, (int[]){ SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0 }, on_signal, sup);

	if (start(sup, err) < 0)
		sup->end = *err;
	else
		event_base_dispatch(sup->base);

	bool started = sup->control;
	g_autoptr(json_t) outcome = stop(sup);

	if (started)
		afs_supervisor_close(sup, outcome);
	g_ptr_array_unref(signals);
	clear(sup);
	*err = sup->end;
	return started ? 0 : afs_error_result(err);
}
