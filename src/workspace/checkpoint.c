#include "workspace/checkpoint.h"

#include "base/log.h"
#include "workspace/cursor.h"
#include "workspace/entry.h"

size_t afs_leaf_bytes = 32 * AFS_KIB;

/* The records of one level that are not in a page yet. */
struct level {
	GByteArray *content;
	uint32_t count;
	/* Where the page will end if half as much again arrives. Waiting for that keeps a page that has just
	 * overflowed from leaving a sliver, which would pull in its neighbour, and so on to the end. */
	uint32_t cut, count_at_cut;
};

struct builder {
	struct afs_view *view;
	struct afs_pack *pack;
	struct afs_cursor *changes;
	bool has_change;
	struct level levels[AFS_TREE_LEVELS_MAX + 1];
	GByteArray *delta; /* the changes whose pages are damaged */
	struct afs_error damage;
};

static size_t target_bytes(unsigned level)
{
	return level ? 2 * afs_leaf_bytes : afs_leaf_bytes;
}

static struct afs_record first_record(const struct level *level)
{
	struct afs_decoder in = { .rest = afs_bytes_at(level->content->data + 1, level->content->len - 1) };

	return afs_record_take(&in);
}

static int add(struct builder *builder, unsigned height, const struct afs_record *record);

/* Makes a page of the first count records, which end at byte `end`. */
static int emit(struct builder *builder, unsigned height, uint32_t end, uint32_t count)
{
	struct afs_error *err = &builder->view->call->err;
	struct level *level = &builder->levels[height];
	struct afs_value value;
	struct afs_ref ref;

	if (height >= AFS_TREE_LEVELS_MAX)
		return afs_fail(err, EFBIG, "the session's tree is too deep");
	if (afs_pack_add_page(builder->pack, afs_bytes_at(level->content->data, end), &ref, err) < 0)
		return afs_error_result(err);

	struct afs_record pointer = {
		.key = first_record(level).key,
		.value = afs_bytes_at(value.data, (size_t)(afs_ref_store(value.data, &ref) - value.data))
	};
	int rc = add(builder, height + 1, &pointer);

	g_byte_array_remove_range(level->content, 1, end - 1);
	level->count -= count;
	level->cut = 0;
	return rc;
}

static int add(struct builder *builder, unsigned height, const struct afs_record *record)
{
	struct level *level = &builder->levels[height];
	size_t target = target_bytes(height);

	afs_record_put(level->content, record);
	level->count++;
	if (!level->cut && level->content->len >= target && level->count > 1) {
		level->cut = level->content->len;
		level->count_at_cut = level->count;
	}
	if (level->cut && level->content->len >= level->cut + target / 2)
		return emit(builder, height, level->cut, level->count_at_cut);
	return 0;
}

static int flush(struct builder *builder, unsigned height)
{
	struct level *level = &builder->levels[height];

	return level->count ? emit(builder, height, level->content->len, level->count) : 0;
}

/* bound is exclusive; NULL for none. */
static bool has_change_before(const struct builder *builder, const struct afs_bytes *bound)
{
	return builder->has_change && (!bound || afs_key_compare(builder->changes->record.key, *bound) < 0);
}

static int take_change(struct builder *builder)
{
	int rc = builder->changes->record.deleted ? 0 : add(builder, 0, &builder->changes->record);

	builder->has_change = afs_cursor_next(builder->changes) > 0;
	return rc;
}

static int take_changes_before(struct builder *builder, const struct afs_bytes *bound)
{
	int rc = 0;

	while (rc == 0 && has_change_before(builder, bound))
		rc = take_change(builder);
	return rc;
}

static int merge_leaf(struct builder *builder, const struct afs_page *leaf, const struct afs_bytes *bound)
{
	for (uint32_t i = 0; i < leaf->count; i++) {
		struct afs_record record = afs_page_record(leaf, i);
		int rc = take_changes_before(builder, &record.key);

		if (rc == 0 && builder->has_change &&
		    afs_key_compare(builder->changes->record.key, record.key) == 0)
			rc = take_change(builder);
		else if (rc == 0 && !record.deleted)
			rc = add(builder, 0, &record);
		if (rc < 0)
			return rc;
	}
	return take_changes_before(builder, bound);
}

/* Moves changes into the delta, after a page could not be read. */
static int set_changes_aside(struct builder *builder, const struct afs_bytes *bound)
{
	struct afs_call *call = builder->view->call;

	while (has_change_before(builder, bound)) {
		afs_record_put(builder->delta, &builder->changes->record);
		builder->has_change = afs_cursor_next(builder->changes) > 0;
	}
	call->damaged = false;
	if (builder->delta->len > AFS_DELTA_MAX)
		return afs_wrap(&call->err, "too many changes depend on a damaged page");
	builder->damage = call->err;
	call->err.code = 0;
	return 0;
}

/* Inodes that are newer than every page have nothing in the last one, so they still get pages of their own.
 */
static int keep_damaged(struct builder *builder, const struct afs_page *parent, uint32_t index,
			const struct afs_bytes *bound)
{
	struct afs_record pointer = afs_page_record(parent, index);
	struct afs_key key;
	struct afs_bytes newer = afs_key(&key, builder->view->state->usage.next_ino, 0);
	int rc = set_changes_aside(builder, bound ?: &newer);

	for (unsigned below = 0; rc == 0 && below < parent->level; below++)
		rc = flush(builder, below);
	if (rc == 0)
		rc = add(builder, parent->level, &pointer);
	return rc < 0 ? rc : take_changes_before(builder, bound);
}

/* Ends the pages being filled below height, so that an old page can follow them as it is. Returns 0 if one
 * of them is too small to stand alone: the old page is then opened and joins it. */
static int end_pages_below(struct builder *builder, unsigned height)
{
	for (unsigned below = 0; below < height; below++) {
		const struct level *level = &builder->levels[below];

		if (level->count && level->content->len < target_bytes(below) / 4)
			return 0;

		int rc = flush(builder, below);

		if (rc < 0)
			return rc;
	}
	return 1;
}

static int merge(struct builder *builder, struct afs_page *parent, uint32_t index,
		 const struct afs_bytes *bound)
{
	AFS_AUTO(afs_page) *page = NULL;
	int rc = afs_view_page(builder->view, parent, index, &page);

	if (rc < 0 && parent && builder->view->call->damaged)
		return keep_damaged(builder, parent, index, bound);
	if (rc == 0 && bound)
		rc = afs_view_check_bound(builder->view, page, *bound);
	if (rc < 0)
		return rc;
	if (page->level == 0)
		return merge_leaf(builder, page, bound);
	for (uint32_t i = 0; rc >= 0 && i < page->count; i++) {
		struct afs_record child = afs_page_record(page, i);
		struct afs_bytes next = afs_page_record(page, MIN(i + 1, page->count - 1)).key;
		const struct afs_bytes *child_bound = i + 1 < page->count ? &next : bound;

		rc = has_change_before(builder, child_bound) ? 0 : end_pages_below(builder, page->level);
		if (rc > 0)
			rc = add(builder, page->level, &child);
		else if (rc == 0)
			rc = merge(builder, page, i, child_bound);
	}
	return rc;
}

/* Flushes upwards until a single pointer is all that is left. */
static int finish(struct builder *builder, struct afs_ref *ret_root)
{
	for (unsigned height = 0;; height++) {
		uint32_t pending = 0;

		for (unsigned above = height; above < G_N_ELEMENTS(builder->levels); above++)
			pending += builder->levels[above].count;
		if (!pending) {
			*ret_root = (struct afs_ref){ 0 };
			return 0;
		}
		if (height > 0 && pending == 1 && builder->levels[height].count) {
			afs_ref_take(
				&(struct afs_decoder){ .rest = first_record(&builder->levels[height]).value },
				ret_root);
			return 0;
		}

		int rc = flush(builder, height);

		if (rc < 0)
			return rc;
	}
}

static int build_tree(struct builder *builder, struct afs_ref *root)
{
	struct afs_view *view = builder->view;
	int rc = afs_state_has_root(view->state) ? merge(builder, NULL, 0, NULL)
						 : take_changes_before(builder, NULL);

	if (rc < 0 && view->call->damaged) /* the root itself */
		return set_changes_aside(builder, NULL);
	return rc < 0 ? rc : finish(builder, root);
}

int afs_checkpoint(struct afs_view *view, struct afs_pack *pack, struct afs_state *state)
{
	AFS_AUTO_CURSOR changes;
	g_autoptr(GByteArray) delta = g_byte_array_new();
	struct builder builder = { .view = view, .pack = pack, .changes = &changes, .delta = delta };

	afs_put_varint(delta, 0);
	afs_cursor_init_changes(&changes, view);
	builder.has_change = afs_cursor_next(&changes) > 0;
	for (unsigned height = 0; height < G_N_ELEMENTS(builder.levels); height++) {
		builder.levels[height].content = g_byte_array_new();
		afs_put_varint(builder.levels[height].content, height);
	}

	int rc = build_tree(&builder, &state->root);

	for (size_t i = 0; i < G_N_ELEMENTS(builder.levels); i++)
		g_byte_array_unref(builder.levels[i].content);
	if (rc < 0)
		return rc;
	if (builder.damage.code)
		afs_log("saving around a page that cannot be read: %s", builder.damage.msg);
	afs_state_set_delta(state, delta);
	return 0;
}
