/* What deleting a session means for its plain objects: output/ must outlive it, and its inputs go with it. */
#include "base/io.h"
#include "base/parallel.h"
#include "lifecycle/prefixes.h"
#include "lifecycle/retire_internal.h"
#include "transfer/plain.h"
#include "transfer/walk.h"

#define REMOVE_BATCH 1000
#define REMOVALS_AT_ONCE 32

int afs_retiring_inspect(struct afs_retiring *job, const struct afs_entry *commit, bool *ret_published,
			 struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *ws = afs_workspace_of(job->reader, job->config.session, commit);
	AFS_AUTO(afs_plain) *plain = afs_plain_new(job->config.store, job->config.session);
	struct afs_call call = { .may_wait = true };

	job->origin = commit->origin;
	afs_plain_attach(plain, ws);

	int rc = afs_plain_inputs(plain, &call, &job->inputs);

	if (rc == 0 && ret_published)
		rc = afs_plain_is_published(plain, &call);
	if (rc < 0)
		return afs_fail(err, -rc, "%s", call.err.msg);
	if (ret_published)
		*ret_published = rc;
	return 0;
}

struct doomed {
	struct afs_object_info info;
	bool replaced; /* since it was listed, so it stays */
};

struct removal {
	struct afs_retiring *job;
	const char *prefix;
	int64_t inputs_until_ms;
	GPtrArray *keys;
	GArray *listed;           /* a struct doomed for each key */
	GHashTable *other_stores; /* NULL until something is doomed */
};

static int remove_unless_replaced(void *arg, size_t index, struct afs_error *err)
{
	const struct removal *removal = arg;
	struct doomed *doomed = &g_array_index(removal->listed, struct doomed, index);
	int rc = afs_store_remove_version(removal->job->config.store, removal->keys->pdata[index],
					  doomed->info.etag, err);

	doomed->replaced = rc == -ESTALE;
	return doomed->replaced ? 0 : rc;
}

/* A purge takes whatever is there, which needs only one request. */
static int remove_listed(struct removal *removal, struct afs_error *err)
{
	const GPtrArray *keys = removal->keys;

	if (removal->job->purging)
		return afs_store_remove(removal->job->config.store, (const char *const *)keys->pdata,
					keys->len, err);
	return afs_parallel(keys->len, REMOVALS_AT_ONCE, remove_unless_replaced, removal, err);
}

static int flush_removal(struct removal *removal, struct afs_error *err)
{
	const struct afs_retiring *job = removal->job;

	if (removal->keys->len && !job->config.dry_run && remove_listed(removal, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < removal->listed->len; i++) {
		const struct doomed *doomed = &g_array_index(removal->listed, struct doomed, i);

		if (!doomed->replaced) {
			job->result->plain.objects++;
			job->result->plain.bytes += doomed->info.size;
		}
	}
	g_ptr_array_set_size(removal->keys, 0);
	g_array_set_size(removal->listed, 0);
	return 0;
}

static bool is_doomed(const struct removal *removal, const char *key, const char *path,
		      const struct afs_object_info *info)
{
	const struct afs_retiring *job = removal->job;
	const char *taken = job->inputs ? g_hash_table_lookup(job->inputs, key) : NULL;

	if (job->purging)
		return true;
	if (!*path || g_str_has_prefix(path, AFS_OUTPUT_PREFIX))
		return false;
	if (g_strcmp0(taken, info->etag) == 0 && info->modified_ms <= removal->inputs_until_ms)
		return true;
	return job->config.include_plain && info->modified_ms <= job->config.idle_since_ms;
}

static int consider_object(void *arg, const char *key, const struct afs_object_info *info,
			   struct afs_error *err)
{
	struct removal *removal = arg;

	if (!is_doomed(removal, key, key + strlen(removal->prefix), info))
		return 0;
	/* That takes a listing of its own, since a store's plain objects may sort before its sessions. */
	if (!removal->other_stores && afs_prefix_find_stores(removal->job->config.store, removal->prefix,
							     &removal->other_stores, err) < 0)
		return afs_error_result(err);
	if (afs_prefix_is_in_stores(removal->other_stores, key))
		return 0;
	g_ptr_array_add(removal->keys, g_strdup(key));
	g_array_append_vals(removal->listed, &(struct doomed){ .info = *info }, 1);
	return removal->keys->len < REMOVE_BATCH ? 0 : flush_removal(removal, err);
}

int afs_retiring_remove_plain(struct afs_retiring *job, int64_t inputs_until_ms, struct afs_error *err)
{
	g_autofree char *prefix = g_strconcat(job->config.session, "/", NULL);
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(struct doomed));
	struct removal removal = { job, prefix, inputs_until_ms, keys, listed, NULL };
	const struct afs_list list = { .prefix = prefix, .visit = consider_object, .arg = &removal };

	if (!job->purging && !job->config.include_plain && (!job->inputs || !g_hash_table_size(job->inputs)))
		return 0;

	int rc = afs_store_list(job->config.store, &list, err) ?: flush_removal(&removal, err);

	g_clear_pointer(&removal.other_stores, g_hash_table_unref);
	return rc;
}

struct name {
	uint64_t dir;
	char *text;
	bool is_dir;
};

struct pruning {
	GArray *dirs; /* by depth, those that the walk is in */
	GArray *names;
};

static void name_clear(void *name)
{
	g_free(((struct name *)name)->text);
}

static int note_name(void *arg, const struct afs_walk_entry *entry, struct afs_error *err G_GNUC_UNUSED)
{
	const struct pruning *pruning = arg;
	uint64_t ino = entry->st.st_ino;

	if (g_str_equal(entry->path, AFS_OUTPUT_NAME))
		return AFS_WALK_SKIP;

	struct name name = { g_array_index(pruning->dirs, uint64_t, entry->depth), g_strdup(entry->name),
			     S_ISDIR(entry->st.st_mode) };

	g_array_append_val(pruning->names, name);
	g_array_set_size(pruning->dirs, entry->depth + 1);
	g_array_append_val(pruning->dirs, ino);
	return 0;
}

/* Leaves output/ alone, with no snapshot. */
static int prune(struct afs_workspace *ws, const GArray *snapshots, struct afs_error *err)
{
	g_autoptr(GArray) dirs = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct name));
	struct afs_call call = { .may_wait = true };
	uint64_t root = AFS_ROOT_INO, commit = 0;
	int rc = 0;

	g_array_set_clear_func(names, name_clear);
	g_array_append_val(dirs, root);
	if (afs_walk(ws, root, "", note_name, &(struct pruning){ dirs, names }, err) < 0)
		return afs_error_result(err);
	for (guint i = names->len; rc == 0 && i-- > 0;) {
		const struct name *name = &g_array_index(names, struct name, i);

		rc = (name->is_dir ? afs_rmdir : afs_unlink)(ws, &call, name->dir, name->text);
	}
	for (guint i = 0; rc == 0 && i < snapshots->len; i++)
		rc = afs_workspace_snapshot(ws, &call, g_array_index(snapshots, struct afs_snapshot, i).name,
					    NULL, AFS_SNAPSHOT_DELETE, &commit);
	return afs_path_result(rc, &call, "delete all but " AFS_OUTPUT_PREFIX, err);
}

static int publish_or_prune(struct afs_retiring *job, struct afs_workspace *ws, struct afs_error *err)
{
	AFS_AUTO(afs_plain) *plain = afs_plain_new(job->config.store, job->config.session);
	struct afs_call call = { .may_wait = true };
	struct afs_error problem;

	afs_plain_attach(plain, ws);
	if (afs_plain_publish(plain, &call) < 0)
		return afs_fail(err, call.err.code, "publish " AFS_OUTPUT_PREFIX ": %s", call.err.msg);
	if (afs_plain_check(plain, AFS_PLAIN_OUTPUT, &problem) == 0)
		return 0;

	int rc = afs_retiring_check_access(job, err) ?: prune(ws, job->head.commit->snapshots, err);

	if (rc == 0) {
		job->result->outcome = AFS_RETIRE_UNPUBLISHED;
		g_strlcpy(job->result->note, problem.msg, sizeof(job->result->note));
	}
	return rc;
}

static int publish_in(struct afs_retiring *job, const char *state_dir, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	struct afs_workspace_config opening = { .store = config->store,
						.cache = config->cache,
						.state_dir = state_dir,
						.session = config->session,
						.contention.single_writer = config->single_writer,
						.after = &job->head };
	AFS_AUTO(afs_workspace) *ws = NULL;
	struct afs_error close_err;

	if (afs_workspace_open(&opening, &ws, err) < 0)
		return afs_retiring_yield(job, afs_error_result(err));

	int rc = publish_or_prune(job, ws, err), closed = afs_workspace_close(ws, &close_err);
	struct afs_workspace_status status = afs_workspace_status(ws);

	if (status.displaced)
		return afs_retiring_yield(job, -EBUSY);
	if (rc != 0 || closed < 0)
		return rc ?: afs_fail(err, close_err.code, "%s", close_err.msg);
	if (afs_head_read(config->store, config->session, &job->head, err) < 0)
		return afs_error_result(err);
	if (!job->head.newest || job->head.newest->epoch != status.epoch ||
	    job->head.newest->kind != AFS_ENTRY_CLOSED)
		return afs_retiring_yield(job, -EBUSY);
	return 0;
}

int afs_retiring_publish(struct afs_retiring *job, struct afs_error *err)
{
	/* The journal is kept where no mount finds it: deletions must not be replayed days later. */
	g_autofree char *scratch = g_build_filename(job->config.state_dir, "retiring.XXXXXX", NULL);

	if (g_mkdir_with_parents(job->config.state_dir, 0700) < 0 || !g_mkdtemp(scratch))
		return afs_fail_errno(err, "create a directory in %s", job->config.state_dir);

	int rc = afs_retiring_check_idle(job, err) ?: publish_in(job, scratch, err);

	afs_remove_tree(scratch);
	if (rc != 0 || job->result->outcome != AFS_RETIRE_UNPUBLISHED)
		return rc;
	rc = afs_retiring_remove_plain(job, job->config.idle_since_ms, err) ?: afs_retiring_trim(job, err);
	/* Its time starts again. Otherwise every sweep would add to its log, and spend a deletion on it. */
	if (rc == 0)
		afs_lease_touch(job->config.store, job->config.session);
	return rc ?: AFS_RETIRE_DONE;
}
