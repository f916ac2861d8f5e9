/* Ranged reads of immutable objects, in the background. Whoever needs bytes that are on their way waits
 * for that request instead of making another, and finished ones stay in memory for a moment. Thread-safe. */
#pragma once

#include "base/call.h"
#include "cache/cache.h"
#include "store/store.h"

struct afs_fetcher;

/* Part of an object. It may reach past the end. */
struct afs_span {
	const char *key;
	uint64_t start, end;
};

enum afs_fetch_flags {
	AFS_FETCH_TO_CACHE = 1 << 0, /* also write it to the block cache */
	AFS_FETCH_BULK = 1 << 1,     /* as afs_cache_write_bulk() does */
	AFS_FETCH_OPTIONAL = 1 << 2, /* a guess, which is not worth more memory */
	AFS_FETCH_IF_AGAIN = 1 << 3, /* cached only if afs_cache_was_offered() */
};

/* Borrows store and cache. A wait ends after deadline_ms. */
struct afs_fetcher *afs_fetcher_new(struct afs_store *store, struct afs_cache *cache, int64_t deadline_ms,
				    size_t budget_bytes);

/* Takes the place of the store and the cache, for objects that are named or kept in another way. */
struct afs_fetch_origin {
	/* -ENOENT: the object is gone. A positive result says that the bytes need not be kept. */
	int (*load)(void *arg, struct afs_span span, GBytes **ret, struct afs_error *err);
	/* Runs once those who waited have the bytes. */
	void (*keep)(void *arg, struct afs_span span, GBytes *bytes);
	void *arg;
};

/* Before the first request. */
void afs_fetcher_set_origin(struct afs_fetcher *fetcher, struct afs_fetch_origin origin);
/* Waits for running requests. */
void afs_fetcher_free(struct afs_fetcher *fetcher);

/* Starts a request unless one covers span already. False: it was optional and there is no room. */
bool afs_fetcher_start(struct afs_fetcher *fetcher, struct afs_span span, unsigned flags);
/* Whether a running or finished request covers span. */
bool afs_fetcher_covers(struct afs_fetcher *fetcher, struct afs_span span);
/* The bytes of span, if a finished request has them. */
GBytes *afs_fetcher_peek(struct afs_fetcher *fetcher, struct afs_span span);
/* The bytes of span, fewer if the object ends. If no request covers it, starts one for `wider`.
 * -ESTALE: the object is gone. -EIO: any other failure. Or as afs_call_wait(). */
int afs_fetcher_get(struct afs_fetcher *fetcher, struct afs_call *call, struct afs_span span,
		    struct afs_span wider, unsigned flags, GBytes **ret);

/* Frees the finished requests for key; with NULL, those that have lain unused for a while. */
void afs_fetcher_forget(struct afs_fetcher *fetcher, const char *key);
