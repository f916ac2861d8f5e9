/* A shared mount's part in the daemon's life cycle, and its control commands. */
#include "fs/daemon_internal.h"
#include "fs/shared/fs.h"

static bool visit_none(G_GNUC_UNUSED void *arg, G_GNUC_UNUSED const char *name,
		       G_GNUC_UNUSED const struct afs_listed *entry)
{
	return false;
}

/* So that a wrong bucket or key fails the mount, and not the first ls. */
static int list_root(struct afs_shared_fs *fs, struct afs_error *err)
{
	g_autoptr(GString) cursor = g_string_new(NULL);
	struct afs_call call = { .may_wait = true };

	return afs_call_result(&call, afs_listings_read(fs->listings, &call, "", cursor, visit_none, NULL),
			       err);
}

static int open_drafts(struct afs_daemon *daemon, struct afs_error *err)
{
	const struct afs_daemon_config *config = &daemon->config;
	struct afs_drafts_config drafts = {
		.locks = { .store = config->store,
			   .bucket = config->bucket,
			   .lease_ms = config->settings->lock_lease_ms,
			   .single_writer = config->settings->single_writer },
		.state_dir = config->settings->state_dir,
		.staging_bytes = config->settings->staging_size,
		.on_object = afs_shared_note_object,
		.on_conflict = afs_shared_note_conflict,
		.arg = daemon->shared,
	};
	int rc = afs_drafts_open(&drafts, &daemon->shared->drafts, err);

	if (rc != -EROFS && rc != -EACCES)
		return rc;
	daemon->read_only = true;
	daemon->why_read_only = g_strdup(err->msg);
	return 0;
}

static int open_shared(struct afs_daemon *daemon, struct afs_loop_config *loop, struct afs_error *err)
{
	const struct afs_settings *settings = daemon->config.settings;
	struct afs_shared_fs *fs = daemon->shared = g_new(struct afs_shared_fs, 1);
	struct afs_listings_config listings = { .store = daemon->config.store,
						.cache_dir = settings->cache_dir,
						.ttl_ms = settings->stat_cache_ttl_ms,
						.deadline_ms =
							settings->deadline_ms ?: AFS_DEADLINE_DEFAULT_MS };

	*fs = (struct afs_shared_fs){
		.settings = settings, .idmap = daemon->idmap, .store = listings.store, .loop = &daemon->loop
	};
	afs_nodes_init(fs);
	if (afs_listings_open(&listings, &fs->listings, err) < 0 || list_root(fs, err) < 0 ||
	    (!daemon->read_only && open_drafts(daemon, err) < 0))
		return afs_error_result(err);
	fs->contents = afs_contents_new(fs->store, daemon->cache, fs->listings, listings.deadline_ms);
	loop->userdata = fs;
	afs_add_shared_name_ops(&loop->ops);
	afs_add_shared_directory_ops(&loop->ops);
	afs_add_shared_file_ops(&loop->ops);
	afs_add_shared_read_ops(&loop->ops);
	afs_add_shared_attribute_ops(&loop->ops);
	/* Otherwise the kernel keeps flock among this mount's users. */
	if (fs->drafts)
		afs_add_shared_flock_ops(&loop->ops);
	return 0;
}

static void start(struct afs_daemon *daemon)
{
	daemon->config.bucket->patience_ms = daemon->config.store->patience_ms;
}

static json_t *describe(const struct afs_daemon *daemon)
{
	return json_pack("{s:b, s:o}", "shared", true, "why_read_only", afs_json_text(daemon->why_read_only));
}

static void add_status(struct afs_daemon *daemon, json_t *reply, G_GNUC_UNUSED bool with_problems)
{
	struct afs_drafts *drafts = daemon->shared->drafts;
	struct afs_drafts_status status =
		drafts ? afs_drafts_status(drafts) : (struct afs_drafts_status){ 0 };
	struct afs_contents_stats reads = afs_contents_read_stats(daemon->shared->contents);

	afs_json_set_count(reply, "cache_hits", reads.cache_hits);
	afs_json_set_count(reply, "cache_misses", reads.cache_misses);
	afs_json_set_count(reply, "unsaved_files", status.unsaved_files);
	afs_json_set_count(reply, "unsaved_bytes", status.unsaved_bytes);
	json_object_set_new(reply, "unsaved_age_ms",
			    status.unsaved_files ? json_integer(status.unsaved_age_ms) : json_null());
	if (daemon->config.settings->staging_size)
		afs_json_set_count(reply, "staging_limit_bytes", daemon->config.settings->staging_size);
	afs_json_set_count(reply, "uploads", status.uploads);
	afs_json_set_count(reply, "conflicts", status.conflicts);
	json_object_set_new(reply, "last_conflict",
			    afs_json_text(*status.last_conflict ? status.last_conflict : NULL));
	json_object_set_new(reply, "last_error",
			    afs_json_text(status.last_error.code ? status.last_error.msg : NULL));
}

static int upload(struct afs_daemon *daemon, struct afs_call *call, struct afs_error *err)
{
	return daemon->shared->drafts
		       ? afs_call_result(call, afs_drafts_sync(daemon->shared->drafts, call), err)
		       : 0;
}

static void stop(struct afs_daemon *daemon)
{
	afs_shared_close_handles(daemon->shared);
}

static int close_shared(struct afs_daemon *daemon, G_GNUC_UNUSED struct afs_error *remark,
			struct afs_error *err)
{
	int rc = upload(daemon, &(struct afs_call){ .may_wait = true }, err);

	/* To the drafts, that is an unreachable store. */
	if (rc == -EIO)
		err->code = EAGAIN;
	return rc < 0 ? afs_error_result(err) : 0;
}

static void release(struct afs_daemon *daemon)
{
	struct afs_shared_fs *fs = daemon->shared;

	if (!fs)
		return;
	afs_drafts_free(fs->drafts);
	afs_nodes_clear(fs);
	if (fs->contents)
		afs_contents_free(fs->contents);
	afs_listings_free(fs->listings);
	g_free(fs);
}

static int save(struct afs_daemon *daemon, G_GNUC_UNUSED json_t *reply, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = afs_daemon_is_closing, .arg = daemon };
	int flushed = afs_daemon_bring_in_mapped(daemon, err);

	return upload(daemon, &call, err) < 0 ? afs_wrap(err, "NOT everything is in the store") : flushed;
}

static int run_sync(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	return afs_daemon_sync_by(arg, save, reply, err);
}

static int refresh(struct afs_daemon *daemon, G_GNUC_UNUSED json_t *reply, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = afs_daemon_is_closing, .arg = daemon };

	return afs_call_result(&call, afs_shared_refresh(daemon->shared, &call), err);
}

static int run_refresh(void *arg, G_GNUC_UNUSED const json_t *request, json_t *reply, struct afs_error *err)
{
	return afs_daemon_while_mounted(arg, refresh, reply, err);
}

static const struct afs_control_command commands[] = {
	{ "status", afs_daemon_run_status },
	{ "stats", afs_daemon_run_stats },
	{ "sync", run_sync },
	{ "refresh", run_refresh },
	{ "umount", afs_daemon_run_umount },
	{ "metrics", afs_daemon_run_metrics },
	{ 0 },
};

static void free_shared(struct afs_daemon *daemon)
{
	g_free(daemon->why_read_only);
}

const struct afs_daemon_kind afs_shared_kind = {
	.open = open_shared,
	.start = start,
	.describe = describe,
	.add_status = add_status,
	.stop = stop,
	.close = close_shared,
	.release = release,
	.free = free_shared,
	.commands = commands,
};
