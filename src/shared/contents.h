/* Reads plain objects: in parallel ranges, ahead of the reader, and through the block cache. Every request
 * names the version that it wants, so bytes of two versions never mix.
 * Threads: all calls but those that free may overlap, on one reading too. */
#pragma once

#include "cache/cache.h"
#include "shared/listings.h"

struct afs_contents;
/* One version of one object, open for reading. */
struct afs_reading;

/* Borrows all three; cache may be NULL. A wait ends after deadline_ms. */
struct afs_contents *afs_contents_new(struct afs_store *store, struct afs_cache *cache,
				      struct afs_listings *listings, int64_t deadline_ms);
/* Waits for running requests. Close the readings first. */
void afs_contents_free(struct afs_contents *contents);

struct afs_contents_stats {
	uint64_t cache_hits, cache_misses; /* in blocks */
};

struct afs_contents_stats afs_contents_read_stats(const struct afs_contents *contents);

/* Never waits. version gives the size and the ETag. */
struct afs_reading *afs_reading_open(struct afs_contents *contents, const char *path,
				     const struct afs_object_info *version);
void afs_reading_close(struct afs_reading *reading);
AFS_DEFINE_AUTO(afs_reading, afs_reading_close)

/* The caller unrefs *ret, which is shorter than size only where the object ends.
 * -ESTALE: that version has been replaced or deleted; the listings have then forgotten it.
 * Otherwise -EWOULDBLOCK, -EINTR, or -EIO with call->err set. */
int afs_reading_read(struct afs_reading *reading, struct afs_call *call, uint64_t offset, size_t size,
		     GBytes **ret);
