/* The bytes of one draft: fetching, changing and uploading them. */
#include <fcntl.h>

#include "base/io.h"
#include "shared/drafts_internal.h"

/* An object up to this size comes with the request that finds its version. */
#define EAGER_BYTES AFS_MIB
#define OBJECT_MAX_BYTES (5120 * AFS_GIB)

static void leave(struct afs_draft **draft)
{
	if (*draft)
		g_mutex_unlock(&(*draft)->mutex);
}

static struct afs_draft *enter(struct afs_draft *draft, const struct afs_call *call)
{
	if (!call->may_wait)
		return g_mutex_trylock(&draft->mutex) ? draft : NULL;
	g_mutex_lock(&draft->mutex);
	return draft;
}

/* Holds the draft's mutex until the end of the scope, unless it is NULL. */
#define AUTO_ENTERED __attribute__((cleanup(leave))) struct afs_draft

static void note_change(struct afs_draft *draft, enum afs_draft_change change, uint64_t size)
{
	AFS_LOCKED(&draft->drafts->mutex);

	if (draft->change == AFS_DRAFT_SAVED)
		draft->unsaved_since_ms = afs_system.monotonic_ms();
	draft->change = draft->is_unlinked ? AFS_DRAFT_SAVED : MAX(draft->change, change);
	draft->info.size = size;
	draft->info.modified_ms = afs_wall_ms();
}

int afs_draft_make_room(struct afs_draft *draft, uint64_t size, struct afs_error *err)
{
	struct afs_drafts *drafts = draft->drafts;
	AFS_LOCKED(&drafts->mutex);
	uint64_t total = drafts->staged_bytes - draft->staged_bytes + size;

	if (drafts->config.staging_bytes && total > drafts->config.staging_bytes)
		return afs_fail(err, ENOSPC, "with %s, the files being written would pass staging_size",
				draft->path);
	drafts->staged_bytes = total;
	draft->staged_bytes = size;
	return 0;
}

static int keep_start(struct afs_draft *draft, GBytes *start, struct afs_error *err)
{
	if (afs_draft_make_room(draft, g_bytes_get_size(start), err) < 0)
		return afs_error_result(err);
	if (afs_pwrite_all(draft->file->fd, afs_bytes_of(start), 0) < 0)
		return afs_fail_errno(err, "copy %s to the state directory", draft->path);
	draft->is_loaded = g_bytes_get_size(start) == draft->info.size;
	return 0;
}

int afs_draft_start(struct afs_draft *draft, int flags, struct afs_call *call)
{
	AFS_LOCKED(&draft->mutex);
	AFS_AUTO_SIGHTING seen = { .wanted_bytes = flags & (O_TRUNC | O_EXCL) ? 0 : EAGER_BYTES };
	struct afs_error err;
	int rc = afs_lock_take_and_look(draft->drafts->locks, draft->path, &seen, call, &draft->lock);

	if (rc < 0)
		return rc;
	draft->info = seen.info;
	if (afs_draft_file_create(draft->drafts->state_dir, &draft->file, &err) < 0 ||
	    (seen.start && keep_start(draft, seen.start, &err) < 0))
		return afs_call_fail(call, &err);
	afs_drafts_announce(draft->drafts, draft->path, &draft->info);

	bool exists = *draft->info.etag;

	if (!exists && !(flags & O_CREAT))
		return -ENOENT;
	if (exists && (flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	/* What replaces the whole file under a flock was made from the version seen under it. */
	if (exists && (flags & O_TRUNC))
		afs_lock_recall_version(draft->lock, &draft->info);
	if (!exists || (flags & O_TRUNC)) {
		draft->is_loaded = true;
		note_change(draft, exists ? AFS_DRAFT_EMPTIED : AFS_DRAFT_CHANGED, 0);
	}
	return 0;
}

int afs_draft_load(struct afs_draft *draft, struct afs_error *err)
{
	if (draft->is_loaded)
		return 0;
	if (afs_draft_make_room(draft, draft->info.size, err) < 0 ||
	    afs_object_download(draft->drafts->store, draft->path, &draft->info, draft->file->fd, err) < 0)
		return afs_error_result(err);
	draft->is_loaded = true;
	return 0;
}

static int load_for(struct afs_draft *draft, struct afs_call *call)
{
	struct afs_error err;

	if (!draft->is_loaded && !call->may_wait)
		return -EWOULDBLOCK;
	return afs_draft_load(draft, &err) < 0 ? afs_call_fail(call, &err) : 0;
}

static struct afs_upload upload_of(const struct afs_draft *draft)
{
	return (struct afs_upload){ draft->path, draft->file->fd, draft->info.etag };
}

static int record(struct afs_draft *draft, bool is_whole, struct afs_error *err)
{
	const struct afs_upload upload = upload_of(draft);

	if (draft->is_unlinked || (draft->is_recorded && !is_whole))
		return 0;
	if (afs_draft_file_record(draft->file, draft->drafts->store, &upload, is_whole, err) < 0)
		return afs_error_result(err);
	draft->is_recorded = !is_whole;
	return 0;
}

ssize_t afs_draft_read(struct afs_draft *draft, struct afs_call *call, void *buffer, size_t size,
		       uint64_t offset)
{
	AUTO_ENTERED *entered = enter(draft, call);
	int rc = entered ? load_for(draft, call) : -EWOULDBLOCK;

	if (rc < 0 || offset >= draft->info.size)
		return rc;
	size = MIN(size, draft->info.size - offset);
	if (afs_pread_all(draft->file->fd, buffer, size, offset) < 0)
		return afs_fail_errno(&call->err, "read the draft of %s", draft->path);
	return (ssize_t)size;
}

int afs_draft_write(struct afs_draft *draft, struct afs_call *call, struct afs_bytes bytes, uint64_t offset)
{
	AUTO_ENTERED *entered = enter(draft, call);
	int rc = entered ? load_for(draft, call) : -EWOULDBLOCK;

	if (rc < 0)
		return rc;
	if (offset == AFS_DRAFT_APPEND)
		offset = draft->info.size;
	if (offset > OBJECT_MAX_BYTES || bytes.size > OBJECT_MAX_BYTES - offset)
		return -EFBIG;
	if (afs_draft_make_room(draft, MAX(draft->info.size, offset + bytes.size), &call->err) < 0 ||
	    record(draft, false, &call->err) < 0)
		return afs_error_result(&call->err);
	if (afs_pwrite_all(draft->file->fd, bytes, offset) < 0) {
		rc = afs_fail_errno(&call->err, "write the draft of %s", draft->path);
		/* Part of it may have been written, and the file's size is what gets uploaded. */
		note_change(draft, AFS_DRAFT_CHANGED, (uint64_t)MAX(lseek(draft->file->fd, 0, SEEK_END), 0));
		return rc;
	}
	note_change(draft, AFS_DRAFT_CHANGED, MAX(draft->info.size, offset + bytes.size));
	return 0;
}

static int resize(struct afs_draft *draft, struct afs_call *call, uint64_t size, enum afs_draft_change change)
{
	AUTO_ENTERED *entered = enter(draft, call);

	if (!entered)
		return -EWOULDBLOCK;
	if (size > OBJECT_MAX_BYTES)
		return -EFBIG;
	if (size == draft->info.size)
		return 0;

	int rc = size ? load_for(draft, call) : 0;

	if (rc < 0)
		return rc;
	if (afs_draft_make_room(draft, size, &call->err) < 0 || record(draft, false, &call->err) < 0)
		return afs_error_result(&call->err);
	if (ftruncate(draft->file->fd, (off_t)size) < 0)
		return afs_fail_errno(&call->err, "resize the draft of %s", draft->path);
	draft->is_loaded = true;
	note_change(draft, change, size);
	return 0;
}

int afs_draft_truncate(struct afs_draft *draft, struct afs_call *call, uint64_t size)
{
	return resize(draft, call, size, AFS_DRAFT_CHANGED);
}

int afs_draft_empty(struct afs_draft *draft, struct afs_call *call)
{
	return resize(draft, call, 0, AFS_DRAFT_EMPTIED);
}

void afs_draft_note_saved(struct afs_draft *draft, const struct afs_object_info *info)
{
	afs_draft_file_forget(draft->file);
	draft->is_recorded = false;

	AFS_LOCKED(&draft->drafts->mutex);

	draft->info = *info;
	draft->change = AFS_DRAFT_SAVED;
	draft->failure.code = 0;
}

/* From now on the draft is the copy, and its old name shows the version that won. */
static void become_copy(struct afs_draft *draft, const char *copy)
{
	struct afs_drafts *drafts = draft->drafts;
	g_autofree char *original = draft->path;
	bool had_name = !draft->is_copy;
	struct afs_object_info winner;
	struct afs_error ignored;

	g_mutex_lock(&drafts->mutex);
	afs_draft_unname(draft);
	draft->path = g_strdup(copy);
	draft->is_copy = true;
	drafts->totals.conflicts++;
	g_strlcpy(drafts->totals.last_conflict, copy, sizeof(drafts->totals.last_conflict));
	g_mutex_unlock(&drafts->mutex);
	if (had_name && drafts->config.on_conflict)
		drafts->config.on_conflict(drafts->config.arg, original);
	if (afs_object_look(drafts->store, original, &winner, &ignored) == 0)
		afs_drafts_announce(drafts, original, &winner);
}

static int keep_for_later(struct afs_draft *draft, struct afs_call *call, struct afs_error *err)
{
	struct afs_error ignored; /* the first record stands, and leads to a conflict copy */

	if (draft->is_recorded || !draft->failure.code)
		record(draft, true, &ignored);
	afs_error_prefix(err, "%s is not uploaded yet, and is kept in the state directory", draft->path);

	AFS_LOCKED(&draft->drafts->mutex);

	draft->failure = *err;
	return afs_call_fail(call, err);
}

/* Every time, since the first to hear may be a sync, or a child that closes an inherited descriptor. */
static int report_conflict(const struct afs_draft *draft, struct afs_call *call)
{
	if (!draft->is_copy)
		return 0;
	return afs_fail(&call->err, ESTALE,
			"another writer changed the object or took its lock, so this version is kept as %s",
			draft->path);
}

static int save_from(struct afs_draft *draft, struct afs_call *call, enum afs_draft_change least)
{
	AUTO_ENTERED *entered = enter(draft, call);
	struct afs_drafts *drafts = draft->drafts;
	struct afs_uploaded uploaded;
	struct afs_error err;

	if (entered && draft->change < least)
		return report_conflict(draft, call);
	if (!call->may_wait)
		return -EWOULDBLOCK;

	const struct afs_upload upload = upload_of(draft);

	if (afs_upload_or_copy(drafts->locks, draft->is_copy ? NULL : draft->lock, &upload, &uploaded, &err) <
	    0)
		return keep_for_later(draft, call, &err);
	if (*uploaded.copy)
		become_copy(draft, uploaded.copy);
	afs_draft_note_saved(draft, &uploaded.info);
	afs_drafts_announce(drafts, draft->path, &uploaded.info);

	AFS_LOCKED(&drafts->mutex);

	drafts->totals.uploads++;
	return report_conflict(draft, call);
}

int afs_draft_save(struct afs_draft *draft, struct afs_call *call)
{
	return save_from(draft, call, AFS_DRAFT_EMPTIED);
}

int afs_draft_flush(struct afs_draft *draft, struct afs_call *call)
{
	return save_from(draft, call, AFS_DRAFT_CHANGED);
}
