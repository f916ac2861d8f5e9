/* Reading files. The lock covers finding out where the bytes are, and not copying them. */
#include "workspace/filemap.h"
#include "workspace/inode.h"
#include "workspace/pack.h"
#include "workspace/prefetch.h"
#include "workspace/warmup.h"

/* Up to this size a file is more likely to be read with its neighbours than at random. */
#define SMALL_FILE_BYTES (4 * AFS_MIB)
#define ENTRIES_AT_ONCE 32
#define PACKS_AHEAD 3
/* In inode numbers. */
#define NEAREST_SAMPLE 64
#define FURTHEST_SAMPLE 16384

struct part {
	struct afs_segment segment; /* holds a reference to its generation */
	guint frame;                /* if stored, an index into frames */
};

struct reading {
	GArray *parts;
	GArray *frames; /* those that the parts need, and then those to fetch ahead */
	GArray *starts; /* for each of frames, where in the file it is used; may be NULL */
	guint needed_frames;
	bool streaming;
	uint64_t ino, listed_end; /* the last is how far frames reaches in the file */
	uint64_t offset, file_size, state_version;
};

static void part_clear(void *part)
{
	afs_generation_unref(((struct part *)part)->segment.generation);
}

static int add_frame(void *arg, const struct afs_segment *segment)
{
	struct reading *reading = arg;

	if (segment->kind == AFS_SEGMENT_STORED) {
		g_array_append_vals(reading->frames, segment->frame, 1);
		if (reading->starts)
			g_array_append_val(reading->starts, segment->start);
	}
	reading->listed_end = segment->end;
	return 0;
}

static int add_part(void *arg, const struct afs_segment *segment)
{
	struct reading *reading = arg;
	struct part part = { *segment, reading->frames->len };

	afs_generation_ref(segment->generation);
	g_array_append_val(reading->parts, part);
	return add_frame(reading, segment);
}

static int plan(struct afs_txn *txn, uint64_t ino, uint64_t offset, size_t size, struct reading *reading)
{
	struct afs_workspace *ws = txn->ws;
	struct afs_inode inode;
	int rc = afs_inode_regular(txn, ino, &inode);

	g_array_set_size(reading->parts, 0);
	g_array_set_size(reading->frames, 0);
	g_array_set_size(reading->starts, 0);
	reading->needed_frames = 0;
	if (rc < 0)
		return rc;
	reading->file_size = inode.size;
	reading->state_version = ws->state_version;
	if (offset >= inode.size)
		return 0;
	if (offset == 0)
		afs_warmup_note_read(ws, inode.ino);

	uint64_t end = offset + MIN(size, inode.size - offset);

	rc = afs_filemap_walk(txn, inode.ino, offset, end, add_part, reading);
	reading->needed_frames = reading->frames->len;
	if (rc < 0 || !reading->needed_frames)
		return rc;

	struct afs_read_plan ahead =
		afs_readahead_follow(&ws->readahead, &ws->reader->budget, &inode, offset, end);

	reading->streaming = ahead.streaming;
	reading->ino = inode.ino;
	reading->listed_end = ahead.start;
	if (afs_filemap_walk(txn, inode.ino, ahead.start, ahead.end, add_frame, reading) == 0)
		return 0;
	/* Only a guess, so this read does not wait for a page that is not here. A later one goes on from it.
	 */
	txn->call->err.code = 0;
	if (txn->view.missed) {
		afs_readahead_retreat(&ws->readahead, inode.ino, reading->listed_end);
		afs_reader_fetch_page_ahead(ws->reader, &txn->view.missed_ref, txn->view.missed_parent);
	}
	return 0;
}

/* An object at a time: a file that was patched in place goes back and forth between a few. */
static void add_by_object(struct afs_prefetch *prefetch, const GArray *frames, guint first, guint end)
{
	const struct afs_ref *refs = (struct afs_ref *)frames->data;
	g_autofree bool *added = g_new0(bool, end - first);

	for (guint leader = first; leader < end; leader++) {
		if (added[leader - first])
			continue;
		for (guint i = leader; i < end && !prefetch->full; i++)
			if (afs_id_equal(refs[i].id, refs[leader].id)) {
				added[i - first] = true;
				afs_prefetch_add(prefetch, &refs[i]);
			}
	}
}

/* The patches of such a file need room beside it, so what was fetched ahead may be pushed out unread. It had
 * better be in the cache by then. */
static bool is_patched_all_over(const GArray *frames)
{
	const struct afs_ref *refs = (struct afs_ref *)frames->data;
	guint returns = 0;

	for (guint i = 2; i < frames->len; i++)
		returns +=
			!afs_id_equal(refs[i].id, refs[i - 1].id) && afs_id_equal(refs[i].id, refs[i - 2].id);
	return returns > frames->len / 8;
}

/* A request's worth of the file at a time. Returns how far it got before room ran out. */
static uint64_t prefetch_in_order(struct afs_workspace *ws, const struct reading *reading, guint first,
				  bool awaited)
{
	struct afs_prefetch prefetch = { .reader = ws->reader,
					 .streaming = reading->streaming,
					 .far_in = reading->streaming &&
						   reading->offset >= AFS_CACHE_AT_ONCE_BYTES &&
						   !is_patched_all_over(reading->frames),
					 .awaited = awaited };
	const uint64_t *starts = (uint64_t *)reading->starts->data;
	guint count = reading->frames->len;

	for (guint end = first; first < count && !prefetch.full; first = end) {
		prefetch.position = starts[first];
		while (end < count && starts[end] - starts[first] < AFS_REQUEST_BYTES)
			end++;
		add_by_object(&prefetch, reading->frames, first, end);
	}
	afs_prefetch_flush(&prefetch);
	return prefetch.full ? prefetch.request_position : reading->listed_end;
}

static void prefetch(struct afs_workspace *ws, const struct reading *reading, guint first, bool awaited)
{
	uint64_t reached = prefetch_in_order(ws, reading, first, awaited);

	if (reached < reading->listed_end && reading->streaming &&
	    reading->frames->len > reading->needed_frames) {
		AFS_LOCKED(&ws->lock);

		afs_readahead_retreat(&ws->readahead, reading->ino, reached);
	}
}

/* Returns what decide() does. */
static bool note_miss(struct afs_workspace *ws, const struct afs_ref *frame,
		      bool (*decide)(struct afs_readahead *ahead, const struct afs_ref *frame))
{
	AFS_LOCKED(&ws->lock);

	return decide(&ws->readahead, frame);
}

static void fetch_pack(struct afs_workspace *ws, const struct afs_ref *frame)
{
	g_autofree char *key = afs_ref_key(frame);

	afs_fetcher_start(ws->reader->fetcher, (struct afs_span){ key, 0, AFS_PACK_BYTES },
			  AFS_FETCH_TO_CACHE | AFS_FETCH_OPTIONAL);
}

/* A file that outgrows the cache would lose its packs before they had paid for themselves. */
static bool may_gather(const struct afs_workspace *ws, const struct reading *reading)
{
	return !reading->streaming && reading->frames->len == reading->needed_frames &&
	       reading->file_size <= afs_cache_limit_bytes(ws->reader->cache) / 2;
}

static int list_frames(struct afs_txn *txn, uint64_t ino, uint64_t start, uint64_t size,
		       struct reading *reading)
{
	struct afs_inode inode;
	int rc = afs_inode_regular(txn, ino, &inode);

	if (rc < 0 || start >= inode.size)
		return rc;
	reading->file_size = inode.size;
	return afs_filemap_walk(txn, inode.ino, start, start + MIN(size, inode.size - start), add_frame,
				reading);
}

/* Fetches the pack that holds the start of ino, if that is a small file which is not on this host. */
static bool fetch_pack_of(struct afs_workspace *ws, uint64_t ino)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));
	struct reading sample = { .frames = frames };

	if (AFS_ATOMICALLY(ws, &(struct afs_call){ 0 }, list_frames, ino, 0, 1, &sample) < 0 ||
	    !frames->len || sample.file_size > SMALL_FILE_BYTES)
		return false;

	const struct afs_ref *frame = (struct afs_ref *)frames->data;

	if (afs_reader_has_frame(ws->reader, frame))
		return false;
	fetch_pack(ws, frame);
	return true;
}

/* Files that were made together have near numbers. A scan may go through them either way. */
static void fetch_packs_near(struct afs_workspace *ws, uint64_t ino)
{
	unsigned packs = 0;

	for (uint64_t distance = NEAREST_SAMPLE; distance <= FURTHEST_SAMPLE && packs < PACKS_AHEAD;
	     distance += distance / 4)
		packs += fetch_pack_of(ws, ino + distance) +
			 (distance < ino && fetch_pack_of(ws, ino - distance));
}

/* Once a file has had misses enough, each one asks for as much more of it as there is room for. */
static void gather_file(struct afs_workspace *ws, const struct reading *missed)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));
	g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct reading rest = { .frames = frames, .starts = starts };

	g_mutex_lock(&ws->lock);
	bool wanted =
		afs_readahead_wants_file(&ws->readahead, missed->ino, missed->file_size, &rest.listed_end);
	g_mutex_unlock(&ws->lock);
	if (!wanted)
		return;
	AFS_ATOMICALLY(ws, &(struct afs_call){ 0 }, list_frames, missed->ino, rest.listed_end,
		       ws->reader->budget.fetches, &rest);

	uint64_t reached = prefetch_in_order(ws, &rest, 0, false);
	AFS_LOCKED(&ws->lock);

	afs_readahead_note_gathered(&ws->readahead, missed->ino, reached);
}

/* Frames that are still in log entries are all named by the delta. */
static void list_entries_near(struct afs_workspace *ws, uint64_t number, GArray *frames)
{
	AFS_LOCKED(&ws->lock);
	const struct afs_page *delta = ws->state.delta;
	struct afs_extent extent;

	for (uint32_t i = 0; delta && i < delta->count; i++) {
		struct afs_record record = afs_page_record(delta, i);

		if (afs_key_kind(record.key) == AFS_KEY_EXTENT && !record.deleted &&
		    afs_extent_decode(record.key, record.value, &extent) &&
		    extent.frame.kind == AFS_OBJECT_ENTRY &&
		    extent.frame.number / ENTRIES_AT_ONCE == number / ENTRIES_AT_ONCE)
			g_array_append_val(frames, extent.frame);
	}
}

static void fetch_entries_near(struct afs_workspace *ws, uint64_t number)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));

	list_entries_near(ws, number, frames);
	afs_prefetch_all(ws->reader, frames);
}

static int get_frame(struct afs_workspace *ws, struct afs_call *call, const struct reading *reading,
		     guint index, GBytes **ret)
{
	const struct afs_ref *ref = &g_array_index(reading->frames, struct afs_ref, index);

	*ret = afs_reader_find_frame(ws->reader, ref);
	if (*ret)
		return 0;

	g_autofree char *key = afs_ref_key(ref);
	/* A frame that is already on its way is no miss. */
	bool missed = !afs_fetcher_covers(ws->reader->fetcher, afs_span_of(key, ref));
	bool small = reading->file_size <= SMALL_FILE_BYTES;

	if (missed && small && !call->scattered && note_miss(ws, ref, afs_readahead_wants_pack)) {
		fetch_pack(ws, ref);
		if (ws->reader->cache && note_miss(ws, ref, afs_readahead_wants_more_packs))
			fetch_packs_near(ws, reading->ino);
	}
	prefetch(ws, reading, index, missed);
	/* Last, so that this read waits only for its own frames. */
	if (missed && !small && may_gather(ws, reading)) {
		if (note_miss(ws, ref, afs_readahead_revisits_pack))
			fetch_pack(ws, ref);
		gather_file(ws, reading);
	}
	if (missed && ref->kind == AFS_OBJECT_ENTRY && !call->scattered && ws->reader->cache &&
	    note_miss(ws, ref, afs_readahead_wants_entries))
		fetch_entries_near(ws, ref->number);
	return call->may_wait ? afs_reader_frame(ws->reader, call, ref, ret) : -EWOULDBLOCK;
}

static int copy_part(struct afs_workspace *ws, struct afs_call *call, const struct reading *reading,
		     const struct part *part, uint8_t *out)
{
	const struct afs_segment *segment = &part->segment;
	size_t size = segment->end - segment->start;
	g_autoptr(GBytes) frame = NULL;

	if (segment->kind == AFS_SEGMENT_STAGED)
		return afs_generation_read(segment->generation, segment->position, out, size, &call->err);
	if (segment->kind == AFS_SEGMENT_HOLE) {
		memset(out, 0, size);
		return 0;
	}

	int rc = get_frame(ws, call, reading, part->frame, &frame);

	if (rc == 0)
		memcpy(out, afs_bytes_of(frame).data + segment->position, size);
	return rc;
}

static bool state_has_changed(struct afs_workspace *ws, const struct reading *reading)
{
	AFS_LOCKED(&ws->lock);

	return ws->state_version != reading->state_version;
}

int afs_read(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t offset, void *buffer,
	     size_t size, size_t *ret_size)
{
	g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct part));
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));
	g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct reading reading = { .parts = parts, .frames = frames, .starts = starts, .offset = offset };
	int rc;

	g_array_set_clear_func(parts, part_clear);
	do {
		call->err.code = 0;
		rc = AFS_ATOMICALLY(ws, call, plan, ino, offset, size, &reading);
		if (rc < 0)
			return rc;
		for (guint i = 0; rc == 0 && i < parts->len; i++) {
			const struct part *part = &g_array_index(parts, struct part, i);

			rc = copy_part(ws, call, &reading, part,
				       (uint8_t *)buffer + (part->segment.start - offset));
		}
		/* A later commit may have moved the data, and a collector deleted its old place. */
	} while (rc == -ESTALE && state_has_changed(ws, &reading));
	if (rc < 0)
		return rc;
	prefetch(ws, &reading, reading.needed_frames, false);
	*ret_size = MIN(size, reading.file_size - MIN(offset, reading.file_size));
	return 0;
}

uint64_t afs_fetch_files(struct afs_workspace *ws, struct afs_call *call, const uint64_t *inos, size_t count,
			 uint64_t max_bytes)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));
	struct reading reading = { .frames = frames };
	uint64_t bytes = 0;

	/* The read itself reports a failure. */
	for (size_t i = 0; i < count && bytes < max_bytes && !call->err.code; i++) {
		reading.listed_end = 0;
		AFS_ATOMICALLY(ws, call, list_frames, inos[i], 0, AFS_FETCH_FILE_BYTES, &reading);
		if (call->abandoned && call->abandoned(call->arg))
			return 0;
		bytes += reading.listed_end;
	}
	return afs_prefetch_all(ws->reader, frames);
}

static int seek(struct afs_txn *txn, uint64_t ino, uint64_t offset, int whence, uint64_t *ret)
{
	struct afs_inode inode;
	uint64_t found = 0;
	int rc = afs_inode_regular(txn, ino, &inode);

	if (rc == 0)
		rc = offset < inode.size ? afs_filemap_find(txn, &inode, offset, whence == SEEK_HOLE, &found)
					 : -ENXIO;
	if (rc < 0)
		return rc;
	if (whence == SEEK_DATA && found == inode.size)
		return -ENXIO;
	*ret = found;
	return 0;
}

int afs_seek(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t offset, int whence,
	     uint64_t *ret)
{
	return whence == SEEK_DATA || whence == SEEK_HOLE
		       ? AFS_ATOMICALLY(ws, call, seek, ino, offset, whence, ret)
		       : -EINVAL;
}
