#include "workspace/reader.h"

#include <inttypes.h>

#include "base/parallel.h"
#include "base/system.h"
#include "workspace/prefetch.h"

#define ROOT_REACH AFS_MIB
#define SIBLING_REACH (512 * AFS_KIB)
/* In a large tree, a few lookups are unlikely to want each other's neighbours. */
#define LARGE_BRANCH 256
#define LARGE_BRANCH_REACH (128 * AFS_KIB)
#define SMALL_BRANCH 16
#define LONE_MISSES 6U /* under one branch; more are a scan */
#define SCAN_PAUSE_MS 10000
#define DOWNLOAD_ATTEMPTS 2 /* the first may have been damaged on its way */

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
	reader->scan.lone_misses = LONE_MISSES;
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

/* stored may be part of a large download, which a frame that is kept as it came would pin. */
static GBytes *open_fetched(struct afs_reader *reader, const struct afs_ref *ref, GBytes *stored)
{
	GBytes *frame = afs_frame_open(ref, stored);

	if (frame && ref->codec != AFS_CODEC_NONE)
		afs_lru_put(reader->frames, ref, frame, ref->size);
	return frame;
}

static GBytes *read_cached(struct afs_reader *reader, const char *key, const struct afs_ref *ref)
{
	g_autofree void *buffer = g_malloc(ref->stored_size);

	if (!afs_cache_read_range(reader->cache, key, ref->offset, buffer, ref->stored_size))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&buffer), ref->stored_size);
}

bool afs_reader_has_frame(struct afs_reader *reader, const struct afs_ref *ref)
{
	g_autofree char *key = afs_ref_key(ref);

	return afs_fetcher_covers(reader->fetcher, afs_span_of(key, ref)) ||
	       afs_cache_has_range(reader->cache, key, ref->offset, ref->stored_size);
}

GBytes *afs_reader_find_frame(struct afs_reader *reader, const struct afs_ref *ref)
{
	GBytes *frame = afs_lru_get(reader->frames, ref);

	if (frame)
		return frame;

	g_autofree char *key = afs_ref_key(ref);
	g_autoptr(GBytes) fetched = afs_fetcher_peek(reader->fetcher, afs_span_of(key, ref));

	if (fetched && (frame = open_fetched(reader, ref, fetched)))
		return frame;

	g_autoptr(GBytes) cached = read_cached(reader, key, ref);

	if (cached && (frame = afs_frame_open(ref, cached))) {
		reader->cache_hits++;
		afs_lru_put(reader->frames, ref, frame, ref->size);
	}
	return frame;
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
		struct afs_span span = afs_span_of(key, ref);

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

/* Takes stored, which may be NULL. */
static struct afs_page *open_page(struct afs_reader *reader, const struct afs_ref *ref, GBytes *stored)
{
	g_autoptr(GBytes) taken = stored;
	g_autoptr(GBytes) content = taken ? afs_frame_open(ref, taken) : NULL;
	struct afs_page *page = content ? afs_page_parse(content) : NULL;

	if (page)
		afs_lru_put(reader->pages, ref, page, afs_page_memory(page));
	return page;
}

static GBytes *read_kept_page(struct afs_reader *reader, const struct afs_ref *ref)
{
	g_autofree char *name = page_name(ref);

	return afs_cache_get_record(reader->cache, name);
}

/* A copy, so that the page does not pin a large download. */
static GBytes *peek_page(struct afs_reader *reader, const char *key, const struct afs_ref *ref)
{
	g_autoptr(GBytes) fetched = afs_fetcher_peek(reader->fetcher, afs_span_of(key, ref));

	return fetched ? g_bytes_new(g_bytes_get_data(fetched, NULL), g_bytes_get_size(fetched)) : NULL;
}

struct afs_page *afs_reader_find_page(struct afs_reader *reader, const struct afs_ref *ref)
{
	struct afs_page *page = afs_lru_get(reader->pages, ref);

	if (page)
		return page;

	g_autofree char *key = afs_ref_key(ref);

	/* Pages that were only guessed at are where frames are. */
	page = open_page(reader, ref, read_kept_page(reader, ref))
		       ?: open_page(reader, ref, peek_page(reader, key, ref))
		       ?: open_page(reader, ref, read_cached(reader, key, ref));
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
	uint32_t reach = parent && parent->count > LARGE_BRANCH ? LARGE_BRANCH_REACH : SIBLING_REACH;

	if (!parent)
		g_array_append_vals(refs, ref, 1);
	for (uint32_t i = 0; parent && i < parent->count; i++) {
		struct afs_ref sibling;

		afs_page_child(parent, i, &sibling);
		if (!afs_id_equal(sibling.id, ref->id) || sibling.offset / reach != ref->offset / reach)
			continue;
		g_array_append_val(refs, sibling);
		span->start = MIN(span->start, sibling.offset);
		span->end = MAX(span->end, (uint64_t)sibling.offset + sibling.stored_size);
	}
	return refs;
}

/* Notes a miss under branch. Each branch that a scan has gone through halves the proof that the next needs.
 */
static bool is_scanned(struct afs_reader *reader, struct afs_page *branch)
{
	int64_t now_ms = afs_system.monotonic_ms();
	AFS_LOCKED(&reader->scan.lock);

	if (now_ms - reader->scan.last_ms > SCAN_PAUSE_MS)
		reader->scan.lone_misses = LONE_MISSES;
	reader->scan.last_ms = now_ms;
	if (branch->misses++ < reader->scan.lone_misses)
		return false;
	branch->misses = 0;
	reader->scan.lone_misses /= 2;
	return true;
}

static void prefetch_children(struct afs_reader *reader, const struct afs_page *branch)
{
	g_autoptr(GArray) missing = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));

	for (uint32_t i = 0; i < branch->count; i++) {
		struct afs_ref child;

		afs_page_child(branch, i, &child);

		g_autoptr(GBytes) kept = read_kept_page(reader, &child);

		if (!kept)
			g_array_append_val(missing, child);
	}
	afs_prefetch_all(reader, missing);
}

int afs_reader_fetch_page(struct afs_reader *reader, struct afs_call *call, const struct afs_ref *ref,
			  struct afs_page *parent, struct afs_page **ret)
{
	g_autofree char *key = afs_ref_key(ref);
	struct afs_span span = afs_span_of(key, ref);

	if (parent && !afs_fetcher_covers(reader->fetcher, span) &&
	    (parent->count <= SMALL_BRANCH || is_scanned(reader, parent)))
		prefetch_children(reader, parent);

	bool on_its_way = afs_fetcher_covers(reader->fetcher, span);
	g_autoptr(GArray) refs = gather_siblings(ref, on_its_way ? NULL : parent, &span);
	struct afs_span wanted = span;

	/* A root is written last, so the pages just before it are those most likely to be wanted next. */
	if (!parent)
		wanted.start -= MIN(wanted.start, ROOT_REACH);

	for (int attempt = 0; attempt < DOWNLOAD_ATTEMPTS; attempt++) {
		g_autoptr(GBytes) fetched = NULL;

		if (attempt)
			afs_fetcher_forget(reader->fetcher, key);

		int rc = afs_fetcher_get(reader->fetcher, call, span, wanted, parent ? 0 : AFS_FETCH_TO_CACHE,
					 &fetched);

		if (rc < 0)
			return rc;
		reader->cache_misses++;

		struct afs_bytes bytes = afs_bytes_of(fetched);
		size_t start = MIN(ref->offset - span.start, bytes.size);
		struct afs_page *page =
			open_page(reader, ref,
				  g_bytes_new(bytes.data + start, MIN(ref->stored_size, bytes.size - start)));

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
	AFS_AUTO(afs_page) *parent = reader->ahead.parent;
	struct afs_ref ref = reader->ahead.ref;

	for (int level = 0; level < AFS_TREE_LEVELS_MAX; level++) {
		struct afs_page *page = afs_reader_find_page(reader, &ref);

		if (!page)
			afs_reader_fetch_page(reader, &(struct afs_call){ .may_wait = true }, &ref, parent,
					      &page);
		afs_page_unref(parent);
		parent = page;
		if (!page || !page->level || !page->count)
			break;
		afs_page_child(page, 0, &ref);
	}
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
