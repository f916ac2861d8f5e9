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
	atomic_uint_fast64_t cache_hits, cache_misses, lone_pages;
};

/* Borrows store and cache. 0 gives the default deadline or memory budget. */
struct afs_reader *afs_reader_new(struct afs_store *store, struct afs_cache *cache, int64_t deadline_ms,
				  uint64_t memory_bytes);
void afs_reader_free(struct afs_reader *reader);
AFS_DEFINE_AUTO(afs_reader, afs_reader_free)

struct afs_lru *afs_page_lru_new(size_t budget_bytes);

/* NULL unless the frame is on this host. */
GBytes *afs_reader_find_frame(struct afs_reader *reader, const struct afs_ref *ref);
/* Errors are afs_fetcher_get()'s; damage is -EIO. */
int afs_reader_frame(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
		     GBytes **ret);

/* NULL unless the page is on this host. */
struct afs_page *afs_reader_find_page(struct afs_reader *reader, const struct afs_ref *ref);
/* Fetches the page. With its parent given, the siblings stored near it come in the same request. */
int afs_reader_fetch_page(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
			  const struct afs_page *parent, struct afs_page **ret);
/* The same in the background, unless another is on its way. */
void afs_reader_fetch_page_ahead(struct afs_reader *reader, const struct afs_ref *ref,
				 struct afs_page *parent);
/* Puts pages in the SQLite cache. stored holds the bytes of their object from offset on. */
void afs_reader_keep_pages(struct afs_reader *reader, const struct afs_ref *refs, size_t count,
			   struct afs_bytes stored, uint64_t offset);

/* Gathers frames that lie close together into few requests, and starts those. */
struct afs_prefetch {
	struct afs_reader *reader;
	char *key;
	uint64_t start, end;
	bool streaming; /* a long read of one file, which will want the frames that follow too */
	bool far_in;    /* and is past AFS_CACHE_AT_ONCE_BYTES */
	bool full;      /* the fetcher has no room for more */
};

void afs_prefetch_add(struct afs_prefetch *prefetch, const struct afs_ref *ref);
void afs_prefetch_flush(struct afs_prefetch *prefetch);

#define AFS_REQUEST_BYTES (4 * AFS_MIB)
