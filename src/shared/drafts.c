/* The table of drafts, their lifetimes, and the thread that retries uploads. */
#include <fcntl.h>

#include "base/call.h"
#include "base/log.h"
#include "base/parallel.h"
#include "shared/drafts_internal.h"

#define RETRY_MIN_MS 1000
#define RETRY_MAX_MS 30000

void afs_drafts_announce(struct afs_drafts *drafts, const char *key, const struct afs_object_info *info)
{
	if (drafts->config.on_object)
		drafts->config.on_object(drafts->config.arg, key, *info->etag ? info : NULL);
}

int afs_drafts_claim(struct afs_drafts *drafts, const char *first, const char *second, struct afs_call *call,
		     struct afs_claim_on_paths *ret)
{
	AFS_LOCKED(&drafts->mutex);
	int rc = call->may_wait ? 0 : -EWOULDBLOCK;

	while (rc == 0 && (g_hash_table_contains(drafts->claims, first) ||
			   (second && g_hash_table_contains(drafts->claims, second))))
		rc = afs_call_wait(call, &drafts->unclaimed, &drafts->mutex, AFS_NO_DEADLINE);
	if (rc < 0)
		return rc;
	g_hash_table_add(drafts->claims, g_strdup(first));
	if (second)
		g_hash_table_add(drafts->claims, g_strdup(second));
	*ret = (struct afs_claim_on_paths){ drafts, first, second };
	return 0;
}

void afs_drafts_unclaim(struct afs_claim_on_paths *claim)
{
	if (!claim->drafts)
		return;

	AFS_LOCKED(&claim->drafts->mutex);

	g_hash_table_remove(claim->drafts->claims, claim->first);
	if (claim->second)
		g_hash_table_remove(claim->drafts->claims, claim->second);
	g_cond_broadcast(&claim->drafts->unclaimed);
}

static void draft_free(struct afs_draft *draft)
{
	struct afs_error none;

	afs_draft_make_room(draft, 0, &none);
	afs_draft_file_free(draft->file);
	afs_lock_release(draft->lock);
	g_mutex_clear(&draft->mutex);
	g_free(draft->path);
	g_free(draft);
}

void afs_draft_unname(struct afs_draft *draft)
{
	if (g_hash_table_lookup(draft->drafts->by_path, draft->path) == draft)
		g_hash_table_remove(draft->drafts->by_path, draft->path);
}

struct afs_draft *afs_draft_find(struct afs_drafts *drafts, const char *path)
{
	AFS_LOCKED(&drafts->mutex);
	struct afs_draft *draft = g_hash_table_lookup(drafts->by_path, path);

	if (draft)
		draft->users++;
	return draft;
}

static int join(struct afs_draft *draft, int flags, struct afs_call *call)
{
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	return flags & O_TRUNC ? afs_draft_empty(draft, call) : 0;
}

int afs_draft_open_claimed(struct afs_drafts *drafts, const char *path, int flags, struct afs_call *call,
			   struct afs_draft **ret)
{
	AFS_AUTO(afs_draft) *found = afs_draft_find(drafts, path);

	if (found) {
		int rc = join(found, flags, call);

		if (rc == 0)
			*ret = g_steal_pointer(&found);
		return rc;
	}

	struct afs_draft *draft = g_new0(struct afs_draft, 1);

	draft->drafts = drafts;
	draft->users = 1;
	draft->path = g_strdup(path);
	g_mutex_init(&draft->mutex);

	int rc = afs_draft_start(draft, flags, call);

	if (rc < 0) {
		draft_free(draft);
		return rc;
	}

	AFS_LOCKED(&drafts->mutex);

	g_hash_table_add(drafts->all, draft);
	g_hash_table_insert(drafts->by_path, draft->path, draft);
	*ret = draft;
	return 0;
}

int afs_draft_open(struct afs_drafts *drafts, const char *path, int flags, struct afs_call *call,
		   struct afs_draft **ret)
{
	AFS_AUTO_CLAIM claim = { 0 };

	return afs_drafts_claim(drafts, path, NULL, call, &claim)
		       ?: afs_draft_open_claimed(drafts, path, flags, call, ret);
}

/* Gives up a reference, unless it is the last. */
static bool leave_to_others(struct afs_draft *draft)
{
	AFS_LOCKED(&draft->drafts->mutex);
	bool has_others = draft->users > 1;

	draft->users -= has_others;
	return has_others;
}

/* Gives up a reference. One with changes stays for the retrier. */
static void put_back(struct afs_draft *draft)
{
	struct afs_drafts *drafts = draft->drafts;

	g_mutex_lock(&drafts->mutex);

	bool is_done = --draft->users == 0 && draft->change == AFS_DRAFT_SAVED;

	if (is_done) {
		afs_draft_unname(draft);
		g_hash_table_remove(drafts->all, draft);
	}
	g_mutex_unlock(&drafts->mutex);
	if (is_done)
		draft_free(draft);
}

int afs_draft_close(struct afs_draft *draft, struct afs_call *call)
{
	if (leave_to_others(draft))
		return 0;
	if (!call->may_wait)
		return -EWOULDBLOCK;

	int rc = afs_draft_save(draft, call);

	put_back(draft);
	return rc;
}

void afs_draft_drop(struct afs_draft *draft)
{
	struct afs_call call = { .may_wait = true };

	if (draft && afs_draft_close(draft, &call) < 0)
		afs_log("%s", call.err.msg);
}

struct afs_object_info afs_draft_stat(struct afs_draft *draft)
{
	AFS_LOCKED(&draft->drafts->mutex);

	return draft->info;
}

bool afs_drafts_stat(struct afs_drafts *drafts, const char *path, struct afs_object_info *ret)
{
	AFS_LOCKED(&drafts->mutex);
	const struct afs_draft *draft = g_hash_table_lookup(drafts->by_path, path);

	if (draft)
		*ret = draft->info;
	return draft;
}

char **afs_drafts_names(struct afs_drafts *drafts, const char *directory)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();
	AFS_LOCKED(&drafts->mutex);
	GHashTableIter iter;
	void *key;

	for (g_hash_table_iter_init(&iter, drafts->by_path); g_hash_table_iter_next(&iter, &key, NULL);) {
		const char *path = key;

		if (g_str_has_prefix(path, directory) && !strchr(path + strlen(directory), '/'))
			g_strv_builder_add(names, path + strlen(directory));
	}
	return g_strv_builder_end(names);
}

int afs_drafts_lock(struct afs_drafts *drafts, const char *path, enum afs_lock_patience patience,
		    struct afs_call *call, struct afs_lock **ret)
{
	AFS_AUTO(afs_lock) *lock = NULL;
	AFS_AUTO_CLAIM claim = { 0 };
	struct afs_object_info info;
	struct afs_error err;
	int rc = afs_lock_take(drafts->locks, path, patience, call, &lock)
			 ?: afs_drafts_claim(drafts, path, NULL, call, &claim);

	if (rc < 0)
		return rc;
	/* A draft is the newest version, and a look could be overtaken by its upload. */
	if (!afs_drafts_stat(drafts, path, &info)) {
		if (afs_object_look(drafts->store, path, &info, &err) < 0)
			return afs_call_fail(call, &err);
		afs_lock_note_version(lock, info.etag);
		afs_drafts_announce(drafts, path, &info);
	}
	*ret = g_steal_pointer(&lock);
	return 0;
}

/* Takes a reference to each. */
static GPtrArray *find_unsaved(struct afs_drafts *drafts, bool open_too)
{
	GPtrArray *unsaved = g_ptr_array_new();
	AFS_LOCKED(&drafts->mutex);
	GHashTableIter iter;
	void *key;

	for (g_hash_table_iter_init(&iter, drafts->all); g_hash_table_iter_next(&iter, &key, NULL);) {
		struct afs_draft *draft = key;

		if (draft->change != AFS_DRAFT_SAVED && (open_too || !draft->users)) {
			draft->users++;
			g_ptr_array_add(unsaved, draft);
		}
	}
	return unsaved;
}

static int save_all(struct afs_drafts *drafts, bool open_too, struct afs_call *call)
{
	g_autoptr(GPtrArray) unsaved = find_unsaved(drafts, open_too);
	int result = 0;

	for (guint i = 0; i < unsaved->len; i++) {
		struct afs_call own = { .may_wait = true };
		/* In an outage each would wait as long as the first did. */
		int rc = result == -EIO ? 0 : afs_draft_save(unsaved->pdata[i], &own);

		if (rc == -ESTALE)
			afs_log("%s", own.err.msg);
		else if (rc < 0)
			result = afs_call_fail(call, &own.err);
		put_back(unsaved->pdata[i]);
	}
	return result;
}

int afs_drafts_sync(struct afs_drafts *drafts, struct afs_call *call)
{
	return call->may_wait ? save_all(drafts, true, call) : -EWOULDBLOCK;
}

struct afs_drafts_status afs_drafts_status(struct afs_drafts *drafts)
{
	AFS_LOCKED(&drafts->mutex);
	struct afs_drafts_status status = drafts->totals;
	GHashTableIter iter;
	void *key;

	for (g_hash_table_iter_init(&iter, drafts->all); g_hash_table_iter_next(&iter, &key, NULL);) {
		const struct afs_draft *draft = key;

		if (draft->change == AFS_DRAFT_SAVED)
			continue;
		status.unsaved_files++;
		status.unsaved_bytes += draft->info.size;
		status.unsaved_age_ms =
			MAX(status.unsaved_age_ms, afs_system.monotonic_ms() - draft->unsaved_since_ms);
		if (draft->failure.code)
			status.last_error = draft->failure;
	}
	return status;
}

/* Returns whether none of this store's is left. */
static bool drain_leftovers(struct afs_drafts *drafts)
{
	g_autoptr(GPtrArray) leftovers = afs_leftovers_list(drafts->state_dir);
	bool done = true;

	for (guint i = 0; i < leftovers->len && !drafts->stopping; i++) {
		const struct afs_leftover *leftover = leftovers->pdata[i];
		struct afs_call call = { .may_wait = true };
		struct afs_uploaded uploaded;

		if (g_strcmp0(leftover->identity, drafts->store->identity) != 0)
			continue;
		if (afs_leftover_drain(leftover, drafts->locks, AFS_LOCK_TRY, &call, &uploaded) < 0) {
			done = false;
			continue;
		}

		const char *key = *uploaded.copy ? uploaded.copy : leftover->path;

		afs_log("what an earlier mount left of %s is saved as %s", leftover->path, key);
		afs_drafts_announce(drafts, key, &uploaded.info);
	}
	return done;
}

static void *keep_retrying(void *arg)
{
	struct afs_drafts *drafts = arg;
	int64_t pause_ms = RETRY_MIN_MS;
	bool drained = false;

	while (!drafts->stopping) {
		struct afs_call call = { .may_wait = true };

		drained = drained || drain_leftovers(drafts);
		pause_ms = save_all(drafts, false, &call) == 0 && drained ? RETRY_MIN_MS
									  : MIN(2 * pause_ms, RETRY_MAX_MS);

		AFS_LOCKED(&drafts->mutex);

		if (!drafts->stopping)
			g_cond_wait_until(&drafts->stop, &drafts->mutex,
					  g_get_monotonic_time() + pause_ms * 1000);
	}
	return NULL;
}

int afs_drafts_open(const struct afs_drafts_config *config, struct afs_drafts **ret, struct afs_error *err)
{
	struct afs_locks_config locks_config = config->locks;
	struct afs_locks *locks = NULL;

	locks_config.state_dir = config->state_dir;
	if (afs_locks_open(&locks_config, &locks, err) < 0)
		return afs_error_result(err);

	struct afs_drafts *drafts = g_new0(struct afs_drafts, 1);

	drafts->config = *config;
	drafts->store = config->locks.store;
	drafts->locks = locks;
	drafts->state_dir = g_strdup(config->state_dir);
	drafts->all = g_hash_table_new(NULL, NULL);
	drafts->by_path = g_hash_table_new(g_str_hash, g_str_equal);
	drafts->claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_mutex_init(&drafts->mutex);
	g_cond_init(&drafts->unclaimed);
	g_cond_init(&drafts->stop);
	*ret = drafts;
	drafts->retrier = afs_thread_start("drafts", keep_retrying, drafts);
	return 0;
}

void afs_drafts_free(struct afs_drafts *drafts)
{
	if (!drafts)
		return;
	g_mutex_lock(&drafts->mutex);
	drafts->stopping = true;
	g_cond_signal(&drafts->stop);
	g_mutex_unlock(&drafts->mutex);
	g_thread_join(drafts->retrier);

	GHashTableIter iter;
	void *draft;

	for (g_hash_table_iter_init(&iter, drafts->all); g_hash_table_iter_next(&iter, &draft, NULL);)
		draft_free(draft);
	afs_locks_free(drafts->locks);
	g_hash_table_unref(drafts->all);
	g_hash_table_unref(drafts->by_path);
	g_hash_table_unref(drafts->claims);
	g_mutex_clear(&drafts->mutex);
	g_cond_clear(&drafts->unclaimed);
	g_cond_clear(&drafts->stop);
	g_free(drafts->state_dir);
	g_free(drafts);
}
