/* One lock for each object of a bucket, whatever prefix it is reached through. A lock is a lease that a
 * thread renews. All takers in one struct afs_locks share it, so keeping them apart from each other is the
 * caller's job. Threads: all calls but afs_locks_free() may overlap. */
#pragma once

#include "base/call.h"
#include "shared/object.h"

#define AFS_LOCK_LEASE_DEFAULT_MS 30000
#define AFS_LOCK_LEASE_MIN_MS 1000
#define AFS_LOCK_LEASE_MAX_MS 3600000

struct afs_lock;
struct afs_locks;

struct afs_locks_config {
	struct afs_store *store; /* borrowed; paths are its keys */
	struct afs_store
		*bucket; /* borrowed; opened at afs_bucket_url(store). May be store, if that is the same. */
	const char *state_dir; /* remembers for a day that the store passed its trial; may be NULL */
	int64_t lease_ms;      /* 0: the default */
	bool single_writer; /* the user vouches for it, so conditions that the store lacks are done without */
};

enum afs_lock_patience {
	AFS_LOCK_TRY,   /* flock with LOCK_NB */
	AFS_LOCK_RETRY, /* three more tries, as for an open */
	AFS_LOCK_WAIT,  /* until it is free, or the call is abandoned */
};

/* s3://BUCKET for a store in S3, and its own path for a directory. The caller frees it. */
char *afs_bucket_url(const struct afs_store *store);

/* Tries the store's conditional writes, and starts a thread, so fork first. These two mean that a mount
 * should be read-only, and err says why: -EROFS: the conditions are not enforced, and there is no
 * single_writer. -EACCES: the credentials may not write locks. */
int afs_locks_open(const struct afs_locks_config *config, struct afs_locks **ret, struct afs_error *err);
/* Every lock must have been released. Waits until the store knows. */
void afs_locks_free(struct afs_locks *locks);
AFS_DEFINE_AUTO(afs_locks, afs_locks_free)

/* The object need not exist. -EBUSY: another has it, whom call->err names. -EINTR: abandoned.
 * -ENOLCK: it was lost while held here, and those holders have not let go yet. */
int afs_lock_take(struct afs_locks *locks, const char *path, enum afs_lock_patience patience,
		  struct afs_call *call, struct afs_lock **ret);
/* The same with AFS_LOCK_RETRY, and sighting is then of the object as the last holder left it. */
int afs_lock_take_and_look(struct afs_locks *locks, const char *path, struct afs_sighting *sighting,
			   struct afs_call *call, struct afs_lock **ret);
/* Once for each take; takes NULL. The last one starts a request. If that fails, the lock lapses. */
void afs_lock_release(struct afs_lock *lock);
/* The same, but it waits for the request. */
void afs_lock_release_and_wait(struct afs_lock *lock);
AFS_DEFINE_AUTO(afs_lock, afs_lock_release)

/* Succeeds if at least half of the lease is left, renewing it if need be.
 * -ENOLCK: it lapsed and another took it. That is final. */
int afs_lock_confirm(struct afs_lock *lock, struct afs_error *err);

struct afs_held_lock {
	char *path; /* a key of store */
	char *holder;
	int64_t held_ms, left_ms; /* since it was taken; until it lapses unless renewed */
};

/* The locks now held on objects of store, by path. The caller unrefs *ret, of struct afs_held_lock *. */
int afs_locks_list(struct afs_store *store, struct afs_store *bucket, GPtrArray **ret, struct afs_error *err);
