#include "workspace/reader.h"

#include <inttypes.h>

#include "base/parallel.h"
#include "base/system.h"

#define SIBLING_REACH (512 * AFS_KIB)
#define LARGE_BRANCH 256
#define LONE_PAGES_MAX 32
#define DOWNLOAD_ATTEMPTS 2 /* the first may have been damaged on its way */
#define MERGE_GAP (256 * AFS_KIB)

struct afs_lru *afs_page_lru_new(size_t budget_bytes)
{
	return afs_lru_new(budget_bytes, (afs_lru_ref)afs_page_ref, (GDestroyNotify)afs_page_unref);
}

struct afs_reader *afs_reader_new(struct afs_store *store, struct afs_cache *cache, int64_t deadline_ms,
				  uint64_t memory_bytes)
{
	struct afs_reader *reader = g_new0(struct afs_reader, 1);

	reader->store = store;
	reader->cache = cache;
	reader->budget = afs_budget_of(memory_bytes);
	reader->fetcher = afs_fetcher_new(store, cache, deadline_ms ? deadline_ms : AFS_DEADLINE_DEFAULT_MS,
					  reader->budget.fetches);
	reader->frames =
		afs_lru_new(reader->budget.frames, (afs_lru_ref)g_bytes_ref, (GDestroyNotify)g_bytes_unref);
	reader->pages = afs_page_lru_new(reader->budget.pages);
	return reader;
}

void afs_reader_free(struct afs_reader *reader)
{
	if (!reader)
		return;
	g_clear_pointer(&reader->ahead.thread, g_thread_join);
	afs_fetcher_free(reader->fetcher);
	afs_lru_free(reader->frames);
	afs_lru_free(reader->pages);
	g_free(reader);
}

static struct afs_span span_of(const char *key, const struct afs_ref *ref)
{
	return (struct afs_span){ key, ref->offset, (uint64_t)ref->offset + ref->stored_size };
}

/* stored may be part of a large download, which a frame that is kept as it came would pin. */
static GBytes *open_fetched(struct afs_reader *reader, const struct afs_ref *ref, GBytes *stored)
{
	GBytes *frame = afs_frame_open(ref, stored);

	if (frame && ref->codec != AFS_CODEC_NONE)
		afs_lru_put(reader->frames, ref, frame, ref->size);
	return frame;
}

static GBytes *read_cached_frame(struct afs_reader *reader, const char *key, const struct afs_ref *ref)
{
	void *buffer = g_malloc(ref->stored_size);
	g_autoptr(GBytes) stored = g_bytes_new_take(buffer, ref->stored_size);
	GBytes *frame = NULL;

	if (afs_cache_read_range(reader->cache, key, ref->offset, buffer, ref->stored_size))
		frame = afs_frame_open(ref, stored);
	if (frame) {
		reader->cache_hits++;
		afs_lru_put(reader->frames, ref, frame, ref->size);
	}
	return frame;
}

GBytes *afs_reader_find_frame(struct afs_reader *reader, const struct afs_ref *ref)
{
	GBytes *frame = afs_lru_get(reader->frames, ref);

	if (frame)
		return frame;

	g_autofree char *key = afs_ref_key(ref);
	g_autoptr(GBytes) fetched = afs_fetcher_peek(reader->fetcher, span_of(key, ref));

	if (fetched && (frame = open_fetched(reader, ref, fetched)))
		return frame;
	return read_cached_frame(reader, key, ref);
}

static int fail_damaged(struct afs_reader *reader, struct afs_call *call, const char *key,
			const struct afs_ref *ref)
{
	afs_fetcher_forget(reader->fetcher, key);
	call->damaged = true;
	return afs_fail(&call->err, EIO, "%s in %s is damaged at byte %" PRIu32, key, reader->store->url,
			ref->offset);
}

int afs_reader_frame(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
		     GBytes **ret)
{
	GBytes *frame = afs_reader_find_frame(reader, ref);
	g_autofree char *key = frame ? NULL : afs_ref_key(ref);

	for (int attempt = 0; !frame && attempt < DOWNLOAD_ATTEMPTS; attempt++) {
		g_autoptr(GBytes) stored = NULL;
		struct afs_span span = span_of(key, ref);

		if (attempt)
			afs_fetcher_forget(reader->fetcher, key);

		int rc = afs_fetcher_get(reader->fetcher, call, span, span, AFS_FETCH_TO_CACHE, &stored);

		if (rc < 0)
			return rc;
		reader->cache_misses++;
		frame = open_fetched(reader, ref, stored);
	}
	if (!frame)
		return fail_damaged(reader, call, key, ref);
	*ret = frame;
	return 0;
}

static char *page_name(const struct afs_ref *ref)
{
	g_autofree char *key = afs_ref_key(ref);

	return g_strdup_printf("%s@%" PRIu32, key, ref->offset);
}

static struct afs_page *open_page(struct afs_reader *reader, const struct afs_ref *ref, GBytes *stored)
{
	g_autoptr(GBytes) content = afs_frame_open(ref, stored);
	struct afs_page *page = content ? afs_page_parse(content) : NULL;

	if (page)
		afs_lru_put(reader->pages, ref, page, afs_page_memory(page));
	return page;
}

struct afs_page *afs_reader_find_page(struct afs_reader *reader, const struct afs_ref *ref)
{
	struct afs_page *page = afs_lru_get(reader->pages, ref);

	if (page)
		return page;

	g_autofree char *name = page_name(ref);
	g_autoptr(GBytes) stored = afs_cache_get_record(reader->cache, name);

	page = stored ? open_page(reader, ref, stored) : NULL;
	reader->cache_hits += page != NULL;
	return page;
}

void afs_reader_keep_pages(struct afs_reader *reader, const struct afs_ref *refs, size_t count,
			   struct afs_bytes stored, uint64_t offset)
{
	g_autofree struct afs_cache_record *records = g_new(struct afs_cache_record, count);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	for (const struct afs_ref *ref = refs; ref < refs + count; ref++) {
		if (ref->offset - offset + ref->stored_size > stored.size)
			continue;
		g_ptr_array_add(names, page_name(ref));
		records[names->len - 1] =
			(struct afs_cache_record){ names->pdata[names->len - 1],
						   afs_bytes_at(stored.data + (ref->offset - offset),
								ref->stored_size) };
	}
	afs_cache_put_records(reader->cache, records, names->len);
}

/* ref and its siblings in the same stretch of the same object. Stretches are aligned, so that callers who
 * want neighbouring pages ask for the same bytes. Widens span to hold them all. */
static GArray *gather_siblings(const struct afs_ref *ref, const struct afs_page *parent,
			       struct afs_span *span)
{
	GArray *refs = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));

	if (!parent)
		g_array_append_vals(refs, ref, 1);
	for (uint32_t i = 0; parent && i < parent->count; i++) {
		struct afs_ref sibling;

		afs_page_child(parent, i, &sibling);
		if (!afs_id_equal(sibling.id, ref->id) ||
		    sibling.offset / SIBLING_REACH != ref->offset / SIBLING_REACH)
			continue;
		g_array_append_val(refs, sibling);
		span->start = MIN(span->start, sibling.offset);
		span->end = MAX(span->end, (uint64_t)sibling.offset + sibling.stored_size);
	}
	return refs;
}

int afs_reader_fetch_page(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
			  const struct afs_page *parent, struct afs_page **ret)
{
	g_autofree char *key = afs_ref_key(ref);
	struct afs_span span = span_of(key, ref), wanted = span;
	/* In a large tree, a few lookups are unlikely to want each other's neighbours. Many are a scan. */
	bool alone = parent && parent->count > LARGE_BRANCH && reader->lone_pages++ < LONE_PAGES_MAX;
	g_autoptr(GArray) refs = gather_siblings(ref, alone ? NULL : parent, &span);

	/* A root is written last, so the pages just before it are those most likely to be wanted next. */
	if (!parent)
		wanted.start -= MIN(wanted.start, SIBLING_REACH);
	else
		wanted = span;

	for (int attempt = 0; attempt < DOWNLOAD_ATTEMPTS; attempt++) {
		g_autoptr(GBytes) fetched = NULL;

		if (attempt)
			afs_fetcher_forget(reader->fetcher, key);

		int rc = afs_fetcher_get(reader->fetcher, call, span, wanted, 0, &fetched);

		if (rc < 0)
			return rc;
		reader->cache_misses++;

		struct afs_bytes bytes = afs_bytes_of(fetched);
		size_t start = MIN(ref->offset - span.start, bytes.size);
		g_autoptr(GBytes) stored =
			g_bytes_new(bytes.data + start, MIN(ref->stored_size, bytes.size - start));
		struct afs_page *page = open_page(reader, ref, stored);

		if (page) {
			afs_reader_keep_pages(reader, (struct afs_ref *)refs->data, refs->len, bytes,
					      span.start);
			*ret = page;
			return 0;
		}
	}
	return fail_damaged(reader, call, key, ref);
}

static void *fetch_ahead(void *arg)
{
	struct afs_reader *reader = arg;
	AFS_AUTO(afs_page) *page = NULL;

	afs_reader_fetch_page(reader, &(struct afs_call){ .may_wait = true }, &reader->ahead.ref,
			      reader->ahead.parent, &page);
	afs_page_unref(reader->ahead.parent);
	reader->ahead.busy = false;
	return NULL;
}

void afs_reader_fetch_page_ahead(struct afs_reader *reader, const struct afs_ref *ref,
				 struct afs_page *parent)
{
	AFS_LOCKED(&reader->ahead.lock);

	if (!afs_system.threaded || reader->ahead.busy)
		return;
	g_clear_pointer(&reader->ahead.thread, g_thread_join);
	reader->ahead.busy = true;
	reader->ahead.ref = *ref;
	reader->ahead.parent = afs_page_ref(parent);
	reader->ahead.thread = afs_thread_start("afs-ahead", fetch_ahead, reader);
}

void afs_prefetch_flush(struct afs_prefetch *prefetch)
{
	struct afs_span span = { prefetch->key, prefetch->start, prefetch->end };

	unsigned flags = AFS_FETCH_OPTIONAL | (prefetch->streaming ? AFS_FETCH_BULK : AFS_FETCH_TO_CACHE);

	/* A short one holds patches, which are wanted here and there throughout the file. */
	if (prefetch->far_in && span.end - span.start == AFS_REQUEST_BYTES)
		flags |= AFS_FETCH_IF_AGAIN;
	if (span.key && !afs_fetcher_start(prefetch->reader->fetcher, span, flags))
		prefetch->full = true;
	g_clear_pointer(&prefetch->key, g_free);
}

void afs_prefetch_add(struct afs_prefetch *prefetch, const struct afs_ref *ref)
{
	struct afs_reader *reader = prefetch->reader;
	g_autofree char *key = afs_ref_key(ref);
	struct afs_span span = span_of(key, ref);
	bool near = prefetch->key && strcmp(key, prefetch->key) == 0 && span.start >= prefetch->start &&
		    span.start <= prefetch->end + MERGE_GAP &&
		    span.end - prefetch->start <= AFS_REQUEST_BYTES;

	if ((near && span.end <= prefetch->end) || afs_fetcher_covers(reader->fetcher, span) ||
	    afs_cache_has_range(reader->cache, key, ref->offset, ref->stored_size))
		return;
	if (!near) {
		afs_prefetch_flush(prefetch);
		prefetch->key = g_steal_pointer(&key);
		prefetch->start = span.start;
	}
	/* Two frames end to end show that the file lies in order here. */
	prefetch->end = prefetch->streaming && near && span.start == prefetch->end
				? prefetch->start + AFS_REQUEST_BYTES
				: span.end;
}
