#include "cache/fetcher.h"

#include "base/call.h"
#include "base/parallel.h"
#include "base/system.h"

#define FETCHES_KEPT_MAX 96
#define THREADS_MAX 48
#define NEAR_END_BYTES (256 * AFS_KIB)
#define UNUSED_MS 1000
#define FRESH_MS 250

struct fetch {
	char *key;
	uint64_t start, end;
	unsigned flags;
	/* Under the fetcher's lock: */
	bool arrived; /* bytes or err is set */
	bool running;
	bool read_to_end;
	int64_t used_ms;
	GBytes *bytes;
	struct afs_error err;
};

struct afs_fetcher {
	struct afs_store *store;
	struct afs_cache *cache;
	struct afs_fetch_origin origin;
	int64_t deadline_ms;
	size_t budget_bytes;
	GThreadPool *threads;
	GMutex lock;
	GCond arrival;
	GQueue fetches; /* oldest first; each holds a reference */
};

static void fetch_clear(void *arg)
{
	struct fetch *fetch = arg;

	g_free(fetch->key);
	g_bytes_unref(fetch->bytes);
}

static void fetch_unref(void *fetch)
{
	g_atomic_rc_box_release_full(fetch, fetch_clear);
}

static void drop(struct afs_fetcher *fetcher, struct fetch *fetch)
{
	if (g_queue_remove(&fetcher->fetches, fetch))
		fetch_unref(fetch);
}

static void keep_in_cache(struct afs_cache *cache, const struct fetch *fetch, struct afs_bytes bytes)
{
	if ((fetch->flags & AFS_FETCH_IF_AGAIN) && !afs_cache_was_offered(cache, fetch->key, fetch->start))
		return;
	if (fetch->flags & AFS_FETCH_BULK)
		afs_cache_write_bulk(cache, fetch->key, fetch->start, bytes);
	else if (fetch->flags & AFS_FETCH_TO_CACHE)
		afs_cache_write_range(cache, fetch->key, fetch->start, bytes);
}

static void run_fetch(void *item, void *arg)
{
	struct afs_fetcher *fetcher = arg;
	struct fetch *fetch = item;
	struct afs_get range = { .offset = fetch->start, .length = fetch->end - fetch->start };
	struct afs_error err;
	GBytes *bytes = NULL;
	const struct afs_fetch_origin *origin = &fetcher->origin;
	struct afs_span span = { fetch->key, fetch->start, fetch->end };
	int rc = origin->load ? origin->load(origin->arg, span, &bytes, &err)
			      : afs_store_get(fetcher->store, fetch->key, &range, &bytes, NULL, &err);

	g_mutex_lock(&fetcher->lock);
	fetch->arrived = true;
	fetch->bytes = bytes;
	fetch->used_ms = afs_system.monotonic_ms();
	if (rc < 0) {
		fetch->err = err;
		drop(fetcher, fetch);
	}
	g_cond_broadcast(&fetcher->arrival);
	g_mutex_unlock(&fetcher->lock);

	if (rc == 0 && origin->keep)
		origin->keep(origin->arg, span, bytes);
	else if (rc == 0)
		keep_in_cache(fetcher->cache, fetch, afs_bytes_of(bytes));

	g_mutex_lock(&fetcher->lock);
	fetch->running = false;
	g_mutex_unlock(&fetcher->lock);
	fetch_unref(fetch);
}

struct afs_fetcher *afs_fetcher_new(struct afs_store *store, struct afs_cache *cache, int64_t deadline_ms,
				    size_t budget_bytes)
{
	struct afs_fetcher *fetcher = g_new(struct afs_fetcher, 1);

	*fetcher = (struct afs_fetcher){
		.store = store, .cache = cache, .deadline_ms = deadline_ms, .budget_bytes = budget_bytes
	};
	if (afs_system.threaded)
		fetcher->threads = g_thread_pool_new(run_fetch, fetcher, THREADS_MAX, FALSE, NULL);
	return fetcher;
}

void afs_fetcher_set_origin(struct afs_fetcher *fetcher, struct afs_fetch_origin origin)
{
	fetcher->origin = origin;
}

void afs_fetcher_free(struct afs_fetcher *fetcher)
{
	if (!fetcher)
		return;
	if (fetcher->threads)
		g_thread_pool_free(fetcher->threads, FALSE, TRUE);
	g_queue_clear_full(&fetcher->fetches, fetch_unref);
	g_free(fetcher);
}

/* Prefers one that has arrived. */
static struct fetch *find(struct afs_fetcher *fetcher, struct afs_span span)
{
	struct fetch *found = NULL;

	for (GList *link = fetcher->fetches.head; link && !(found && found->arrived); link = link->next) {
		struct fetch *fetch = link->data;

		if (fetch->start <= span.start && span.end <= fetch->end && strcmp(fetch->key, span.key) == 0)
			found = found && !fetch->arrived ? found : fetch;
	}
	return found;
}

static uint64_t memory_of(const struct fetch *fetch)
{
	return fetch->bytes ? g_bytes_get_size(fetch->bytes) : fetch->end - fetch->start;
}

/* What has been read to its end, or else what has lain longest. A stream does not push out what it is about
 * to read. */
static struct fetch *choose_victim(const struct afs_fetcher *fetcher, bool for_a_stream)
{
	struct fetch *victim = NULL;

	for (GList *link = fetcher->fetches.head; link; link = link->next) {
		struct fetch *fetch = link->data;

		if (!fetch->running && fetch->read_to_end)
			return fetch;
		if (!fetch->running && (!victim || fetch->used_ms < victim->used_ms))
			victim = fetch;
	}
	return victim && for_a_stream && afs_system.monotonic_ms() - victim->used_ms < FRESH_MS ? NULL
												: victim;
}

static bool make_room(struct afs_fetcher *fetcher, uint64_t size, bool for_a_stream)
{
	for (GList *link = fetcher->fetches.head; link; link = link->next)
		size += memory_of(link->data);
	while (size > fetcher->budget_bytes || fetcher->fetches.length >= FETCHES_KEPT_MAX) {
		struct fetch *victim = choose_victim(fetcher, for_a_stream);

		if (!victim)
			return false;
		size -= memory_of(victim);
		drop(fetcher, victim);
	}
	return true;
}

/* Returns a reference, or NULL if span is optional and there is no room. */
static struct fetch *launch(struct afs_fetcher *fetcher, struct afs_span span, unsigned flags)
{
	bool room = make_room(fetcher, span.end - span.start, flags & AFS_FETCH_BULK);

	if ((flags & AFS_FETCH_OPTIONAL) && (!room || !fetcher->threads))
		return NULL;

	struct fetch *fetch = g_atomic_rc_box_new(struct fetch);

	*fetch = (struct fetch){ .key = g_strdup(span.key),
				 .start = span.start,
				 .end = span.end,
				 .flags = flags,
				 .running = true };
	g_queue_push_tail(&fetcher->fetches, g_atomic_rc_box_acquire(fetch));
	if (fetcher->threads) {
		afs_pool_push(fetcher->threads, g_atomic_rc_box_acquire(fetch));
	} else {
		g_mutex_unlock(&fetcher->lock);
		run_fetch(g_atomic_rc_box_acquire(fetch), fetcher);
		g_mutex_lock(&fetcher->lock);
	}
	return fetch;
}

bool afs_fetcher_start(struct afs_fetcher *fetcher, struct afs_span span, unsigned flags)
{
	AFS_LOCKED(&fetcher->lock);

	if (find(fetcher, span))
		return true;

	struct fetch *fetch = launch(fetcher, span, flags);

	if (!fetch)
		return false;
	fetch_unref(fetch);
	return true;
}

bool afs_fetcher_covers(struct afs_fetcher *fetcher, struct afs_span span)
{
	AFS_LOCKED(&fetcher->lock);

	return find(fetcher, span);
}

static GBytes *slice(struct fetch *fetch, struct afs_span span)
{
	size_t size = g_bytes_get_size(fetch->bytes);
	size_t start = MIN(span.start - fetch->start, size), end = MIN(span.end - fetch->start, size);

	fetch->used_ms = afs_system.monotonic_ms();
	fetch->read_to_end |= (fetch->flags & AFS_FETCH_BULK) && size - end < NEAR_END_BYTES;
	return g_bytes_new_from_bytes(fetch->bytes, start, end - start);
}

GBytes *afs_fetcher_peek(struct afs_fetcher *fetcher, struct afs_span span)
{
	AFS_LOCKED(&fetcher->lock);
	struct fetch *fetch = find(fetcher, span);

	return fetch && fetch->bytes ? slice(fetch, span) : NULL;
}

static int await(struct afs_fetcher *fetcher, struct afs_call *call, const struct fetch *fetch,
		 int64_t deadline_ms)
{
	int rc = 0;

	while (rc == 0 && !fetch->arrived)
		rc = afs_call_wait(call, &fetcher->arrival, &fetcher->lock, deadline_ms);
	if (rc == -ETIMEDOUT)
		return afs_fail(&call->err, EIO, "read %s: no answer from %s in %d s", fetch->key,
				fetcher->store->url, (int)(fetcher->deadline_ms / 1000));
	return rc;
}

int afs_fetcher_get(struct afs_fetcher *fetcher, struct afs_call *call, struct afs_span span,
		    struct afs_span wider, unsigned flags, GBytes **ret)
{
	int64_t deadline_ms = afs_system.monotonic_ms() + fetcher->deadline_ms;
	AFS_LOCKED(&fetcher->lock);

	for (;;) {
		struct fetch *shared = find(fetcher, span);
		struct fetch *fetch =
			shared ? g_atomic_rc_box_acquire(shared) : launch(fetcher, wider, flags);
		int rc = await(fetcher, call, fetch, deadline_ms);
		/* Someone else's request may have spent its patience before this call began. */
		bool again = rc == 0 && !fetch->bytes && shared;

		if (rc == 0 && fetch->bytes)
			*ret = slice(fetch, span);
		else if (rc == 0 && fetch->err.code == ENOENT && !again)
			rc = afs_fail(&call->err, ESTALE, "%s is missing from %s", span.key,
				      fetcher->store->url);
		else if (rc == 0 && !again)
			rc = afs_fail(&call->err, EIO, "%s", fetch->err.msg);
		call->damaged = rc < 0 && (fetch->err.code == ENOENT || fetch->err.code == ERANGE);
		fetch_unref(fetch);
		if (!again)
			return rc;
	}
}

void afs_fetcher_forget(struct afs_fetcher *fetcher, const char *key)
{
	int64_t unused_since_ms = afs_system.monotonic_ms() - UNUSED_MS;
	AFS_LOCKED(&fetcher->lock);

	for (GList *link = fetcher->fetches.head; link;) {
		struct fetch *fetch = link->data;

		link = link->next;
		if (fetch->arrived && (key ? strcmp(fetch->key, key) == 0 : fetch->used_ms < unused_since_ms))
			drop(fetcher, fetch);
	}
}
