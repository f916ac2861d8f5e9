#include "workspace/view.h"

#include <inttypes.h>

void afs_view_release(struct afs_view *view)
{
	g_clear_pointer(&view->missed_parent, afs_page_unref);
	g_clear_pointer(&view->leaf, afs_page_unref);
	g_clear_pointer(&view->fetched, afs_lru_free);
}

void afs_view_report_malformed(struct afs_view *view, uint64_t ino)
{
	afs_error_set(&view->call->err, EIO, 0, "the session's tree is malformed at inode %" PRIu64, ino);
}

int afs_view_fetch_missed(struct afs_view *view)
{
	AFS_AUTO(afs_page) *parent = g_steal_pointer(&view->missed_parent);
	AFS_AUTO(afs_page) *page = NULL;
	int rc = afs_reader_fetch_page(view->reader, view->call, &view->missed_ref, parent, &page);

	view->missed = false;
	if (rc < 0)
		return rc;
	if (!view->fetched)
		view->fetched = afs_page_lru_new(SIZE_MAX);
	afs_lru_put(view->fetched, &view->missed_ref, page, afs_page_memory(page));
	return 0;
}

static int load(struct afs_view *view, const struct afs_ref *ref, struct afs_page *parent,
		struct afs_page **ret)
{
	struct afs_page *page = afs_reader_find_page(view->reader, ref);

	if (!page && view->fetched)
		page = afs_lru_get(view->fetched, ref);
	if (page) {
		*ret = page;
		return 0;
	}
	if (!view->locked) {
		int rc = afs_reader_fetch_page(view->reader, view->call, ref, parent, ret);

		view->store_failed |= rc < 0 && !view->call->damaged;
		return rc;
	}
	afs_page_unref(view->missed_parent);
	view->missed = true;
	view->missed_ref = *ref;
	view->missed_parent = afs_page_ref(parent);
	return -EWOULDBLOCK;
}

/* Without this, a forged tree could hold a cycle or run backwards. */
static bool fits_under(const struct afs_page *page, const struct afs_page *parent, uint32_t index)
{
	if (page->level + 1 != parent->level ||
	    afs_key_compare(afs_page_record(page, 0).key, afs_page_record(parent, index).key) != 0)
		return false;
	return index + 1 == parent->count || afs_key_compare(afs_page_record(page, page->count - 1).key,
							     afs_page_record(parent, index + 1).key) < 0;
}

static int fail_out_of_place(struct afs_view *view)
{
	return afs_fail(&view->call->err, EIO, "the session's tree has a page out of place");
}

int afs_view_check_bound(struct afs_view *view, const struct afs_page *page, struct afs_bytes bound)
{
	struct afs_bytes last = afs_page_record(page, page->count - 1).key;

	return afs_key_compare(last, bound) < 0 ? 0 : fail_out_of_place(view);
}

int afs_view_page(struct afs_view *view, struct afs_page *parent, uint32_t index, struct afs_page **ret)
{
	AFS_AUTO(afs_page) *page = NULL;
	struct afs_ref child;

	if (parent)
		afs_page_child(parent, index, &child);

	int rc = load(view, parent ? &child : &view->state->root, parent, &page);

	if (rc < 0)
		return rc;
	if (!page->count || (parent && !fits_under(page, parent, index)))
		return fail_out_of_place(view);
	*ret = g_steal_pointer(&page);
	return 0;
}

struct afs_page *afs_view_leaf_around(const struct afs_view *view, struct afs_bytes key)
{
	struct afs_page *leaf = view->leaf;
	bool around = leaf && afs_key_compare(afs_page_record(leaf, 0).key, key) <= 0 &&
		      afs_key_compare(key, afs_page_record(leaf, leaf->count - 1).key) <= 0;

	return around ? leaf : NULL;
}

static int descend(struct afs_view *view, struct afs_bytes key)
{
	if (afs_view_leaf_around(view, key))
		return 0;
	g_clear_pointer(&view->leaf, afs_page_unref);

	int rc = afs_view_page(view, NULL, 0, &view->leaf);

	while (rc == 0 && view->leaf->level > 0) {
		AFS_AUTO(afs_page) *parent = g_steal_pointer(&view->leaf);

		rc = afs_view_page(view, parent, afs_page_route(parent, key), &view->leaf);
	}
	return rc;
}

static int find(struct afs_view *view, struct afs_bytes key, struct afs_record *ret)
{
	const struct afs_state *state = view->state;

	for (size_t i = 0; i < AFS_VIEW_TABLES_MAX; i++) {
		const struct afs_record *record =
			view->tables[i] ? afs_table_find(view->tables[i], key) : NULL;

		if (record) {
			*ret = *record;
			return 1;
		}
	}
	if (afs_key_ino(key) >= state->usage.next_ino)
		return 0;
	if (state->delta && afs_page_find(state->delta, key, ret))
		return 1;
	if (!afs_state_has_root(state))
		return 0;

	int rc = descend(view, key);

	return rc < 0 ? rc : afs_page_find(view->leaf, key, ret);
}

int afs_view_get(struct afs_view *view, struct afs_bytes key, struct afs_bytes *ret)
{
	struct afs_record record = { 0 };
	int rc = find(view, key, &record);

	if (rc <= 0 || record.deleted)
		return MIN(rc, 0);
	*ret = record.value;
	return 1;
}
