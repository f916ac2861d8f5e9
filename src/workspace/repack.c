#include "workspace/repack.h"

#include "workspace/commit.h"
#include "workspace/history.h"
#include "workspace/pack.h"

/* A commit that moves more than this would keep an fsync waiting. */
#define BATCH_BYTES (64 * AFS_MIB)

struct pack_use {
	uint64_t live_bytes;
	bool named; /* by the commit's pages, if only for an extent that its delta hides */
	bool in_batch;
};

struct afs_repack {
	struct afs_reader *reader;
	const struct afs_inventory *inventory;
	struct afs_entry *commit;
	struct pack_use *uses; /* one for each item */
	GArray *chosen;        /* indexes of items */
	guint next_chosen;

	/* The batch: */
	GArray *extents;
	GPtrArray *keys; /* GBytes: changing these rewrites the pages that are in it */
};

static struct pack_use *use_of(const struct afs_repack *repack, const struct afs_ref *ref)
{
	const struct afs_item *item = afs_inventory_find(repack->inventory, ref);

	return item ? &repack->uses[item - (struct afs_item *)repack->inventory->items->data] : NULL;
}

static bool is_hidden(const struct afs_page *delta, const struct afs_page *leaf, struct afs_bytes key)
{
	return delta && leaf != delta && afs_page_find(delta, key, &(struct afs_record){ 0 });
}

static void scan_leaf(struct afs_repack *repack, const struct afs_page *leaf)
{
	for (uint32_t i = 0; i < leaf->count; i++) {
		struct afs_record record = afs_page_record(leaf, i);
		struct afs_file_extent found = { .ino = afs_key_ino(record.key) };
		const struct afs_extent *extent = &found.extent;

		if (record.deleted || afs_key_kind(record.key) != AFS_KEY_EXTENT ||
		    !afs_extent_decode(record.key, record.value, &found.extent))
			continue;

		struct pack_use *use = use_of(repack, &extent->frame);

		if (use)
			use->named = true;
		if (!use || is_hidden(repack->commit->state.delta, leaf, record.key))
			continue;
		use->live_bytes +=
			(extent->end - extent->start) * extent->frame.stored_size / extent->frame.size;
		if (use->in_batch)
			g_array_append_val(repack->extents, found);
	}
}

static int scan_page(struct afs_repack *repack, struct afs_view *view, struct afs_page *parent,
		     uint32_t index)
{
	AFS_AUTO(afs_page) *page = NULL;
	struct afs_ref ref = view->state->root;

	if (parent)
		afs_page_child(parent, index, &ref);
	if (strcmp(ref.owner, repack->inventory->session) != 0)
		return 0;

	struct pack_use *use = use_of(repack, &ref);
	int rc = afs_view_page(view, parent, index, &page);

	if (rc < 0)
		return rc;
	if (use) {
		struct afs_bytes first = afs_page_record(page, 0).key;

		use->named = true;
		use->live_bytes += ref.stored_size;
		if (use->in_batch)
			g_ptr_array_add(repack->keys, g_bytes_new(first.data, first.size));
	}
	if (page->level == 0)
		scan_leaf(repack, page);
	for (uint32_t i = 0; rc == 0 && page->level > 0 && i < page->count; i++)
		rc = scan_page(repack, view, page, i);
	return rc;
}

static int scan(struct afs_repack *repack, struct afs_error *err)
{
	const struct afs_state *state = &repack->commit->state;
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = { .reader = repack->reader, .state = state, .call = &call };

	if (state->delta)
		scan_leaf(repack, state->delta);
	if (afs_state_has_root(state) && scan_page(repack, &view, NULL, 0) < 0)
		return afs_fail(err, call.err.code, "%s", call.err.msg);
	return 0;
}

int afs_repack_plan(struct afs_reader *reader, const struct afs_inventory *inventory,
		    const struct afs_entry *commit, unsigned live_percent, struct afs_repack **ret,
		    struct afs_error *err)
{
	AFS_AUTO(afs_repack) *repack = g_new(struct afs_repack, 1);

	*repack = (struct afs_repack){
		.reader = reader,
		.inventory = inventory,
		.commit = afs_entry_new(commit),
		.uses = g_new0(struct pack_use, inventory->items->len),
		.chosen = g_array_new(FALSE, FALSE, sizeof(guint)),
		.extents = g_array_new(FALSE, FALSE, sizeof(struct afs_file_extent)),
		.keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
	};
	if (scan(repack, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < inventory->items->len; i++) {
		const struct afs_item *item = &g_array_index(inventory->items, struct afs_item, i);
		const struct pack_use *use = &repack->uses[i];

		if (item->kind == AFS_OBJECT_PACK && use->named && !item->lasting &&
		    (use->live_bytes + AFS_PACK_HEADER_SIZE) * 100 < item->size * live_percent)
			g_array_append_val(repack->chosen, i);
	}
	*ret = g_steal_pointer(&repack);
	return 0;
}

void afs_repack_free(struct afs_repack *repack)
{
	if (!repack)
		return;
	afs_entry_unref(repack->commit);
	g_array_unref(repack->chosen);
	g_array_unref(repack->extents);
	g_ptr_array_unref(repack->keys);
	g_free(repack->uses);
	g_free(repack);
}

/* Into the cache, in one request a pack, before the writer is kept waiting. Only a head start. */
static int fetch_pack(void *arg, size_t index, struct afs_error *err G_GNUC_UNUSED)
{
	const struct afs_repack *repack = arg;
	guint chosen = g_array_index(repack->chosen, guint, repack->next_chosen + index);
	const struct afs_item *item = &g_array_index(repack->inventory->items, struct afs_item, chosen);
	g_autofree char *key = afs_item_key(repack->inventory, item);
	struct afs_span whole = { key, 0, MIN(item->size, AFS_OBJECT_MAX) };
	g_autoptr(GBytes) bytes = NULL;

	if (repack->reader->cache && repack->uses[chosen].live_bytes &&
	    !afs_cache_has_range(repack->reader->cache, key, 0, whole.end))
		afs_fetcher_get(repack->reader->fetcher, &(struct afs_call){ .may_wait = true }, whole, whole,
				AFS_FETCH_TO_CACHE, &bytes);
	return 0;
}

int afs_repack_prepare(struct afs_repack *repack, struct afs_error *err)
{
	guint count = 0;

	g_array_set_size(repack->extents, 0);
	g_ptr_array_set_size(repack->keys, 0);
	for (guint i = 0; i < repack->inventory->items->len; i++)
		repack->uses[i].in_batch = false;
	for (uint64_t bytes = 0; bytes < BATCH_BYTES && repack->next_chosen + count < repack->chosen->len;
	     count++) {
		guint chosen = g_array_index(repack->chosen, guint, repack->next_chosen + count);

		repack->uses[chosen].in_batch = true;
		bytes += g_array_index(repack->inventory->items, struct afs_item, chosen).size;
	}
	if (!count)
		return 0;
	if (afs_parallel(count, 2, fetch_pack, repack, err) < 0 || scan(repack, err) < 0)
		return afs_error_result(err);
	repack->next_chosen += count;
	return 1;
}

/* Sets each key to the value that it has. */
static int touch_keys(const struct afs_repack *repack, const struct afs_entry *draft,
		      struct afs_table *records, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = { .reader = repack->reader, .state = &draft->state, .call = &call };

	for (guint i = 0; i < repack->keys->len; i++) {
		struct afs_record record = { .key = afs_bytes_of(repack->keys->pdata[i]) };
		int rc = afs_view_get(&view, record.key, &record.value);

		if (rc < 0)
			return afs_fail(err, call.err.code, "%s", call.err.msg);
		if (rc > 0)
			afs_table_set(records, &record);
	}
	return 0;
}

int afs_repack_stage(const struct afs_repack *repack, struct afs_writer *writer, struct afs_reader *reader,
		     bool drop_history, struct afs_error *err)
{
	struct afs_uplink uplink = { .reader = reader, .session = writer->session, .epoch = writer->epoch };
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, AFS_ENTRY_COMMIT);
	AFS_AUTO(afs_generation) *same = afs_generation_first(-1, writer->epoch, draft);
	g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(struct afs_file_extent));

	same->lineage = same->parent;
	if (repack && touch_keys(repack, draft, same->changes.records, err) < 0)
		return afs_error_result(err);
	if (drop_history)
		afs_history_drop(draft);
	return afs_commit_stage_checkpoint(writer, &uplink, same, repack ? repack->extents : none, draft,
					   err);
}
