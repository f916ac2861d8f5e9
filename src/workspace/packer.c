#include "workspace/packer.h"

#include "base/parallel.h"

#define OWN_FRAME_BYTES (256 * AFS_KIB)    /* of one large file */
#define SHARED_FRAME_BYTES (128 * AFS_KIB) /* of small files, which compress far better together */
#define LARGE_BYTES (64 * AFS_KIB)
#define JOB_BYTES_MIN (4 * AFS_MIB)
/* Two packs, with no sliver after them. */
#define JOB_BYTES_MAX (2 * (AFS_PACK_BYTES - 2 * OWN_FRAME_BYTES))
#define UPLOADS_MAX 32

struct frame {
	guint first_slice, slice_count;
	uint32_t size;
	struct afs_ref ref;
};

struct plan {
	const struct afs_packing *packing;
	GArray *slices; /* pieces, cut so that each lies in one frame */
	GArray *frames;
	bool frame_is_open;
	uint64_t bytes;
	GArray *jobs; /* the index of each job's first frame, and then the number of frames */
};

static int compare_pieces(const void *left, const void *right)
{
	const struct afs_piece *a = left, *b = right;

	if (a->directory != b->directory)
		return a->directory < b->directory ? -1 : 1;
	if (a->range.ino != b->range.ino)
		return a->range.ino < b->range.ino ? -1 : 1;
	return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

static bool continues(const struct afs_piece *piece, const struct afs_piece *previous)
{
	return piece->range.ino == previous->range.ino && piece->range.start == previous->range.end;
}

static struct frame *last_frame(const struct plan *plan)
{
	return &g_array_index(plan->frames, struct frame, plan->frames->len - 1);
}

static struct frame *open_frame(struct plan *plan)
{
	if (!plan->frame_is_open)
		g_array_append_vals(plan->frames, &(struct frame){ .first_slice = plan->slices->len }, 1);
	plan->frame_is_open = true;
	return last_frame(plan);
}

static void plan_piece(struct plan *plan, const struct afs_piece *piece)
{
	for (uint64_t at = piece->range.start; at < piece->range.end;) {
		struct frame *frame = open_frame(plan);
		struct afs_piece slice = *piece;

		slice.range = afs_range_clip(&piece->range, at, at + (OWN_FRAME_BYTES - frame->size));
		g_array_append_val(plan->slices, slice);
		frame->slice_count++;
		frame->size += (uint32_t)(slice.range.end - at);
		plan->frame_is_open = frame->size < OWN_FRAME_BYTES;
		at = slice.range.end;
	}
}

/* A run is an unbroken stretch of one file. */
static void plan_run(struct plan *plan, const struct afs_piece *pieces, guint count)
{
	uint64_t size = pieces[count - 1].range.end - pieces[0].range.start;

	if (size >= LARGE_BYTES)
		plan->frame_is_open = false;
	for (guint i = 0; i < count; i++)
		plan_piece(plan, &pieces[i]);
	if (size >= LARGE_BYTES || last_frame(plan)->size >= SHARED_FRAME_BYTES)
		plan->frame_is_open = false;
	plan->bytes += size;
}

static void plan_frames(struct plan *plan)
{
	GArray *list = plan->packing->pieces;

	g_array_sort(list, compare_pieces);

	const struct afs_piece *pieces = (struct afs_piece *)list->data;

	for (guint first = 0, end = 1; first < list->len; first = end++) {
		while (end < list->len && continues(&pieces[end], &pieces[end - 1]))
			end++;
		plan_run(plan, pieces + first, end - first);
	}
}

/* Each job fills packs of its own, so that what lies together in a file or folder stays together. */
static void plan_jobs(struct plan *plan)
{
	uint64_t job_bytes =
		plan->packing->entry ? UINT64_MAX : CLAMP(plan->bytes / 2, JOB_BYTES_MIN, JOB_BYTES_MAX);
	uint64_t filled = 0;

	for (guint i = 0; i < plan->frames->len; i++) {
		if (!filled)
			g_array_append_val(plan->jobs, i);
		filled += g_array_index(plan->frames, struct frame, i).size;
		filled = filled < job_bytes ? filled : 0;
	}
	g_array_append_val(plan->jobs, plan->frames->len);
}

static int read_slice(const struct afs_packing *packing, const struct afs_piece *slice, uint8_t *out,
		      struct afs_error *err)
{
	size_t size = slice->range.end - slice->range.start;

	if (!slice->stored)
		return afs_generation_read(packing->generation, slice->range.position, out, size, err);

	struct afs_call call = { .may_wait = true };
	g_autoptr(GBytes) frame = NULL;

	if (afs_reader_frame(packing->uplink->reader, &call, slice->stored, &frame) < 0)
		return afs_fail(err, call.err.code, "%s", call.err.msg);
	memcpy(out, afs_bytes_of(frame).data + slice->range.position, size);
	return 0;
}

static int pack_frame(const struct plan *plan, struct frame *frame, struct afs_pack *pack, uint8_t *buffer,
		      struct afs_error *err)
{
	uint8_t *at = buffer;

	for (guint i = 0; i < frame->slice_count; i++) {
		const struct afs_piece *slice =
			&g_array_index(plan->slices, struct afs_piece, frame->first_slice + i);

		if (read_slice(plan->packing, slice, at, err) < 0)
			return afs_error_result(err);
		at += slice->range.end - slice->range.start;
	}
	if (afs_pack_add_data(pack, afs_bytes_at(buffer, frame->size), &frame->ref, err) < 0)
		return afs_error_result(err);
	pack->bulk_bytes += frame->size == OWN_FRAME_BYTES ? frame->ref.stored_size : 0;
	return 0;
}

static int run_job(void *arg, size_t job, struct afs_error *err)
{
	const struct plan *plan = arg;
	AFS_AUTO(afs_pack) *own_pack = plan->packing->entry ? NULL : afs_pack_new(plan->packing->uplink);
	struct afs_pack *pack = own_pack ? own_pack : plan->packing->entry;
	g_autofree uint8_t *buffer = g_malloc(OWN_FRAME_BYTES);

	g_assert(pack);
	pack->expected_bytes = MIN(plan->bytes, AFS_PACK_BYTES);

	for (guint i = g_array_index(plan->jobs, guint, job); i < g_array_index(plan->jobs, guint, job + 1);
	     i++)
		if (pack_frame(plan, &g_array_index(plan->frames, struct frame, i), pack, buffer, err) < 0)
			return afs_error_result(err);
	return afs_pack_flush(pack, err);
}

static void record_extents(const struct plan *plan, const struct frame *frame)
{
	const struct afs_piece *slices = &g_array_index(plan->slices, struct afs_piece, frame->first_slice);
	struct afs_extent extent = { .frame = frame->ref };

	for (guint first = 0, end = 1; first < frame->slice_count; first = end++) {
		while (end < frame->slice_count && continues(&slices[end], &slices[end - 1]))
			end++;
		extent.start = slices[first].range.start;
		extent.end = slices[end - 1].range.end;
		afs_table_set_extent(plan->packing->extents, slices[first].range.ino, &extent);
		extent.skip += (uint32_t)(extent.end - extent.start);
	}
}

int afs_pack_pieces(const struct afs_packing *packing, struct afs_error *err)
{
	g_autoptr(GArray) slices = g_array_new(FALSE, FALSE, sizeof(struct afs_piece));
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
	g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(guint));
	struct plan plan = { .packing = packing, .slices = slices, .frames = frames, .jobs = jobs };

	unsigned uploads = CLAMP(packing->uplink->reader->budget.uploads / AFS_PACK_BYTES, 1, UPLOADS_MAX);

	plan_frames(&plan);
	plan_jobs(&plan);
	if (afs_parallel(jobs->len - 1, uploads, run_job, &plan, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < frames->len; i++)
		record_extents(&plan, &g_array_index(frames, struct frame, i));
	return 0;
}
