#include "workspace/readahead.h"

#include "base/system.h"

#define REORDER_BYTES (2 * AFS_MIB) /* the kernel's own read-ahead arrives slightly out of order */
#define FIRST_WINDOW_BYTES (2 * AFS_MIB)
#define IN_ORDER_BYTES (512 * AFS_KIB) /* of reading, before a stream that starts in mid-file is believed */
#define WINDOW_GROWTH 8
#define STREAMED_FILE_BYTES (32 * AFS_MIB)
#define LONE_ENTRIES 3
#define LONE_FRAMES 8
#define MISS_WORTH_BYTES (16 * AFS_MIB) /* what parallel requests bring in about the time of one */
#define SCAN_PACKS 2
#define SCAN_PAUSE_MS 3000

static struct afs_read_stream *find_stream(struct afs_readahead *ahead, uint64_t ino, uint64_t start)
{
	struct afs_read_stream *oldest = ahead->streams;

	for (struct afs_read_stream *stream = oldest; stream < ahead->streams + AFS_READ_STREAMS; stream++) {
		/* The slack grows with the stream, or random reads of a modest file would pass for one. */
		uint64_t slack = MIN(stream->next - stream->start, REORDER_BYTES);

		if (stream->ino == ino && start + slack >= stream->next && start <= stream->next + slack)
			return stream;
		if (stream->used < oldest->used)
			oldest = stream;
	}
	*oldest = (struct afs_read_stream){ .ino = ino, .start = start, .next = start };
	return oldest;
}

static uint64_t window_of(const struct afs_readahead *ahead, const struct afs_budget *budget,
			  const struct afs_read_stream *stream)
{
	uint64_t read = stream->next - stream->start;
	unsigned rivals = 0;

	if (stream->start && read < IN_ORDER_BYTES)
		return 0;
	for (size_t i = 0; i < AFS_READ_STREAMS; i++) {
		const struct afs_read_stream *other = &ahead->streams[i];

		rivals += other != stream && other->fetched > other->next &&
			  ahead->clock - other->used < AFS_READ_STREAMS;
	}
	/* Less than the budget, so that fetching ahead does not push out what it fetched before. */
	return MIN(MAX(read * WINDOW_GROWTH, FIRST_WINDOW_BYTES), budget->fetches * 3 / 4 / (rivals + 1));
}

struct afs_read_plan afs_readahead_follow(struct afs_readahead *ahead, const struct afs_budget *budget,
					  const struct afs_inode *inode, uint64_t start, uint64_t end)
{
	if (start == 0 && end == inode->size)
		return (struct afs_read_plan){ 0 };

	struct afs_read_stream *stream = find_stream(ahead, inode->ino, start);

	stream->used = ++ahead->clock;
	stream->next = MAX(stream->next, end);

	uint64_t window = window_of(ahead, budget, stream);
	struct afs_read_plan plan = { MAX(stream->fetched, start), MIN(stream->next + window, inode->size),
				      window >= 2 * AFS_REQUEST_BYTES && inode->size >= STREAMED_FILE_BYTES };

	/* In steps that fill a request. */
	if (!window || plan.start >= plan.end ||
	    (plan.end < inode->size && plan.end - plan.start < MIN(window / 2, AFS_REQUEST_BYTES)))
		return (struct afs_read_plan){ .streaming = plan.streaming };
	stream->fetched = plan.end;
	return plan;
}

void afs_readahead_retreat(struct afs_readahead *ahead, uint64_t ino, uint64_t offset)
{
	for (struct afs_read_stream *stream = ahead->streams; stream < ahead->streams + AFS_READ_STREAMS;
	     stream++)
		if (stream->ino == ino)
			stream->fetched = MIN(stream->fetched, offset);
}

/* Whether a recent miss was in the same pack, and more than distance away. */
static bool missed_before(const struct afs_readahead *ahead, const struct afs_ref *frame, uint32_t distance)
{
	for (const struct afs_missed_pack *miss = ahead->missed; miss < ahead->missed + AFS_MISSED_PACKS;
	     miss++)
		if (afs_id_equal(miss->id, frame->id) &&
		    ABS((int64_t)miss->offset - frame->offset) > distance)
			return true;
	return false;
}

static void note_miss(struct afs_readahead *ahead, const struct afs_ref *frame)
{
	ahead->missed[ahead->next_missed++ % AFS_MISSED_PACKS] =
		(struct afs_missed_pack){ frame->id, frame->offset };
}

bool afs_readahead_wants_pack(struct afs_readahead *ahead, const struct afs_ref *frame)
{
	int64_t now_ms = afs_system.monotonic_ms();

	if (now_ms - ahead->whole_pack_ms > SCAN_PAUSE_MS)
		ahead->whole_packs = 0;
	if (!missed_before(ahead, frame, 0) && ahead->whole_packs < SCAN_PACKS) {
		note_miss(ahead, frame);
		return false;
	}
	ahead->whole_packs++;
	ahead->whole_pack_ms = now_ms;
	return true;
}

bool afs_readahead_wants_more_packs(struct afs_readahead *ahead, const struct afs_ref *frame G_GNUC_UNUSED)
{
	return ahead->whole_packs >= SCAN_PACKS;
}

bool afs_readahead_revisits_pack(struct afs_readahead *ahead, const struct afs_ref *frame)
{
	/* Nearer misses may be the start of a stream. */
	if (missed_before(ahead, frame, 2 * IN_ORDER_BYTES))
		return true;
	note_miss(ahead, frame);
	return false;
}

bool afs_readahead_wants_entries(struct afs_readahead *ahead, const struct afs_ref *frame G_GNUC_UNUSED)
{
	return ++ahead->missed_entries > LONE_ENTRIES;
}

bool afs_readahead_wants_file(struct afs_readahead *ahead, uint64_t ino, uint64_t size, uint64_t *ret_start)
{
	struct afs_missed_file *file = &ahead->files[ino % AFS_MISSED_FILES];

	if (file->ino != ino || file->gathered >= size)
		*file = (struct afs_missed_file){ .ino = ino };
	if (++file->misses <= MAX(LONE_FRAMES, size / MISS_WORTH_BYTES))
		return false;
	*ret_start = file->gathered;
	return true;
}

void afs_readahead_note_gathered(struct afs_readahead *ahead, uint64_t ino, uint64_t end)
{
	struct afs_missed_file *file = &ahead->files[ino % AFS_MISSED_FILES];

	if (file->ino == ino)
		file->gathered = end;
}
