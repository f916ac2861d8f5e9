/* Puts a local file into a plain object without losing either version. It needs no mount. */
#pragma once

#include "shared/locks.h"

struct afs_upload {
	const char *path;
	int fd; /* a regular file, read from its start; its position is not used */
	/* The version to replace, empty for none. NULL, for afs_upload_locked() only: the one found. */
	const char *etag;
};

struct afs_uploaded {
	struct afs_object_info info;
	char copy[AFS_KEY_MAX + 1]; /* the conflict copy that info describes, or empty if it went to path */
};

/* Takes the object's lock, uploads as afs_upload_or_copy() does, and releases it. */
int afs_upload_locked(struct afs_locks *locks, const struct afs_upload *upload,
		      enum afs_lock_patience patience, struct afs_call *call, struct afs_uploaded *ret);

/* -ESTALE: the object is another version, or lock was lost. An object that has the same bytes counts as
 * success. lock is NULL for a conflict copy. */
int afs_upload_exactly(struct afs_locks *locks, struct afs_lock *lock, const struct afs_upload *upload,
		       struct afs_object_info *ret, struct afs_error *err);
/* The same, but what is refused goes to a conflict copy, which is success. */
int afs_upload_or_copy(struct afs_locks *locks, struct afs_lock *lock, const struct afs_upload *upload,
		       struct afs_uploaded *ret, struct afs_error *err);
/* Leaves the object alone, and makes a conflict copy unless it has the same bytes. */
int afs_upload_beside(struct afs_locks *locks, const struct afs_upload *upload, struct afs_uploaded *ret,
		      struct afs_error *err);
