/* Local copies of immutable things from one store, in a directory that all of a user's processes share.
 * Losing or damaging it costs time, never data: callers verify what they read, and every fault here
 * (a busy or corrupt database, a full disk, a deleted directory) is a miss or a dropped write.
 *
 * Threads: all calls but afs_cache_free() may overlap. A NULL cache misses and drops everything. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/error.h"

struct afs_cache;

/* Creates dir with mode 0700. Blocks and records together stay within limit_bytes, across processes;
 * the least recently used go first. Names are private to store_identity. A limit too small to hold
 * anything (under 128 KiB) yields a NULL cache. -EPERM: another user could change dir.
 * The cache has a thread and SQLite connections, so it cannot be used across fork(). */
int afs_cache_open(const char *dir, const char *store_identity, uint64_t limit_bytes, struct afs_cache **ret,
		   struct afs_error *err);
void afs_cache_free(struct afs_cache *cache);
AFS_DEFINE_AUTO(afs_cache, afs_cache_free)

uint64_t afs_cache_limit_bytes(const struct afs_cache *cache);

/* Does now what the cache's thread does each second if there is need: tells the index of recent hits,
 * replaces a damaged database, and gives space back to a disk that is nearly full. */
void afs_cache_tidy(struct afs_cache *cache);

/* Blocks: any ranges of the object with that key, kept at their own offsets in one sparse file. A range
 * that was never written is a miss, but both calls may err by a filesystem block, or after a crash, and
 * then it reads as zeros. Writes, and puts of records, may wait a second for another process. */
bool afs_cache_read_range(struct afs_cache *cache, const char *key, uint64_t offset, void *buffer,
			  size_t size);
bool afs_cache_has_range(struct afs_cache *cache, const char *key, uint64_t offset, size_t size);
void afs_cache_write_range(struct afs_cache *cache, const char *key, uint64_t offset, struct afs_bytes bytes);
/* The same, but past the kernel's page cache. For the data of large files, which the kernel holds as it is.
 */
void afs_cache_write_bulk(struct afs_cache *cache, const char *key, uint64_t offset, struct afs_bytes bytes);
/* Past this point, a file that is read in order is cached only when it is downloaded again. One pass over a
 * huge file would run no faster than the cache's disk, and push everything else out. */
#define AFS_CACHE_AT_ONCE_BYTES (64 * AFS_MIB)
/* Whether this was asked before, of the same place in the same object. */
bool afs_cache_was_offered(struct afs_cache *cache, const char *key, uint64_t offset);
void afs_cache_drop_object(struct afs_cache *cache, const char *key);

/* Records: small values in SQLite, such as tree pages. */
struct afs_cache_record {
	const char *name;
	struct afs_bytes value;
};

/* NULL is a miss. Never waits for a writer, in this process or another. */
GBytes *afs_cache_get_record(struct afs_cache *cache, const char *name);
/* One transaction, which replaces records of the same names. */
void afs_cache_put_records(struct afs_cache *cache, const struct afs_cache_record *records, size_t count);
