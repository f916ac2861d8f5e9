/* The control commands that only a session has. */
#include "base/system.h"
#include "fs/session/daemon.h"
#include "host/edits.h"

#define PROBLEMS_SHOWN 100

static int save(struct afs_daemon *daemon, json_t *reply, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = afs_daemon_is_closing, .arg = daemon };

	int flushed = afs_daemon_bring_in_mapped(daemon, err);

	/* Even without the mapped pages, the rest is worth saving. */
	int rc = afs_workspace_sync_labelled(daemon->session->fs.ws, &call, "sync");

	if (rc < 0)
		return afs_fail(err, -rc, "NOT everything is in the store%s: %s",
				afs_workspace_status(daemon->session->fs.ws).displaced ? ""
										       : " (it stays queued)",
				call.err.code ? call.err.msg : g_strerror(-rc));
	json_object_set_new(reply, "commit",
			    json_integer((json_int_t)afs_workspace_status(daemon->session->fs.ws).commit));
	return flushed;
}

static int save_and_publish(struct afs_daemon *daemon, json_t *reply, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = afs_daemon_is_closing, .arg = daemon };

	return save(daemon, reply, err) ?: afs_daemon_publish(daemon, &call, err);
}

static int run_sync(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	return afs_daemon_sync_by(arg, save_and_publish, reply, err);
}

/* A command that names a session, and not a mount, tries each daemon that might have it. */
static int check_is_writer(const struct afs_daemon *daemon, const json_t *request, struct afs_error *err)
{
	const char *store = afs_json_string(request, "store_identity");

	if (daemon->read_only || g_strcmp0(store, daemon->config.store->identity) != 0)
		return afs_fail(err, AFS_NOT_THE_WRITER, "this daemon does not write that session");
	return 0;
}

/* For a command that reads the session, and has no use for plain copies. */
static int run_sync_session(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	return check_is_writer(arg, request, err) ?: afs_daemon_sync_by(arg, save, reply, err);
}

struct bounded_wait {
	const struct afs_daemon *daemon;
	int64_t until_ms;
};

static bool has_waited_enough(void *arg)
{
	const struct bounded_wait *wait = arg;

	return wait->daemon->closing || afs_system.monotonic_ms() >= wait->until_ms;
}

/* For the end of a sandbox's command. */
static int run_commit(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	struct afs_daemon *daemon = arg;
	const char *label = afs_json_string(request, "label");
	int64_t wait_ms = json_integer_value(json_object_get(request, "wait_ms"));
	struct bounded_wait wait = { daemon, afs_system.monotonic_ms() + CLAMP(wait_ms, 0, AFS_DAY_MS) };
	struct afs_call call = { .may_wait = true, .abandoned = has_waited_enough, .arg = &wait };
	G_GNUC_UNUSED g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&daemon->in_use);

	if (!label || !*label || strlen(label) > AFS_LABEL_MAX)
		return afs_fail(err, EINVAL, "a commit needs a short label");
	if (daemon->closing)
		return afs_fail(err, ESHUTDOWN, "the session is being unmounted");
	json_object_set_new(reply, "store", afs_json_text(daemon->config.store->url));

	int flushed = afs_daemon_bring_in_mapped(daemon, err);
	int rc = afs_command_commit(daemon->session->command_commits, &call, label, reply, err) ?: flushed;

	if (rc == -EINTR) {
		struct afs_error cause = afs_workspace_status(daemon->session->fs.ws).last_error;

		return afs_fail(err, ETIMEDOUT, "it stays queued for %s: %s", daemon->config.store->url,
				cause.code ? cause.msg : "the upload has not finished");
	}
	json_object_set_new(reply, "durable", json_boolean(rc == 0));
	return rc;
}

static void on_name_changed(void *loop, uint64_t dir, const char *name)
{
	afs_loop_invalidate_name(loop, dir, name);
}

static void on_inode_changed(void *loop, uint64_t ino)
{
	afs_loop_invalidate_inode(loop, ino);
}

static int run_edit(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	struct afs_daemon *daemon = arg;

	if (check_is_writer(daemon, request, err) < 0)
		return afs_error_result(err);

	G_GNUC_UNUSED g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&daemon->in_use);
	struct afs_edit edit = {
		.ws = daemon->session->fs.ws,
		.plain = daemon->session->plain,
		.store = daemon->config.store,
		.session = daemon->config.session,
		.observer = &(struct afs_observer){ on_name_changed, on_inode_changed, daemon->loop },
		.call = { .may_wait = true, .abandoned = afs_daemon_is_closing, .arg = daemon },
	};

	if (daemon->closing)
		return afs_fail(err, AFS_NOT_THE_WRITER, "the session is being unmounted");
	json_object_update_new(reply, afs_daemon_describe(daemon));
	return afs_daemon_bring_in_mapped(daemon, err) < 0 ? afs_error_result(err)
							   : afs_edit_run(&edit, request, reply, err);
}

static void add_workspace_status(json_t *reply, struct afs_workspace *ws)
{
	struct afs_workspace_status status = afs_workspace_status(ws);

	afs_json_set_count(reply, "epoch", status.epoch);
	afs_json_set_count(reply, "commit", status.commit);
	afs_json_set_count(reply, "commits", status.commits);
	afs_json_set_count(reply, "inodes", status.inodes);
	afs_json_set_count(reply, "bytes", status.bytes);
	afs_json_set_count(reply, "unsaved_bytes", status.unsaved_bytes);
	json_object_set_new(reply, "unsaved_age_ms",
			    status.unsaved_age_ms < 0 ? json_null() : json_integer(status.unsaved_age_ms));
	afs_json_set_count(reply, "cache_hits", status.cache_hits);
	afs_json_set_count(reply, "cache_misses", status.cache_misses);
	json_object_set_new(reply, "displaced", json_boolean(status.displaced));
	json_object_set_new(reply, "rescued", afs_json_text(*status.rescued ? status.rescued : NULL));
	json_object_set_new(reply, "last_error",
			    afs_json_text(status.last_error.code ? status.last_error.msg : NULL));
}

static json_t *list_problems(struct afs_plain *plain, enum afs_plain_side side)
{
	g_autoptr(GPtrArray) problems = afs_plain_problems(plain, side);
	json_t *list = json_array();

	for (guint i = 0; i < MIN(problems->len, PROBLEMS_SHOWN); i++) {
		const struct afs_plain_problem *problem = problems->pdata[i];

		json_array_append_new(list, json_pack("{s:o, s:o}", "path", afs_json_text(problem->path),
						      "reason", afs_json_text(problem->reason)));
	}
	return list;
}

void afs_session_add_status(struct afs_daemon *daemon, json_t *reply, bool with_problems)
{
	add_workspace_status(reply, daemon->session->fs.ws);
	if (!with_problems)
		return;
	afs_json_set_count(reply, "staging_limit_bytes",
			   daemon->config.settings->staging_size ?: AFS_STAGING_DEFAULT);
	json_object_set_new(reply, "unpublished", list_problems(daemon->session->plain, AFS_PLAIN_OUTPUT));
	json_object_set_new(reply, "not_taken_in", list_problems(daemon->session->plain, AFS_PLAIN_INPUTS));
}

static int run_refresh(void *arg, G_GNUC_UNUSED const json_t *request, G_GNUC_UNUSED json_t *reply,
		       struct afs_error *err)
{
	const struct afs_daemon *daemon = arg;

	return afs_fail(err, EINVAL, "this is a session, so give its id: agentfs refresh %s",
			daemon->config.session);
}

const struct afs_control_command afs_session_commands[] = {
	{ "refresh", run_refresh },
	{ "status", afs_daemon_run_status },
	{ "stats", afs_daemon_run_stats },
	{ "sync", run_sync },
	{ "sync_session", run_sync_session },
	{ "commit", run_commit },
	{ "edit", run_edit },
	{ "umount", afs_daemon_run_umount },
	{ "metrics", afs_daemon_run_metrics },
	{ 0 },
};
