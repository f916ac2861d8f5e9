#include "workspace/cursor.h"

void afs_cursor_init(struct afs_cursor *cursor, struct afs_view *view, struct afs_bytes from,
		     size_t prefix_size)
{
	const struct afs_state *state = view->state;

	cursor->view = view;
	cursor->changes_only = cursor->started = cursor->on_record = false;
	cursor->in_pages = afs_state_has_root(state) && afs_key_ino(from) < state->usage.next_ino;
	cursor->from.size = from.size;
	memcpy(cursor->from.data, from.data, from.size);
	cursor->prefix_size = prefix_size;
	for (size_t i = 0; i < AFS_VIEW_TABLES_MAX; i++)
		cursor->nodes[i] = view->tables[i] ? afs_table_seek(view->tables[i], from) : NULL;
	cursor->delta_index = state->delta ? afs_page_seek(state->delta, from) : 0;
	cursor->depth = 0;
}

void afs_cursor_init_kind(struct afs_cursor *cursor, struct afs_view *view, uint64_t ino,
			  enum afs_key_kind kind)
{
	struct afs_key key;

	afs_cursor_init(cursor, view, afs_key(&key, ino, kind), AFS_KEY_PREFIX_SIZE);
}

void afs_cursor_init_changes(struct afs_cursor *cursor, struct afs_view *view)
{
	struct afs_key key;

	afs_cursor_init(cursor, view, afs_key(&key, 0, 0), 0);
	cursor->changes_only = true;
	cursor->in_pages = false;
}

void afs_cursor_release(struct afs_cursor *cursor)
{
	while (cursor->depth > 0)
		afs_page_unref(cursor->path[--cursor->depth].page);
}

static bool has_prefix(const struct afs_cursor *cursor, struct afs_bytes key)
{
	return key.size >= cursor->prefix_size &&
	       memcmp(key.data, cursor->from.data, cursor->prefix_size) == 0;
}

/* Checks the page at the end of the path against the nearest key that follows it. */
static int check_bound(const struct afs_cursor *cursor)
{
	for (unsigned depth = cursor->depth - 1; depth-- > 0;) {
		const struct afs_page *ancestor = cursor->path[depth].page;
		uint32_t next = cursor->path[depth].index + 1;

		if (next < ancestor->count)
			return afs_view_check_bound(cursor->view, cursor->path[cursor->depth - 1].page,
						    afs_page_record(ancestor, next).key);
	}
	return 0;
}

static int push_page(struct afs_cursor *cursor, struct afs_page *parent, uint32_t index)
{
	struct afs_bytes from = afs_bytes_at(cursor->from.data, cursor->from.size);
	struct afs_page *page = NULL;
	int rc = afs_view_page(cursor->view, parent, index, &page);

	if (rc < 0)
		return rc;
	cursor->path[cursor->depth].page = page;
	cursor->path[cursor->depth++].index =
		page->level ? afs_page_route(page, from) : afs_page_seek(page, from);
	rc = check_bound(cursor);
	if (rc < 0)
		afs_page_unref(cursor->path[--cursor->depth].page);
	return rc;
}

/* Moves on until the path ends at a record of a leaf, or is empty. Loads no page that lies past the prefix.
 */
static int settle_path(struct afs_cursor *cursor)
{
	struct afs_bytes from = afs_bytes_at(cursor->from.data, cursor->from.size);

	while (cursor->depth > 0) {
		struct afs_page *page = cursor->path[cursor->depth - 1].page;
		uint32_t index = cursor->path[cursor->depth - 1].index;

		if (index == page->count) {
			afs_page_unref(page);
			if (--cursor->depth > 0)
				cursor->path[cursor->depth - 1].index++;
			continue;
		}
		if (page->level == 0)
			break;

		struct afs_bytes first = afs_page_record(page, index).key;

		if (!has_prefix(cursor, first) && afs_key_compare(first, from) > 0) {
			afs_cursor_release(cursor);
			break;
		}

		int rc = push_page(cursor, page, index);

		if (rc < 0)
			return rc;
	}
	return 0;
}

enum {
	DELTA_LAYER = AFS_VIEW_TABLES_MAX,
	PAGES_LAYER,
	LAYERS
};

static bool peek(const struct afs_cursor *cursor, int layer, struct afs_record *ret)
{
	const struct afs_page *delta = cursor->view->state->delta;

	if (layer < DELTA_LAYER && cursor->nodes[layer])
		*ret = *(const struct afs_record *)g_tree_node_key(cursor->nodes[layer]);
	else if (layer == DELTA_LAYER && delta && cursor->delta_index < delta->count)
		*ret = afs_page_record(delta, cursor->delta_index);
	else if (layer == PAGES_LAYER && cursor->depth > 0)
		*ret = afs_page_record(cursor->path[cursor->depth - 1].page,
				       cursor->path[cursor->depth - 1].index);
	else
		return false;
	return true;
}

/* Steps every layer past the current record. */
static void skip_record(struct afs_cursor *cursor)
{
	struct afs_record record;

	for (int layer = 0; layer < LAYERS; layer++) {
		if (!peek(cursor, layer, &record) || afs_key_compare(record.key, cursor->record.key) != 0)
			continue;
		if (layer < DELTA_LAYER)
			cursor->nodes[layer] = g_tree_node_next(cursor->nodes[layer]);
		else if (layer == DELTA_LAYER)
			cursor->delta_index++;
		else
			cursor->path[cursor->depth - 1].index++;
	}
}

/* The smallest key, from the newest layer that has it. */
static bool choose_record(struct afs_cursor *cursor)
{
	struct afs_record record;
	bool found = false;

	for (int layer = 0; layer < LAYERS; layer++) {
		if (peek(cursor, layer, &record) &&
		    (!found || afs_key_compare(record.key, cursor->record.key) < 0)) {
			cursor->record = record;
			found = true;
		}
	}
	return found && has_prefix(cursor, cursor->record.key);
}

/* A walk that will end within the view's last leaf needs no path from the root. */
static int start_path(struct afs_cursor *cursor)
{
	struct afs_bytes from = afs_bytes_at(cursor->from.data, cursor->from.size);
	struct afs_page *leaf = afs_view_leaf_around(cursor->view, from);

	if (!leaf || has_prefix(cursor, afs_page_record(leaf, leaf->count - 1).key))
		return push_page(cursor, NULL, 0);
	cursor->path[0].page = afs_page_ref(leaf);
	cursor->path[cursor->depth++].index = afs_page_seek(leaf, from);
	return 0;
}

int afs_cursor_next(struct afs_cursor *cursor)
{
	int rc = cursor->in_pages && !cursor->started ? start_path(cursor) : 0;

	cursor->started = true;
	while (rc == 0) {
		if (cursor->on_record)
			skip_record(cursor);
		rc = settle_path(cursor);
		cursor->on_record = rc == 0 && choose_record(cursor);
		if (!cursor->on_record)
			break;
		rc = cursor->changes_only || !cursor->record.deleted;
	}
	return rc;
}

void afs_cursor_skip_page(struct afs_cursor *cursor, uint64_t *ret_first_ino, uint64_t *ret_last_ino)
{
	*ret_first_ino = 0;
	*ret_last_ino = UINT64_MAX;
	for (unsigned depth = 0; depth < cursor->depth; depth++) {
		const struct afs_page *page = cursor->path[depth].page;
		uint32_t index = cursor->path[depth].index;

		*ret_first_ino = afs_key_ino(afs_page_record(page, index).key);
		if (index + 1 < page->count)
			*ret_last_ino = afs_key_ino(afs_page_record(page, index + 1).key);
	}
	if (cursor->depth > 0)
		cursor->path[cursor->depth - 1].index++;
}
