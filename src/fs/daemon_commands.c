/* What a session's daemon does for its control socket. Each reply starts with afs_daemon_describe(). */
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "base/system.h"
#include "fs/daemon_internal.h"
#include "fs/edits.h"
#include "fs/mount_point.h"
#include "store/prices.h"

#define PROBLEMS_SHOWN 100

typedef int mounted_step(struct afs_daemon *daemon, json_t *reply, struct afs_error *err);

/* Runs step unless the daemon is closing, which is -ESHUTDOWN. */
static int while_mounted(struct afs_daemon *daemon, mounted_step *step, json_t *reply, struct afs_error *err)
{
	G_GNUC_UNUSED g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&daemon->in_use);

	json_object_update_new(reply, afs_daemon_describe(daemon));
	if (daemon->closing)
		return afs_fail(err, ESHUTDOWN, "the session is being unmounted");
	return step(daemon, reply, err);
}

static int await_close(struct afs_daemon *daemon, struct afs_error *err)
{
	AFS_LOCKED(&daemon->lock);
	while (daemon->close_attempts == 0)
		g_cond_wait(&daemon->close_tried, &daemon->lock);
	*err = daemon->close_result;
	return -err->code;
}

static bool is_closing(void *arg)
{
	const struct afs_daemon *daemon = arg;

	return daemon->closing;
}

static int flush_mapped(struct afs_daemon *daemon, struct afs_error *err)
{
	AFS_LOCKED(&daemon->mount_lock);

	return afs_daemon_flush_mapped(daemon, err);
}

static int save(struct afs_daemon *daemon, json_t *reply, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = is_closing, .arg = daemon };

	int flushed = flush_mapped(daemon, err);

	/* Even without the mapped pages, the rest is worth saving. */
	int rc = afs_workspace_sync_labelled(daemon->fs.ws, &call, "sync");

	if (rc < 0)
		return afs_fail(err, -rc, "NOT everything is in the store%s: %s",
				afs_workspace_status(daemon->fs.ws).displaced ? "" : " (it stays queued)",
				call.err.code ? call.err.msg : g_strerror(-rc));
	json_object_set_new(reply, "commit",
			    json_integer((json_int_t)afs_workspace_status(daemon->fs.ws).commit));
	return flushed;
}

static int save_and_publish(struct afs_daemon *daemon, json_t *reply, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = is_closing, .arg = daemon };

	return save(daemon, reply, err) ?: afs_daemon_publish(daemon, &call, err);
}

static int sync_by(struct afs_daemon *daemon, mounted_step *step, json_t *reply, struct afs_error *err)
{
	int rc = while_mounted(daemon, step, reply, err);

	/* Closing saves everything too. */
	if (rc < 0 && daemon->closing)
		rc = await_close(daemon, err);
	json_object_set_new(reply, "durable", json_boolean(rc == 0));
	return rc;
}

static int run_sync(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	return sync_by(arg, save_and_publish, reply, err);
}

/* A command that names a session, and not a mount, tries each daemon that might have it. */
static int check_is_writer(const struct afs_daemon *daemon, const json_t *request, struct afs_error *err)
{
	const char *store = json_string_value(json_object_get(request, "store_identity"));

	if (daemon->read_only || g_strcmp0(store, daemon->config.store->identity) != 0)
		return afs_fail(err, AFS_NOT_THE_WRITER, "this daemon does not write that session");
	return 0;
}

/* For a command that reads the session, and has no use for plain copies. */
static int run_sync_session(void *arg, const json_t *request, json_t *reply, struct afs_error *err)
{
	return check_is_writer(arg, request, err) ?: sync_by(arg, save, reply, err);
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
	const char *label = json_string_value(json_object_get(request, "label"));
	int64_t wait_ms = json_integer_value(json_object_get(request, "wait_ms"));
	struct bounded_wait wait = { daemon, afs_system.monotonic_ms() + CLAMP(wait_ms, 0, AFS_DAY_MS) };
	struct afs_call call = { .may_wait = true, .abandoned = has_waited_enough, .arg = &wait };
	G_GNUC_UNUSED g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&daemon->in_use);

	if (!label || !*label || strlen(label) > AFS_LABEL_MAX)
		return afs_fail(err, EINVAL, "a commit needs a short label");
	if (daemon->closing)
		return afs_fail(err, ESHUTDOWN, "the session is being unmounted");
	json_object_set_new(reply, "store", afs_json_text(daemon->config.store->url));

	int flushed = flush_mapped(daemon, err);
	int rc = afs_command_commit(daemon->command_commits, &call, label, reply, err) ?: flushed;

	if (rc == -EINTR) {
		struct afs_error cause = afs_workspace_status(daemon->fs.ws).last_error;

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
		.ws = daemon->fs.ws,
		.plain = daemon->plain,
		.store = daemon->config.store,
		.session = daemon->config.session,
		.observer = &(struct afs_observer){ on_name_changed, on_inode_changed, daemon->loop },
		.call = { .may_wait = true, .abandoned = is_closing, .arg = daemon },
	};

	if (daemon->closing)
		return afs_fail(err, AFS_NOT_THE_WRITER, "the session is being unmounted");
	json_object_update_new(reply, afs_daemon_describe(daemon));
	return flush_mapped(daemon, err) < 0 ? afs_error_result(err)
					     : afs_edit_run(&edit, request, reply, err);
}

static int unmount(struct afs_daemon *daemon, G_GNUC_UNUSED json_t *reply, struct afs_error *err)
{
	AFS_LOCKED(&daemon->mount_lock);
	/* For copies of the mount in other namespaces, which do not make it busy and end with the daemon. If
	 * this fails and there is such a copy, closing will say so. */
	bool flushed = afs_daemon_flush_mapped(daemon, err) == 0;

	if (afs_unmount(afs_control_dir(daemon->control), false, err) < 0)
		return afs_error_result(err);
	daemon->flushed_for_good = flushed;
	eventfd_write(daemon->stop_fd, 1);
	return 0;
}

static int run_umount(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	int rc = while_mounted(arg, unmount, reply, err);

	if (rc == 0 || rc == -ESHUTDOWN)
		rc = await_close(arg, err);
	json_object_set_new(reply, "durable", json_boolean(rc == 0));
	return rc;
}

static void set_count(json_t *object, const char *name, uint64_t count)
{
	json_object_set_new(object, name, json_integer((json_int_t)count));
}

static void add_store_stats(json_t *reply, struct afs_store *store)
{
	struct afs_store_stats stats = afs_store_read_stats(store);

	json_object_set_new(reply, "requests", afs_json_requests(&stats));
	set_count(reply, "retries", stats.retries);
	set_count(reply, "bytes_read", stats.bytes_read);
	set_count(reply, "bytes_written", stats.bytes_written);
	json_object_set_new(reply, "estimated_cost_usd", json_real(afs_requests_usd(store, &stats)));
}

static void add_fuse_stats(json_t *reply, struct afs_loop *loop)
{
	struct afs_loop_stats stats = afs_loop_read_stats(loop);
	json_t *requests = json_object();

	for (uint32_t opcode = 0; opcode < AFS_OPCODE_LIMIT; opcode++) {
		const char *name = afs_opcode_name(opcode);
		uint64_t same_name = (uint64_t)json_integer_value(json_object_get(requests, name));

		if (stats.requests[opcode])
			set_count(requests, name, same_name + stats.requests[opcode]);
	}
	json_object_set_new(reply, "fuse_requests", requests);
	set_count(reply, "fuse_requests_waited", stats.deferred);
}

static void add_workspace_status(json_t *reply, struct afs_workspace *ws)
{
	struct afs_workspace_status status = afs_workspace_status(ws);

	set_count(reply, "epoch", status.epoch);
	set_count(reply, "commit", status.commit);
	set_count(reply, "commits", status.commits);
	set_count(reply, "inodes", status.inodes);
	set_count(reply, "bytes", status.bytes);
	set_count(reply, "unsaved_bytes", status.unsaved_bytes);
	json_object_set_new(reply, "unsaved_age_ms",
			    status.unsaved_age_ms < 0 ? json_null() : json_integer(status.unsaved_age_ms));
	set_count(reply, "cache_hits", status.cache_hits);
	set_count(reply, "cache_misses", status.cache_misses);
	json_object_set_new(reply, "displaced", json_boolean(status.displaced));
	json_object_set_new(reply, "rescued", afs_json_text(*status.rescued ? status.rescued : NULL));
	json_object_set_new(reply, "last_error",
			    afs_json_text(status.last_error.code ? status.last_error.msg : NULL));
}

static int gather_stats(struct afs_daemon *daemon, json_t *reply, G_GNUC_UNUSED struct afs_error *err)
{
	add_store_stats(reply, daemon->config.store);
	add_fuse_stats(reply, daemon->loop);
	add_workspace_status(reply, daemon->fs.ws);
	return 0;
}

static int run_stats(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	return while_mounted(arg, gather_stats, reply, err);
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

/* Unlike stats it answers after the unmount too, while the daemon is still saving. */
static int run_status(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	struct afs_daemon *daemon = arg;
	const struct afs_settings *settings = daemon->config.settings;
	int64_t expiry_ms = afs_store_credentials_expiry_ms(daemon->config.store);
	struct statvfs disk = { 0 };
	AFS_LOCKED(&daemon->lock);

	if (!daemon->fs.ws)
		return afs_fail(err, ESHUTDOWN, "the daemon is ending");
	json_object_update_new(reply, afs_daemon_describe(daemon));
	add_workspace_status(reply, daemon->fs.ws);
	json_object_set_new(reply, "state", json_string(daemon->closing ? "saving" : "mounted"));
	if (daemon->close_result.code)
		json_object_set_new(reply, "last_error", afs_json_text(daemon->close_result.msg));
	json_object_set_new(reply, "unpublished", list_problems(daemon->plain, AFS_PLAIN_OUTPUT));
	json_object_set_new(reply, "not_taken_in", list_problems(daemon->plain, AFS_PLAIN_INPUTS));
	statvfs(settings->state_dir, &disk);
	set_count(reply, "staging_limit_bytes", settings->staging_size ?: AFS_STAGING_DEFAULT);
	set_count(reply, "staging_disk_free_bytes", (uint64_t)disk.f_bavail * disk.f_frsize);
	json_object_set_new(reply, "credentials_expire_in_ms",
			    expiry_ms ? json_integer(expiry_ms - afs_wall_ms()) : json_null());
	return 0;
}

const struct afs_control_command afs_daemon_commands[] = {
	{ "status", run_status }, { "stats", run_stats },
	{ "sync", run_sync },     { "sync_session", run_sync_session },
	{ "commit", run_commit }, { "edit", run_edit },
	{ "umount", run_umount }, { 0 },
};
