#include "workspace/prefetch.h"

#define MERGE_GAP (256 * AFS_KIB)

void afs_prefetch_flush(struct afs_prefetch *prefetch)
{
	struct afs_fetcher *fetcher = prefetch->reader->fetcher;
	struct afs_span span = { prefetch->key, prefetch->start, prefetch->end };
	unsigned flags = AFS_FETCH_OPTIONAL | (prefetch->streaming ? AFS_FETCH_BULK : AFS_FETCH_TO_CACHE);

	/* A short one holds patches, which are wanted here and there throughout the file. */
	if (prefetch->far_in && span.end - span.start == AFS_REQUEST_BYTES)
		flags |= AFS_FETCH_IF_AGAIN;
	if (!span.key)
		return;
	if (!afs_fetcher_start(fetcher, span, flags) &&
	    !(prefetch->awaited && afs_fetcher_start(fetcher, span, AFS_FETCH_OPTIONAL | AFS_FETCH_TO_CACHE)))
		prefetch->full = true;
	prefetch->awaited = false;
	g_clear_pointer(&prefetch->key, g_free);
}

void afs_prefetch_add(struct afs_prefetch *prefetch, const struct afs_ref *ref)
{
	g_autofree char *key = afs_ref_key(ref);
	struct afs_span span = afs_span_of(key, ref);
	bool near = prefetch->key && strcmp(key, prefetch->key) == 0 && span.start >= prefetch->start &&
		    span.start <= prefetch->end + MERGE_GAP &&
		    span.end - prefetch->start <= AFS_REQUEST_BYTES;

	if ((near && span.end <= prefetch->end) || afs_reader_has_frame(prefetch->reader, ref))
		return;
	if (!near) {
		afs_prefetch_flush(prefetch);
		if (prefetch->full)
			return;
		prefetch->key = g_steal_pointer(&key);
		prefetch->start = span.start;
		prefetch->request_position = prefetch->position;
	}
	/* Two frames end to end show that the file lies in order here. */
	prefetch->end = prefetch->streaming && near && span.start == prefetch->end
				? prefetch->start + AFS_REQUEST_BYTES
				: span.end;
}

static int by_place(const void *first, const void *second)
{
	const struct afs_ref *a = first, *b = second;
	int order = memcmp(&a->id, &b->id, sizeof(a->id));

	return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

uint64_t afs_prefetch_all(struct afs_reader *reader, GArray *refs)
{
	struct afs_prefetch prefetch = { .reader = reader };
	uint64_t stored_bytes = 0;

	g_array_sort(refs, by_place);
	for (guint i = 0; i < refs->len; i++) {
		const struct afs_ref *ref = &g_array_index(refs, struct afs_ref, i);

		if (i > 0 && by_place(ref - 1, ref) == 0)
			continue;
		stored_bytes += ref->stored_size;
		if (!prefetch.full)
			afs_prefetch_add(&prefetch, ref);
	}
	afs_prefetch_flush(&prefetch);
	return stored_bytes;
}
