/* Removing and renaming objects, and directory markers. */
#include "shared/drafts_internal.h"

static const struct afs_object_info no_object;

/* The lock is confirmed after the look, or a slow one could find what the next holder wrote. */
static int remove_newest(struct afs_store *store, const char *path, struct afs_lock *lock,
			 struct afs_error *err)
{
	struct afs_object_info found;

	if (afs_object_look(store, path, &found, err) < 0 || afs_lock_confirm(lock, err) < 0)
		return afs_error_result(err);

	int rc = *found.etag ? afs_store_remove_if_match(store, path, found.etag, err) : 0;

	return rc == -EAGAIN ? afs_store_remove_version(store, path, found.etag, err) : rc;
}

/* Removes that version or, given NULL, the newest. Without must_match, another version counts as written
 * after the removal. */
static int remove_object(struct afs_drafts *drafts, const char *path, struct afs_lock *lock, const char *etag,
			 bool must_match, struct afs_error *err)
{
	struct afs_object_info now = no_object;
	struct afs_error ignored;
	int rc = afs_lock_confirm(lock, err);

	if (rc == 0)
		rc = etag ? afs_store_remove_version(drafts->store, path, etag, err)
			  : remove_newest(drafts->store, path, lock, err);
	if (rc == 0)
		afs_lock_note_version(lock, "");
	if (rc == 0 || (rc == -ESTALE && afs_object_look(drafts->store, path, &now, &ignored) == 0))
		afs_drafts_announce(drafts, path, &now);
	return rc == -ESTALE && !must_match ? 0 : rc;
}

/* The caller holds the draft's mutex, and the same lock through a take of its own. */
static void orphan(struct afs_draft *draft)
{
	if (!draft || draft->is_copy)
		return;
	draft->is_unlinked = true;
	afs_draft_note_saved(draft, &draft->info);
	afs_lock_release(g_steal_pointer(&draft->lock));

	AFS_LOCKED(&draft->drafts->mutex);

	afs_draft_unname(draft);
}

static GMutexLocker *hold_still(struct afs_draft *draft)
{
	return draft ? g_mutex_locker_new(&draft->mutex) : NULL;
}

int afs_drafts_unlink(struct afs_drafts *drafts, const char *path, struct afs_call *call)
{
	AFS_AUTO_CLAIM claim = { 0 };
	AFS_AUTO(afs_lock) *lock = NULL;
	struct afs_error err;
	int rc = afs_drafts_claim(drafts, path, NULL, call, &claim)
			 ?: afs_lock_take(drafts->locks, path, AFS_LOCK_RETRY, call, &lock);

	if (rc < 0)
		return rc;

	AFS_AUTO(afs_draft) *draft = afs_draft_find(drafts, path);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) still = hold_still(draft);

	/* Whoever has it open may go on using it. */
	if (draft && afs_draft_load(draft, &err) < 0 && err.code != ESTALE && err.code != ENOSPC)
		return afs_call_fail(call, &err);

	/* What is removed under a flock was judged by the version seen under it. */
	struct afs_object_info seen;
	bool has_seen = afs_lock_recall_version(lock, &seen);

	if (remove_object(drafts, path, lock, has_seen ? seen.etag : NULL, has_seen, &err) < 0)
		return afs_call_fail(call, &err);
	orphan(draft);
	return 0;
}

/* Uploads source's bytes as to, in place of its object and its draft. seen is NULL if it had a draft, whose
 * upload could have overtaken a look. */
static int copy_to(struct afs_draft *source, const char *to, struct afs_lock *lock,
		   const struct afs_object_info *seen, bool no_replace, struct afs_object_info *ret,
		   struct afs_error *err)
{
	struct afs_drafts *drafts = source->drafts;
	AFS_AUTO(afs_draft) *replaced = afs_draft_find(drafts, to);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) still = hold_still(replaced);
	struct afs_object_info old = seen ? *seen : no_object;

	if (!seen && afs_object_look(drafts->store, to, &old, err) < 0)
		return afs_error_result(err);
	if (no_replace && (replaced || *old.etag))
		return afs_fail(err, EEXIST, "%s exists", to);
	if (*old.etag)
		afs_lock_recall_version(lock, &old);
	if (afs_draft_load(source, err) < 0 || afs_lock_confirm(source->lock, err) < 0 ||
	    afs_upload_exactly(drafts->locks, lock, &(struct afs_upload){ to, source->file->fd, old.etag },
			       ret, err) < 0)
		return afs_error_result(err);
	orphan(replaced);
	afs_drafts_announce(drafts, to, ret);
	return 0;
}

static void give_name(struct afs_draft *draft, const char *path)
{
	AFS_LOCKED(&draft->drafts->mutex);

	afs_draft_unname(draft);
	g_free(draft->path);
	draft->path = g_strdup(path);
	g_hash_table_replace(draft->drafts->by_path, draft->path, draft);
}

int afs_drafts_rename(struct afs_drafts *drafts, const char *from, const char *to, bool no_replace,
		      bool *copied, struct afs_call *call)
{
	AFS_AUTO_CLAIM claim = { 0 };
	AFS_AUTO(afs_lock) *lock = NULL;
	AFS_AUTO(afs_draft) *draft = NULL;
	AFS_AUTO_SIGHTING target = { 0 };
	struct afs_object_info info;
	struct afs_error err;

	if (g_str_equal(from, to))
		return 0;

	int rc = afs_drafts_claim(drafts, from, to, call, &claim);
	bool had_draft = afs_drafts_stat(drafts, to, &info);

	if (rc >= 0)
		rc = afs_lock_take_and_look(drafts->locks, to, &target, call, &lock);
	if (rc >= 0)
		rc = afs_draft_open_claimed(drafts, from, 0, call, &draft);
	if (rc < 0)
		return rc;

	AFS_LOCKED(&draft->mutex);

	if (draft->is_copy)
		return afs_fail(&call->err, ESTALE, "another client has replaced %s", from);
	rc = copy_to(draft, to, lock, had_draft ? NULL : &target.info, no_replace, &info, &err);
	*copied = rc == 0;
	if (*copied)
		rc = remove_object(drafts, from, draft->lock, draft->info.etag, false, &err);
	if (rc < 0)
		return rc == -EEXIST ? rc : afs_call_fail(call, &err);
	give_name(draft, to);
	afs_draft_note_saved(draft, &info);
	afs_lock_release(draft->lock);
	draft->lock = g_steal_pointer(&lock);
	return 0;
}

static int refuse_existing(void *drafts, const char *key, const struct afs_object_info *info,
			   struct afs_error *err)
{
	afs_drafts_announce(drafts, key, info);
	return afs_fail(err, EEXIST, "%s is there", key);
}

/* Asks the store, since the listings may not have seen another client's file or directory yet. */
static int check_unused(struct afs_drafts *drafts, const char *path, const char *marker,
			struct afs_error *err)
{
	const struct afs_list list = {
		.prefix = marker, .limit = 1, .visit = refuse_existing, .arg = drafts
	};
	struct afs_object_info file;

	if (afs_store_list(drafts->store, &list, err) < 0 ||
	    afs_object_look(drafts->store, path, &file, err) < 0)
		return afs_error_result(err);
	return *file.etag ? refuse_existing(drafts, path, &file, err) : 0;
}

/* A conditional PUT would not do: markers are all alike, so after a lost reply ours would pass for another's.
 */
int afs_drafts_mkdir(struct afs_drafts *drafts, const char *path, struct afs_call *call)
{
	g_autofree char *marker = g_strconcat(path, "/", NULL);
	const struct afs_put put = { .content_type = "application/x-directory" };
	AFS_AUTO(afs_lock) *lock = NULL;
	struct afs_object_info info;
	struct afs_error err;

	if (afs_locks_check_path(drafts->locks, marker, &call->err) < 0)
		return afs_error_result(&call->err);
	if (!call->may_wait)
		return -EWOULDBLOCK;

	int rc = afs_lock_take(drafts->locks, path, AFS_LOCK_RETRY, call, &lock);

	if (rc < 0 && rc != -EBUSY)
		return rc;
	if (check_unused(drafts, path, marker, &err) < 0) {
		call->err.code = 0;
		return err.code == EEXIST ? -EEXIST : afs_call_fail(call, &err);
	}
	if (rc < 0)
		return rc;
	if (afs_lock_confirm(lock, &err) < 0 ||
	    afs_store_put(drafts->store, marker, afs_bytes_of_text(""), &put, &info, &err) < 0)
		return afs_call_fail(call, &err);
	afs_drafts_announce(drafts, marker, &info);
	return 0;
}

static int refuse_content(void *marker, const char *key, G_GNUC_UNUSED const struct afs_object_info *info,
			  struct afs_error *err)
{
	return g_str_equal(key, marker) ? 0 : afs_fail(err, ENOTEMPTY, "%s is there", key);
}

int afs_drafts_rmdir(struct afs_drafts *drafts, const char *path, struct afs_call *call)
{
	g_autofree char *marker = g_strconcat(path, "/", NULL);
	g_auto(GStrv) unsaved = afs_drafts_names(drafts, marker);
	const struct afs_list list = { .prefix = marker, .limit = 2, .visit = refuse_content, .arg = marker };
	struct afs_error err;

	if (afs_locks_check_path(drafts->locks, marker, &call->err) < 0)
		return afs_error_result(&call->err);
	if (*unsaved)
		return -ENOTEMPTY;
	if (!call->may_wait)
		return -EWOULDBLOCK;

	int rc = afs_store_list(drafts->store, &list, &err)
			 ?: afs_store_remove_key(drafts->store, marker, &err);

	if (rc == 0)
		afs_drafts_announce(drafts, marker, &no_object);
	return rc == 0 || rc == -ENOTEMPTY ? rc : afs_call_fail(call, &err);
}
