/* A session's part in the daemon's life cycle. */
#include "fs/session/daemon.h"
#include "host/edits.h"
#include "host/host.h"
#include "workspace/warmup.h"

static int find_parent(const struct afs_daemon *daemon, const struct afs_host *host, struct afs_ref_name *ret,
		       struct afs_error *err)
{
	if (daemon->read_only || host->settings->must_exist)
		return afs_fail(
			err, EINVAL,
			"from= creates a session, so it cannot go with must_exist or a read-only mount");
	if (afs_ref_name_parse(host->settings->from, ret, err) < 0)
		return afs_error_result(err);
	/* Our own control socket would not answer yet. */
	if (g_str_equal(ret->session, daemon->config.session))
		return afs_fail(err, EINVAL,
				"session %s cannot be made from itself: leave out --from to resume it",
				ret->session);
	return ret->at ? 0 : afs_host_sync(host, ret->session, err);
}

static int open_session(struct afs_daemon *daemon, struct afs_loop_config *loop, struct afs_error *err)
{
	const struct afs_daemon_config *config = &daemon->config;
	const struct afs_settings *settings = config->settings;
	struct afs_host host = { settings, config->store, daemon->cache };
	struct afs_workspace_config workspace = afs_host_workspace_config(&host, config->session);
	struct afs_ref_name parent;

	daemon->session = g_new0(struct afs_session_daemon, 1);
	daemon->session->plain = afs_plain_new(config->store, config->session);
	daemon->session->fs.idmap = daemon->idmap;
	loop->ops = afs_session_ops();
	loop->userdata = &daemon->session->fs;
	if (settings->from && find_parent(daemon, &host, &parent, err) < 0)
		return afs_error_result(err);
	workspace.from = settings->from ? &parent : NULL;
	workspace.at = config->at;
	workspace.read_only = daemon->read_only;
	workspace.on_commit = afs_plain_on_commit;
	workspace.on_commit_arg = daemon->session->plain;
	if (!daemon->read_only)
		afs_plain_list_early(daemon->session->plain);
	if ((daemon->read_only && !config->at && afs_host_sync(&host, config->session, err) < 0) ||
	    afs_workspace_open(&workspace, &daemon->session->fs.ws, err) < 0)
		return afs_error_result(err);

	struct afs_workspace_status status = afs_workspace_status(daemon->session->fs.ws);

	daemon->created = status.created;
	daemon->session->rescued = *status.rescued ? g_strdup(status.rescued) : NULL;
	if (daemon->read_only)
		return 0;
	afs_warmup_start(daemon->session->fs.ws);
	afs_plain_attach(daemon->session->plain, daemon->session->fs.ws);
	/* A failure is no reason not to mount. It shows in the description. */
	afs_plain_take_in(daemon->session->plain, &(struct afs_call){ .may_wait = true }, NULL,
			  &(struct afs_plain_taken){ 0 });
	return 0;
}

/* Frees the lease, so that the next try need not wait for it. */
static void give_up(struct afs_daemon *daemon)
{
	struct afs_error ignored;

	afs_workspace_close(daemon->session->fs.ws, &ignored);
}

static void start(struct afs_daemon *daemon)
{
	if (!daemon->read_only)
		afs_plain_start(daemon->session->plain);
	daemon->session->command_commits =
		afs_command_commits_new(daemon->session->fs.ws, daemon->session->plain);
}

static json_t *describe(const struct afs_daemon *daemon)
{
	return json_pack("{s:s, s:b, s:o, s:o}", "session", daemon->config.session, "created",
			 daemon->created, "rescued", afs_json_text(daemon->session->rescued), "inputs_error",
			 afs_plain_error_json(daemon->session->plain, AFS_PLAIN_INPUTS));
}

int afs_daemon_publish(struct afs_daemon *daemon, struct afs_call *call, struct afs_error *err)
{
	if (daemon->read_only)
		return 0;
	if (afs_plain_publish(daemon->session->plain, call) < 0)
		return afs_fail(err, call->err.code, "output/ was NOT published: %s", call->err.msg);
	return afs_plain_check(daemon->session->plain, AFS_PLAIN_OUTPUT, err) < 0
		       ? afs_wrap(err, "saved in the session")
		       : 0;
}

static void stop(struct afs_daemon *daemon)
{
	afs_workspace_stop_serving(daemon->session->fs.ws);
	afs_plain_stop(daemon->session->plain);
}

static int close_session(struct afs_daemon *daemon, struct afs_error *remark, struct afs_error *err)
{
	/* Closing ends all changes, and publishing makes some. */
	if (!daemon->session->published) {
		int rc = afs_daemon_publish(daemon, &(struct afs_call){ .may_wait = true }, err);

		if (afs_daemon_may_pass(-rc))
			return rc;
		daemon->session->published = true;
		if (rc < 0 && !remark->code)
			*remark = *err;
	}
	return afs_workspace_close(daemon->session->fs.ws, err);
}

static void release(struct afs_daemon *daemon)
{
	if (!daemon->session)
		return;
	afs_plain_stop(daemon->session->plain);
	/* Nothing more will be saved, and what is still being fetched ahead is not worth a wait. */
	afs_store_abort(daemon->config.store);
	afs_command_commits_free(daemon->session->command_commits);
	afs_workspace_free(daemon->session->fs.ws);
}

static void free_session(struct afs_daemon *daemon)
{
	if (!daemon->session)
		return;
	afs_plain_free(daemon->session->plain);
	g_free(daemon->session->rescued);
	g_free(daemon->session);
}

const struct afs_daemon_kind afs_session_kind = {
	.open = open_session,
	.give_up = give_up,
	.start = start,
	.describe = describe,
	.add_status = afs_session_add_status,
	.stop = stop,
	.close = close_session,
	.release = release,
	.free = free_session,
	.commands = afs_session_commands,
};
