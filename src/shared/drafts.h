/* Everything that changes the plain objects of a shared mount. A draft is a file being written: a copy in the
 * state directory, under the object's lock. It is uploaded on condition that the object is still the version
 * that was opened. Refused, it becomes a conflict copy beside the object. Failed, it stays and is tried
 * again.
 *
 * Calls that take a struct afs_call return -EWOULDBLOCK, having changed nothing, if they need the store or a
 * draft that is being uploaded, unless call->may_wait. An unreachable store is -EIO. -EBUSY: another holds
 * the lock, whom call->err names. -EPERM: the path is inside _agentfs/.
 * Threads: all calls but afs_drafts_free() may overlap. */
#pragma once

#include "shared/locks.h"

struct afs_draft;
struct afs_drafts;

struct afs_drafts_config {
	struct afs_locks_config locks;
	const char *state_dir;
	uint64_t staging_bytes; /* drafts that would together be larger give -ENOSPC; 0: no limit */
	/* Hears what a key now is, whenever that is learnt under its lock or changed: info is NULL if there
	 * is no object. A directory marker's key ends in '/'. Called on any thread; of the calls here it may
	 * make only afs_draft_stat() and afs_drafts_stat(). May be NULL. */
	void (*on_object)(void *arg, const char *key, const struct afs_object_info *info);
	/* Hears that the draft of path has become a conflict copy. The same limits hold. */
	void (*on_conflict)(void *arg, const char *path);
	void *arg;
};

/* Fails as afs_locks_open() does. Its thread retries failed uploads, and those that dead daemons left. */
int afs_drafts_open(const struct afs_drafts_config *config, struct afs_drafts **ret, struct afs_error *err);
/* Call afs_drafts_sync() first: what is unsaved stays for `agentfs drain`. Frees drafts that are still open.
 * The caller must have released the locks that it took itself. */
void afs_drafts_free(struct afs_drafts *drafts);
AFS_DEFINE_AUTO(afs_drafts, afs_drafts_free)

/* For flock: afs_lock_take(), and then a look at the object, which on_object hears of before this returns. */
int afs_drafts_lock(struct afs_drafts *drafts, const char *path, enum afs_lock_patience patience,
		    struct afs_call *call, struct afs_lock **ret);
/* Uploads every draft with changes, open or not. Fails if any stays unsaved. */
int afs_drafts_sync(struct afs_drafts *drafts, struct afs_call *call);

struct afs_drafts_status {
	uint64_t unsaved_files, unsaved_bytes;
	int64_t unsaved_age_ms;              /* of the oldest change */
	uint64_t uploads, conflicts;         /* since the open */
	struct afs_error last_error;         /* why an upload is still owed; code is 0 if none is */
	char last_conflict[AFS_KEY_MAX + 1]; /* the newest conflict copy, or empty */
};

struct afs_drafts_status afs_drafts_status(struct afs_drafts *drafts);

/* Takes the lock and starts from the newest version. All opens of a path share one draft. Of flags, only
 * O_CREAT, O_EXCL and O_TRUNC count. -ENOENT, -EEXIST. */
int afs_draft_open(struct afs_drafts *drafts, const char *path, int flags, struct afs_call *call,
		   struct afs_draft **ret);
/* The draft of path, open or still owed to the store, or NULL: readers must prefer it to the object.
 * Never waits. Give it back with afs_draft_close(). */
struct afs_draft *afs_draft_find(struct afs_drafts *drafts, const char *path);
/* Once for each open or find. The last uploads what is unsaved and releases the lock, so only that one can be
 * -EWOULDBLOCK. After any other result the reference is gone. */
int afs_draft_close(struct afs_draft *draft, struct afs_call *call);

/* As an offset, the draft's end. */
#define AFS_DRAFT_APPEND UINT64_MAX

/* A large object is fetched when first needed. -ESTALE: another client has replaced it since the open. */
ssize_t afs_draft_read(struct afs_draft *draft, struct afs_call *call, void *buffer, size_t size,
		       uint64_t offset);
int afs_draft_write(struct afs_draft *draft, struct afs_call *call, struct afs_bytes bytes, uint64_t offset);
int afs_draft_truncate(struct afs_draft *draft, struct afs_call *call, uint64_t size);
/* For fsync(2): uploads the changes, if any. -ESTALE: they went to a conflict copy, which call->err names. */
int afs_draft_save(struct afs_draft *draft, struct afs_call *call);
/* For each close(2). The same, except that O_TRUNC alone waits for the last close: a shell closes a copy of
 * the descriptor before it writes, and that must not empty the object. */
int afs_draft_flush(struct afs_draft *draft, struct afs_call *call);

/* Size and time as the draft has them; the ETag is of the version that it rests on, or empty. Never waits. */
struct afs_object_info afs_draft_stat(struct afs_draft *draft);
/* The same by path. False if it has no draft. */
bool afs_drafts_stat(struct afs_drafts *drafts, const char *path, struct afs_object_info *ret);
/* The names of the drafts directly in directory, which is "" or ends in '/'. A listing lacks the new ones.
 * The caller frees them with g_strfreev(). */
char **afs_drafts_names(struct afs_drafts *drafts, const char *directory);

/* Under the object's lock. An open draft of it lives on without a name, and is never uploaded.
 * -ESTALE: another client has changed it since the holders of the lock saw it. */
int afs_drafts_unlink(struct afs_drafts *drafts, const char *path, struct afs_call *call);
/* Of a file, under both locks: a copy and then a removal. An open draft follows it. A directory cannot be
 * renamed: answer EXDEV. -ENOENT, -EEXIST, -ESTALE: another client changed one of the two meanwhile.
 * *copied becomes true once to has the new bytes, which it keeps even if the removal fails. */
int afs_drafts_rename(struct afs_drafts *drafts, const char *from, const char *to, bool no_replace,
		      bool *copied, struct afs_call *call);
/* Writes the marker "path/" under path's lock. -EEXIST: the store has a file or directory of that name. */
int afs_drafts_mkdir(struct afs_drafts *drafts, const char *path, struct afs_call *call);
/* Removes the marker. A directory that has none is removed by being empty. -ENOTEMPTY. */
int afs_drafts_rmdir(struct afs_drafts *drafts, const char *path, struct afs_call *call);
