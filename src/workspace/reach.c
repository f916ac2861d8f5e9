#include "workspace/reach.h"

#include "base/parallel.h"

#define SUBTREES_AT_ONCE 4

struct afs_reach {
	struct afs_reader *reader;
	struct afs_reach_visitor visitor;
	atomic_bool failed;
	GMutex lock;
	GHashTable *seen; /* lock: encoded references to pages */
};

struct branch {
	struct afs_reach *reach;
	const struct afs_state *state;
	struct afs_page *page; /* NULL above the root */
	unsigned width;
};

struct afs_reach *afs_reach_new(struct afs_reader *reader, const struct afs_reach_visitor *visitor)
{
	struct afs_reach *reach = g_new0(struct afs_reach, 1);

	reach->reader = reader;
	reach->visitor = *visitor;
	reach->seen = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
	return reach;
}

void afs_reach_free(struct afs_reach *reach)
{
	if (!reach)
		return;
	g_hash_table_unref(reach->seen);
	g_free(reach);
}

static bool is_new(struct afs_reach *reach, const struct afs_ref *ref)
{
	uint8_t encoded[AFS_REF_ENCODED_MAX];
	GBytes *key = g_bytes_new(encoded, (size_t)(afs_ref_store(encoded, ref) - encoded));
	AFS_LOCKED(&reach->lock);

	return g_hash_table_add(reach->seen, key);
}

static int fault(const struct afs_reach *reach, struct afs_error *err)
{
	return reach->visitor.fault ? reach->visitor.fault(reach->visitor.arg, err) : afs_error_result(err);
}

static int visit_leaf(const struct afs_reach *reach, const struct afs_page *leaf, struct afs_error *err)
{
	int rc = 0;

	for (uint32_t i = 0; rc == 0 && i < leaf->count; i++) {
		struct afs_record record = afs_page_record(leaf, i);
		struct afs_extent extent;

		if (record.deleted || afs_key_kind(record.key) != AFS_KEY_EXTENT)
			continue;
		if (afs_extent_decode(record.key, record.value, &extent)) {
			rc = reach->visitor.frame(reach->visitor.arg, &extent.frame, err);
		} else {
			afs_error_set(err, EIO, 0, "the session's tree has a malformed extent");
			rc = fault(reach, err);
		}
	}
	return rc;
}

static int visit_child(void *arg, size_t index, struct afs_error *err)
{
	const struct branch *parent = arg;
	struct afs_reach *reach = parent->reach;
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = { .reader = reach->reader, .state = parent->state, .call = &call };
	AFS_AUTO(afs_page) *page = NULL;
	struct afs_ref ref = parent->state->root;

	if (parent->page)
		afs_page_child(parent->page, (uint32_t)index, &ref);
	if (!is_new(reach, &ref))
		return 0;

	int verdict = reach->visitor.page(reach->visitor.arg, &ref, err);

	if (verdict != 0)
		return verdict < 0 ? afs_error_result(err) : 0;
	if (afs_view_page(&view, parent->page, (uint32_t)index, &page) < 0) {
		*err = call.err;
		return view.store_failed ? afs_error_result(err) : fault(reach, err);
	}
	if (page->level == 0)
		return visit_leaf(reach, page, err);
	/* Only the root fans out, which bounds the threads. */
	return afs_parallel(page->count, parent->width, visit_child,
			    &(struct branch){ reach, parent->state, page, 1 }, err);
}

int afs_reach_walk(struct afs_reach *reach, const struct afs_state *state, struct afs_error *err)
{
	if (reach->failed)
		return afs_fail(err, EIO, "an earlier part of the walk failed");
	if ((state->delta && visit_leaf(reach, state->delta, err) < 0) ||
	    (afs_state_has_root(state) &&
	     visit_child(&(struct branch){ reach, state, NULL, SUBTREES_AT_ONCE }, 0, err) < 0)) {
		reach->failed = true;
		return afs_error_result(err);
	}
	return 0;
}
