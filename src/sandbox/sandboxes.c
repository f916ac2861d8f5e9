#include "sandbox/sandboxes.h"

#include "base/log.h"
#include "base/parallel.h"
#include "base/program.h"
#include "control/wire.h"
#include "sandbox/registry.h"
#include "workspace/session_id.h"

#define SYSTEMD_RUN "/usr/bin/systemd-run"
#define QUERIES_AT_ONCE 128

/* With cgroup version 2, systemd owns the tree and the caller's own cgroup is in use, so we ask for a new
 * one. */
static bool needs_scope(const struct afs_spec *spec)
{
	g_autofree char *manager = g_build_filename(g_get_user_runtime_dir(), "systemd/private", NULL);

	return !spec->cgroup_parent && access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0 &&
	       access(geteuid() == 0 ? "/run/systemd/system" : manager, F_OK) == 0 &&
	       access(SYSTEMD_RUN, X_OK) == 0;
}

static int spawn_supervisor(const struct afs_spec *spec, int *ret_fd, struct afs_error *err)
{
	g_autofree char *program = afs_program_path("agentfs-supervisor");
	const char *direct[] = { program, spec->id, NULL };
	const char *scoped[] = { SYSTEMD_RUN, geteuid() == 0 ? "--system" : "--user",
				 "--scope",   "--quiet",
				 "--collect", "--property=Delegate=yes",
				 program,     spec->id,
				 NULL };
	g_autoptr(GError) error = NULL;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return afs_fail_errno(err, "start the supervisor");

	AFS_AUTO_FD int ours = ends[0];
	AFS_AUTO_FD int theirs = ends[1];

	if (!g_spawn_async_with_fds(NULL, (char **)(needs_scope(spec) ? scoped : direct), NULL,
				    G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, theirs, -1, -1, &error))
		return afs_fail(err, ENOEXEC, "%s", error->message);
	*ret_fd = g_steal_fd(&ours);
	return 0;
}

int afs_sandbox_start(const struct afs_spec *spec, int *ret_tether, json_t **ret, struct afs_error *err)
{
	g_autoptr(json_t) request =
		json_pack("{s:o, s:b}", "spec", afs_spec_to_json(spec), "tethered", ret_tether != NULL);
	g_autoptr(json_t) reply = NULL;
	AFS_AUTO_FD int fd = -1;
	g_autofree char *log = afs_log_path(spec->state_dir, spec->id);

	if (spawn_supervisor(spec, &fd, err) < 0)
		return afs_error_result(err);
	if (afs_control_send(fd, request, err) < 0 || afs_control_receive(fd, &reply, err) < 0)
		return afs_fail(err, EIO, "the supervisor of %s died while starting: see %s", spec->id, log);
	if (afs_control_check(reply, err) < 0)
		return afs_error_result(err);
	if (ret_tether)
		*ret_tether = g_steal_fd(&fd);
	*ret = g_steal_pointer(&reply);
	return 0;
}

static int call(const char *state_dir, const char *id, json_t *taken, bool await_exit, json_t **ret,
		struct afs_error *err)
{
	g_autoptr(json_t) request = taken;
	g_autofree char *dir = afs_sandbox_dir(state_dir, id);
	int rc = afs_session_id_check(id, err) ?: afs_control_call(dir, request, await_exit, ret, err);

	if (rc == -ECONNREFUSED)
		return afs_fail(err, ECONNREFUSED,
				"no sandbox %s runs: agentfs sandbox ls lists those that do", id);
	return rc < 0 ? afs_wrap(err, "sandbox %s", id) : 0;
}

int afs_sandbox_ask(const char *state_dir, const char *id, const char *command, json_t **ret,
		    struct afs_error *err)
{
	return call(state_dir, id, json_pack("{s:s}", "command", command), false, ret, err);
}

int afs_sandbox_update(const char *state_dir, const char *id, json_t *options, const struct afs_spec *rules,
		       json_t **ret, struct afs_error *err)
{
	return call(state_dir, id,
		    json_pack("{s:s, s:O, s:o*}", "command", "update", "set", options, "rules",
			      rules ? afs_spec_to_json(rules) : NULL),
		    false, ret, err);
}

int afs_sandbox_remove(const char *state_dir, const char *id, json_t **ret, struct afs_error *err)
{
	return call(state_dir, id, json_pack("{s:s}", "command", "remove"), true, ret, err);
}

struct listing {
	const char *state_dir;
	bool with_stats;
	json_t *sandboxes; /* each task fills in its own member */
};

static int describe_one(void *arg, size_t index, struct afs_error *err)
{
	const struct listing *listing = arg;
	json_t *sandbox = json_array_get(listing->sandboxes, index), *reply = NULL;
	g_autofree char *dir = afs_sandbox_dir(listing->state_dir, afs_json_string(sandbox, "id"));
	pid_t pid = 0;

	if (afs_control_query(dir, "inspect", &reply, &pid, err) < 0) {
		json_object_set_new(sandbox, "state", json_string(pid ? "busy" : "starting"));
		return 0;
	}
	json_object_update_new(sandbox, reply);
	if (!listing->with_stats)
		return 0;
	/* There it lists process ids, and in the statistics it is a count. */
	json_object_del(sandbox, "pids");
	if (afs_control_query(dir, "stats", &reply, &pid, err) == 0)
		json_object_update_new(sandbox, reply);
	return 0;
}

json_t *afs_sandbox_list(const char *state_dir, bool with_stats)
{
	g_autoptr(GPtrArray) ids = afs_registry_list(state_dir);
	struct listing listing = { state_dir, with_stats, json_array() };
	struct afs_error ignored;

	for (guint i = 0; i < ids->len; i++)
		json_array_append_new(listing.sandboxes,
				      json_pack("{s:o}", "id", afs_json_text(ids->pdata[i])));
	afs_parallel(ids->len, QUERIES_AT_ONCE, describe_one, &listing, &ignored);
	return listing.sandboxes;
}
