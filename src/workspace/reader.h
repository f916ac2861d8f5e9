/* Checked frames and pages, from memory, else the local cache, else the store. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "cache/fetcher.h"
#include "workspace/budget.h"
#include "workspace/lru.h"
#include "workspace/page.h"

struct afs_reader {
	struct afs_store *store;
	struct afs_cache *cache;
	struct afs_budget budget;
	struct afs_fetcher *fetcher;
	struct afs_lru *frames, *pages;
	/* The page being fetched ahead. While it is busy, ref and parent are its thread's. */
	struct {
		GMutex lock;
		atomic_bool busy;
		GThread *thread;
		struct afs_ref ref;
		struct afs_page *parent;
	} ahead;
	struct {
		GMutex lock;
		unsigned lone_misses; /* that a branch may have before all its children are fetched */
		int64_t last_ms;
	} scan;
	atomic_uint_fast64_t cache_hits, cache_misses;
};

/* Borrows store and cache. 0 gives the default deadline or memory budget. */
struct afs_reader *afs_reader_new(struct afs_store *store, struct afs_cache *cache, int64_t deadline_ms,
				  uint64_t memory_bytes);
void afs_reader_free(struct afs_reader *reader);
AFS_DEFINE_AUTO(afs_reader, afs_reader_free)

struct afs_lru *afs_page_lru_new(size_t budget_bytes);

/* Whether it is in the block cache, or a request has it or will. */
bool afs_reader_has_frame(struct afs_reader *reader, const struct afs_ref *ref);
/* NULL unless the frame is on this host. */
GBytes *afs_reader_find_frame(struct afs_reader *reader, const struct afs_ref *ref);
/* Errors are afs_fetcher_get()'s; damage is -EIO. */
int afs_reader_frame(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
		     GBytes **ret);

/* NULL unless the page is on this host. */
struct afs_page *afs_reader_find_page(struct afs_reader *reader, const struct afs_ref *ref);
/* Fetches the page. With its parent given, the siblings stored near it come in the same request, and
 * during a scan all the others are asked for too. */
int afs_reader_fetch_page(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
			  struct afs_page *parent, struct afs_page **ret);
/* The same in the background, and on down to its first leaf, unless another is on its way. */
void afs_reader_fetch_page_ahead(struct afs_reader *reader, const struct afs_ref *ref,
				 struct afs_page *parent);
/* Puts pages in the SQLite cache. stored holds the bytes of their object from offset on. */
void afs_reader_keep_pages(struct afs_reader *reader, const struct afs_ref *refs, size_t count,
			   struct afs_bytes stored, uint64_t offset);

#define AFS_REQUEST_BYTES (4 * AFS_MIB)

/* key is that of ref's object. */
static inline struct afs_span afs_span_of(const char *key, const struct afs_ref *ref)
{
	return (struct afs_span){ key, ref->offset, (uint64_t)ref->offset + ref->stored_size };
}
