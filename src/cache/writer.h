/* Every change to the cache goes through here: one at a time across processes, and within the limit.
 * Threads: calls may overlap, but for afs_cache_writer_clear(). */
#pragma once

#include "cache/connection.h"
#include "cache/uses.h"

/* Below this the database's own files would not fit. */
#define AFS_CACHE_MIN_LIMIT_BYTES (128 * AFS_KIB)

/* Starts zeroed but for limit_bytes and connection.folder. */
struct afs_cache_writer {
	uint64_t limit_bytes;
	struct afs_cache_uses uses;
	GMutex lock;
	struct afs_cache_connection connection; /* lock, but for lookups */
	bool stalled;                           /* lock; the last wait for the folder's lock was in vain */
	unsigned busy_streak;                   /* lock; attempts in a row that found the database busy */
	int64_t quiet_until_us;                 /* lock; when a failure may be logged again */
};

/* Either function may be NULL. */
struct afs_cache_change {
	/* About what apply adds to the total. Room is made first, and a change that cannot fit is dropped. */
	uint64_t cost_bytes;
	/* Inside the transaction; runs again if the database had to be replaced. */
	void (*apply)(struct afs_db *db, void *context);
	/* After the commit, and still under the folder's lock. */
	void (*committed)(struct afs_db *db, int folder_fd, void *context);
	void *context;
};

/* Also saves the pending uses, and evicts what the limit or the disk no longer has room for. */
void afs_cache_writer_commit(struct afs_cache_writer *writer, const struct afs_cache_change *change);
/* Whether an empty change has work to do even though nothing was read. */
bool afs_cache_writer_needs_upkeep(struct afs_cache_writer *writer);
/* Saves the pending uses, unless the database is gone. */
void afs_cache_writer_clear(struct afs_cache_writer *writer);
