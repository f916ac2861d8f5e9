/* What the writers of an export share: fetching ahead of them, and their progress. */
#include "transfer/export.h"

#define FETCH_STEP_BYTES (32 * AFS_MIB)
#define FETCH_LEAD_BYTES                                                                                     \
	(40 * AFS_MIB) /* as stored, so that files which compress well are fetched further ahead */

static void fetch_next_step(struct afs_export *export)
{
	g_autoptr(GArray) inodes = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	uint64_t end = afs_export_item(export, export->fetched_items)->position + FETCH_STEP_BYTES;

	for (; export->fetched_items < export->items->len; export->fetched_items++) {
		struct afs_export_item *item =
			&g_array_index(export->items, struct afs_export_item, export->fetched_items);
		uint64_t ino = item->st.st_ino;

		if (item->position >= end)
			break;
		item->fetched_before = export->fetched_bytes;
		if (S_ISREG(item->st.st_mode) && !item->original)
			g_array_append_val(inodes, ino);
	}
	export->fetched_bytes += afs_fetch_files(export->request.ws, &(struct afs_call){ .may_wait = true },
						 (const uint64_t *)inodes->data, inodes->len, UINT64_MAX);
}

struct afs_file_stream afs_export_open(struct afs_export *export, size_t index)
{
	const struct afs_export_item *item = afs_export_item(export, index);
	AFS_LOCKED(&export->lock);

	while (export->fetched_items < export->items->len &&
	       (export->fetched_items <= index ||
		export->fetched_bytes < item->fetched_before + FETCH_LEAD_BYTES))
		fetch_next_step(export);
	return (struct afs_file_stream){ .ws = export->request.ws, .path = item->path, .st = item->st };
}

void afs_export_count(struct afs_export *export, uint64_t files, uint64_t bytes)
{
	if (!export->request.progress)
		return;

	AFS_LOCKED(&export->lock);

	export->files_done += files;
	export->bytes_done += bytes;
	export->request.progress(export->request.arg, export->files_done, export->bytes_done);
}
