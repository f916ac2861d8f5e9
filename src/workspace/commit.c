#include "workspace/commit.h"

#include "base/parallel.h"
#include "workspace/checkpoint.h"
#include "workspace/history.h"
#include "workspace/packer.h"
#include "workspace/tree.h"

#define ENTRY_DATA_BYTES AFS_MIB /* more than this goes into packs */
#define LOOSE_ENTRIES_MAX 256
#define LOOSE_BYTES_MAX (16 * AFS_MIB)
#define EXTENT_RECORD_BYTES 80

size_t afs_delta_bytes = 64 * AFS_KIB;

struct build {
	const struct afs_uplink *uplink;
	const struct afs_generation *generation;
	struct afs_entry *draft;
	struct afs_call call;
	struct afs_state base;
	struct afs_table *extents; /* only commits write extents, so they are in no generation */
	struct afs_view view;      /* extents, over the generation, over base */
	const GArray *moves;       /* if set, it must be a checkpoint */
	GArray *pieces;
	GPtrArray *frames; /* that stored pieces point at */
	uint64_t staged_bytes, runs;
	bool met_damage; /* lookups that only make the commit neater are then left out */
};

/* For a step that the commit can do without. */
static int unless_damaged(struct build *build, int rc)
{
	if (rc >= 0 || !build->call.damaged)
		return rc;
	build->met_damage = true;
	build->call.damaged = false;
	build->call.err.code = 0;
	return 0;
}

/* Sets *size to where the file's committed extents must end, and leaves it if that cannot be known. */
static int find_committed_size(struct build *build, uint64_t ino, uint64_t *size)
{
	AFS_AUTO_VIEW base = { .reader = build->uplink->reader, .state = &build->base, .call = &build->call };
	struct afs_inode inode;
	struct afs_bytes value;
	struct afs_key key;
	int rc = afs_view_get(&base, afs_key(&key, ino, AFS_KEY_INODE), &value);

	if (rc == 0)
		*size = 0;
	else if (rc > 0 && afs_inode_decode(ino, value, &inode))
		*size = inode.size;
	return unless_damaged(build, MIN(rc, 0));
}

/* With a new cursor each time, since carving changes the table under it. */
static int next_extent(struct build *build, uint64_t ino, uint64_t offset, struct afs_extent *ret)
{
	AFS_AUTO_CURSOR cursor;

	afs_tree_extents(&cursor, &build->view, ino, offset);
	return afs_tree_recent_extent(&build->view, ino, offset, ret) ?: afs_tree_next_extent(&cursor, ret);
}

/* Takes range out of the committed extents. */
static int carve(struct build *build, const struct afs_range *range, uint64_t committed_size)
{
	struct afs_extent extent;

	for (uint64_t at = range->start; at < MIN(range->end, committed_size); at = extent.end) {
		int rc = next_extent(build, range->ino, at, &extent);

		if (rc <= 0 || extent.start >= range->end)
			return MIN(rc, 0);

		struct afs_extent before = extent, after = extent;

		if (extent.start < range->start) {
			afs_extent_clip(&before, 0, range->start);
			afs_table_set_extent(build->extents, range->ino, &before);
		}
		if (extent.end > range->end) {
			afs_extent_clip(&after, range->end, UINT64_MAX);
			afs_table_set_extent(build->extents, range->ino, &after);
		} else {
			afs_table_delete_extent(build->extents, range->ino, &extent);
		}
	}
	return 0;
}

static int add_piece(struct build *build, const struct afs_range *range, const struct afs_ref *stored)
{
	struct afs_piece piece = { .range = *range, .stored = stored };
	const struct afs_piece *last =
		build->pieces->len ? &g_array_index(build->pieces, struct afs_piece, build->pieces->len - 1)
				   : NULL;
	bool same_file = last && last->range.ino == range->ino;
	int rc = same_file || build->met_damage ? 0
						: afs_tree_parent(&build->view, range->ino, &piece.directory);

	if (same_file)
		piece.directory = last->directory;
	build->runs += !same_file || last->range.end != range->start;
	g_array_append_val(build->pieces, piece);
	return unless_damaged(build, rc);
}

static bool is_deleted(const struct build *build, uint64_t ino)
{
	struct afs_key key;
	const struct afs_record *record =
		afs_table_find(build->generation->changes.records, afs_key(&key, ino, AFS_KEY_INODE));

	return record && record->deleted;
}

static int take_ranges(struct build *build)
{
	uint64_t ino = 0, committed_size = UINT64_MAX;

	for (GTreeNode *node = g_tree_node_first(build->generation->changes.ranges); node;
	     node = g_tree_node_next(node)) {
		const struct afs_range *range = g_tree_node_key(node);
		int rc = 0;

		if (range->ino != ino) {
			ino = range->ino;
			committed_size = UINT64_MAX;
			rc = find_committed_size(build, ino, &committed_size);
		}
		if (rc == 0)
			rc = carve(build, range, committed_size);
		/* Extents that stay behind would give a file its old bytes, unless it is gone. */
		if (rc < 0 && is_deleted(build, ino))
			rc = unless_damaged(build, rc);
		if (rc == 0 && range->position != AFS_HOLE) {
			build->staged_bytes += range->end - range->start;
			rc = add_piece(build, range, NULL);
		}
		if (rc < 0)
			return rc;
	}
	return 0;
}

static bool needs_checkpoint(const struct build *build)
{
	const struct afs_page *delta = build->base.delta;
	uint64_t size = (delta ? g_bytes_get_size(delta->content) : 0) +
			build->generation->changes.records->encoded_size + build->extents->encoded_size +
			(build->runs + build->staged_bytes / (256 * AFS_KIB)) * EXTENT_RECORD_BYTES;

	return build->moves || size > afs_delta_bytes || build->draft->loose_entries >= LOOSE_ENTRIES_MAX ||
	       build->draft->loose_bytes >= LOOSE_BYTES_MAX;
}

/* Extents whose frames are in log entries. Each was written since the last checkpoint. */
static GPtrArray *find_loose(struct build *build)
{
	GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
	AFS_AUTO_CURSOR cursor;
	struct afs_file_extent loose;

	afs_cursor_init_changes(&cursor, &build->view);
	while (afs_cursor_next(&cursor) > 0) {
		struct afs_record record = cursor.record;

		loose.ino = afs_key_ino(record.key);
		if (afs_key_kind(record.key) == AFS_KEY_EXTENT && !record.deleted &&
		    afs_extent_decode(record.key, record.value, &loose.extent) &&
		    loose.extent.frame.kind == AFS_OBJECT_ENTRY)
			g_ptr_array_add(found, g_memdup2(&loose, sizeof(loose)));
	}
	return found;
}

static int add_moves(struct build *build)
{
	for (guint i = 0; build->moves && i < build->moves->len; i++) {
		const struct afs_file_extent *move = &g_array_index(build->moves, struct afs_file_extent, i);
		struct afs_value expected;
		struct afs_bytes found;
		struct afs_key key;
		int rc = afs_view_get(&build->view,
				      afs_key_numbered(&key, move->ino, AFS_KEY_EXTENT, move->extent.end),
				      &found);

		if (rc < 0)
			return rc;
		if (rc > 0 && afs_bytes_compare(found, afs_extent_encode(&move->extent, &expected)) == 0)
			g_ptr_array_add(build->frames, g_memdup2(move, sizeof(*move)));
	}
	return 0;
}

struct loading {
	struct afs_reader *reader;
	GPtrArray *loose;
	bool *readable;
};

static int load_loose(void *arg, size_t index, struct afs_error *err G_GNUC_UNUSED)
{
	const struct loading *loading = arg;
	const struct afs_file_extent *loose = loading->loose->pdata[index];
	struct afs_call call = { .may_wait = true };
	g_autoptr(GBytes) frame = NULL;

	loading->readable[index] =
		afs_reader_frame(loading->reader, &call, &loose->extent.frame, &frame) == 0;
	return 0;
}

/* Moves data out of log entries and into packs, or a cold read would need a request for each commit.
 * What cannot be read stays where it is, so that old damage never stops new work from being saved. */
static int gather_loose(struct build *build)
{
	build->frames = find_loose(build);
	if (add_moves(build) < 0)
		return afs_error_result(&build->call.err);

	g_autofree bool *readable = g_new0(bool, build->frames->len + 1);
	struct loading loading = { build->uplink->reader, build->frames, readable };
	int rc = afs_parallel(build->frames->len, 16, load_loose, &loading, &build->call.err);

	for (guint i = 0; rc == 0 && i < build->frames->len; i++) {
		const struct afs_file_extent *loose = build->frames->pdata[i];
		const struct afs_extent *extent = &loose->extent;

		if (!readable[i])
			continue;
		afs_table_delete_extent(build->extents, loose->ino, extent);
		rc = add_piece(build,
			       &(struct afs_range){ loose->ino, extent->start, extent->end, extent->skip },
			       &extent->frame);
	}
	return rc;
}

static int pack_pieces(struct build *build, struct afs_pack *entry)
{
	struct afs_packing packing = { build->uplink, build->generation, build->pieces, entry,
				       build->extents };

	return afs_pack_pieces(&packing, &build->call.err);
}

static int write_checkpoint(struct build *build)
{
	AFS_AUTO(afs_pack) *pages = afs_pack_new(build->uplink);
	struct afs_entry *draft = build->draft;

	if (gather_loose(build) < 0 || pack_pieces(build, NULL) < 0 ||
	    afs_checkpoint(&build->view, pages, &draft->state) < 0 ||
	    afs_pack_flush(pages, &build->call.err) < 0)
		return afs_error_result(&build->call.err);
	draft->loose_entries = draft->loose_bytes = 0;
	return 0;
}

static int merge_delta(struct build *build)
{
	struct afs_state pages_only = { .root = build->base.root, .usage = build->base.usage };
	AFS_AUTO_VIEW pages = { .reader = build->uplink->reader, .state = &pages_only, .call = &build->call };
	g_autoptr(GByteArray) content = g_byte_array_new();
	AFS_AUTO_CURSOR cursor;

	afs_cursor_init_changes(&cursor, &build->view);
	afs_put_varint(content, 0);
	while (afs_cursor_next(&cursor) > 0) {
		struct afs_bytes hidden;
		/* Files that came and went between checkpoints need no trace. */
		int matters = cursor.record.deleted && !build->met_damage
				      ? afs_view_get(&pages, cursor.record.key, &hidden)
				      : 1;

		if (unless_damaged(build, matters) < 0)
			return matters;
		if (matters)
			afs_record_put(content, &cursor.record);
	}
	afs_state_set_delta(&build->draft->state, content);
	return 0;
}

static int write_delta(struct build *build, GByteArray **ret_frames)
{
	struct afs_entry *draft = build->draft;
	AFS_AUTO(afs_pack) *entry = NULL;

	if (build->staged_bytes && build->staged_bytes <= ENTRY_DATA_BYTES)
		entry = afs_pack_new_in_entry(build->uplink, draft->self.number, draft->self.id,
					      AFS_ENTRY_HEADER_SIZE);
	if (pack_pieces(build, entry) < 0 || merge_delta(build) < 0)
		return afs_error_result(&build->call.err);
	if (!entry)
		return 0;

	g_autofree char *key = afs_ref_key(&entry->object);

	/* The header is not final, but the cache is only ever asked for frames. */
	memset(entry->bytes->data, 0, AFS_ENTRY_HEADER_SIZE);
	afs_cache_write_range(build->uplink->reader->cache, key, 0, afs_bytes_of_array(entry->bytes));
	draft->loose_entries++;
	draft->loose_bytes += build->staged_bytes;
	*ret_frames = g_steal_pointer(&entry->bytes);
	return 0;
}

static int stage(struct afs_writer *writer, const struct afs_uplink *uplink,
		 const struct afs_generation *generation, const GArray *moves, struct afs_entry *draft,
		 const char *label, struct afs_error *err)
{
	GByteArray *frames = NULL;
	AFS_AUTO(afs_table) *extents = afs_table_new();
	g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(struct afs_piece));
	struct build build = { .uplink = uplink,
			       .generation = generation,
			       .draft = draft,
			       .call.may_wait = true,
			       .extents = extents,
			       .moves = moves,
			       .pieces = pieces };

	afs_state_assign(&build.base, &draft->state);
	build.view = (struct afs_view){ .reader = uplink->reader,
					.state = &build.base,
					.tables = { extents, generation->changes.records },
					.call = &build.call };
	g_assert(afs_lineage_equal(generation->parent, draft->lineage));

	int rc = take_ranges(&build);

	if (rc == 0)
		rc = needs_checkpoint(&build) ? write_checkpoint(&build) : write_delta(&build, &frames);
	afs_view_release(&build.view);
	afs_page_unref(build.base.delta);
	g_clear_pointer(&build.frames, g_ptr_array_unref);
	if (rc < 0) {
		*err = build.call.err;
		return rc;
	}
	draft->state.usage = generation->changes.usage;
	draft->lineage = generation->lineage;
	afs_history_append(draft);
	if (label)
		afs_history_label(draft, label);
	afs_writer_stage(writer, draft, frames);
	return 0;
}

int afs_commit_stage(struct afs_writer *writer, const struct afs_uplink *uplink,
		     const struct afs_generation *generation, struct afs_entry *draft, const char *label,
		     struct afs_error *err)
{
	return stage(writer, uplink, generation, NULL, draft, label, err);
}

int afs_commit_stage_checkpoint(struct afs_writer *writer, const struct afs_uplink *uplink,
				const struct afs_generation *generation, const GArray *moves,
				struct afs_entry *draft, struct afs_error *err)
{
	return stage(writer, uplink, generation, moves, draft, NULL, err);
}
