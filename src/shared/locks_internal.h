/* What uploads and drafts need to know of locks. */
#pragma once

#include "shared/locks.h"
#include "workspace/contention.h"

struct afs_store *afs_locks_store(const struct afs_locks *locks);
/* False under single_writer on a store without conditions. Locks then stay within this process. */
bool afs_locks_are_enforced(const struct afs_locks *locks);
/* -EPERM, -EILSEQ or -ENAMETOOLONG for a path that may not be written. */
int afs_locks_check_path(const struct afs_locks *locks, const char *path, struct afs_error *err);

size_t afs_locks_room_for_path(const struct afs_locks *locks);

/* A lock remembers the version that its holders last saw or wrote, so that what another client wrote during a
 * flock is noticed. An empty ETag says that there was no object, and NULL forgets. */
void afs_lock_note_version(struct afs_lock *lock, const char *etag);
/* Replaces info's ETag with the remembered one, and returns true, if there is one. */
bool afs_lock_recall_version(struct afs_lock *lock, struct afs_object_info *info);

/* What a call returns for a failure in err. The store's -EAGAIN would be taken for -EWOULDBLOCK. */
static inline int afs_call_fail(struct afs_call *call, const struct afs_error *err)
{
	call->err = *err;
	if (err->code == EAGAIN || err->code == ECANCELED || err->code == EPROTO || err->code == ENXIO)
		call->err.code = EIO;
	return afs_error_result(&call->err);
}
