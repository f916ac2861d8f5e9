#include "workspace/compare.h"

#include "base/parallel.h"

#define FETCHERS 16
#define LEAF_BATCH 32 /* loaded at once, on each side */

/* A subtree. The root has no parent. */
struct node {
	struct afs_page *parent;
	uint32_t index;
	struct afs_page *page; /* once loaded */
};

struct side {
	struct afs_view *view;
	GArray *nodes; /* in key order, all of one level: the subtrees that the other side lacks */
	unsigned level;
	guint next_node;
	uint32_t next_record;
};

struct comparison {
	struct side sides[2];
	afs_difference_visit visit;
	void *arg;
};

static void node_clear(void *arg)
{
	struct node *node = arg;

	afs_page_unref(node->parent);
	afs_page_unref(node->page);
}

static GArray *nodes_new(void)
{
	GArray *nodes = g_array_new(FALSE, FALSE, sizeof(struct node));

	g_array_set_clear_func(nodes, node_clear);
	return nodes;
}

static struct node *node_at(const struct side *side, guint index)
{
	return &g_array_index(side->nodes, struct node, index);
}

/* A view is for one thread, so each task makes its own. */
static struct afs_view view_like(const struct afs_view *view, struct afs_call *call)
{
	return (struct afs_view){ .reader = view->reader, .state = view->state, .call = call };
}

struct load {
	const struct afs_view *view;
	struct node *node;
};

static int run_load(void *loads, size_t index, struct afs_error *err)
{
	const struct load *load = &g_array_index((GArray *)loads, struct load, index);
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = view_like(load->view, &call);
	int rc = afs_view_page(&view, load->node->parent, load->node->index, &load->node->page);

	*err = call.err;
	return rc;
}

/* Loads up to count of each side's next nodes, if it is at that level. */
static int load_nodes(struct comparison *comparison, unsigned level, guint count)
{
	g_autoptr(GArray) loads = g_array_new(FALSE, FALSE, sizeof(struct load));

	for (const struct side *side = comparison->sides; side < comparison->sides + 2; side++)
		for (guint i = side->next_node;
		     side->level == level && i < side->nodes->len && i - side->next_node < count; i++)
			if (!node_at(side, i)->page)
				g_array_append_vals(loads, &(struct load){ side->view, node_at(side, i) }, 1);
	return afs_parallel(loads->len, FETCHERS, run_load, loads, &comparison->sides[0].view->call->err);
}

static void expand(struct side *side)
{
	g_autoptr(GArray) parents = side->nodes;

	side->nodes = nodes_new();
	side->level--;
	for (guint i = 0; i < parents->len; i++) {
		struct afs_page *page = g_array_index(parents, struct node, i).page;

		for (uint32_t child = 0; child < page->count; child++)
			g_array_append_vals(side->nodes, &(struct node){ afs_page_ref(page), child, NULL },
					    1);
	}
}

static struct afs_record pointer_of(const struct node *node)
{
	return node->parent ? afs_page_record(node->parent, node->index)
			    : (struct afs_record){ afs_page_record(node->page, 0).key, { 0 }, false };
}

static void keep(GArray *kept, struct node *node)
{
	g_array_append_vals(kept, node, 1);
	*node = (struct node){ 0 };
}

/* Equal references mean equal subtrees. */
static void drop_shared(struct side *a, struct side *b)
{
	GArray *kept_a = nodes_new(), *kept_b = nodes_new();
	guint i = 0, j = 0;

	while (i < a->nodes->len || j < b->nodes->len) {
		int order = i == a->nodes->len   ? 1
			    : j == b->nodes->len ? -1
						 : afs_key_compare(pointer_of(node_at(a, i)).key,
								   pointer_of(node_at(b, j)).key);
		bool shared = order == 0 && node_at(a, i)->parent &&
			      afs_bytes_compare(pointer_of(node_at(a, i)).value,
						pointer_of(node_at(b, j)).value) == 0;

		if (order <= 0 && !shared)
			keep(kept_a, node_at(a, i));
		if (order >= 0 && !shared)
			keep(kept_b, node_at(b, j));
		i += order <= 0;
		j += order >= 0;
	}
	g_array_unref(a->nodes);
	g_array_unref(b->nodes);
	a->nodes = kept_a;
	b->nodes = kept_b;
}

/* Leaves each side with the leaves that are its alone. */
static int descend(struct comparison *comparison)
{
	struct side *a = &comparison->sides[0], *b = &comparison->sides[1];
	int rc = load_nodes(comparison, 0, 1);

	for (struct side *side = a; rc == 0 && side <= b; side++)
		side->level = side->nodes->len ? node_at(side, 0)->page->level : 0;
	for (unsigned level = MAX(a->level, b->level); rc == 0 && level > 0; level--) {
		rc = load_nodes(comparison, level, G_MAXUINT);
		for (struct side *side = a; rc == 0 && side <= b; side++)
			if (side->level == level)
				expand(side);
		if (rc == 0 && a->level == b->level)
			drop_shared(a, b);
	}
	return rc;
}

/* 1 with the side's next record, or 0 at its end. */
static int peek(struct comparison *comparison, struct side *side, struct afs_record *ret)
{
	for (; side->next_node < side->nodes->len; side->next_node++, side->next_record = 0) {
		struct node *node = node_at(side, side->next_node);
		int rc = node->page ? 0 : load_nodes(comparison, 0, LEAF_BATCH);

		if (rc < 0)
			return rc;
		g_assert(node->page);
		if (side->next_record < node->page->count) {
			*ret = afs_page_record(node->page, side->next_record);
			return 1;
		}
		g_clear_pointer(&node->page, afs_page_unref);
	}
	return 0;
}

static bool in_delta(const struct side *side, struct afs_bytes key)
{
	const struct afs_page *delta = side->view->state->delta;

	return delta && afs_page_find(delta, key, &(struct afs_record){ 0 });
}

static int report(const struct comparison *comparison, struct afs_bytes key, const struct afs_bytes *before,
		  const struct afs_bytes *after)
{
	bool same = before && after ? afs_bytes_compare(*before, *after) == 0 : before == after;

	return same ? 0 : comparison->visit(comparison->arg, key, before, after);
}

static int compare_leaves(struct comparison *comparison)
{
	struct side *a = &comparison->sides[0], *b = &comparison->sides[1];

	for (;;) {
		struct afs_record left = { 0 }, right = { 0 };
		int has_left = peek(comparison, a, &left),
		    has_right = has_left < 0 ? has_left : peek(comparison, b, &right);

		if (has_right < 0 || (!has_left && !has_right))
			return has_right;

		int order =
			has_left && has_right ? afs_key_compare(left.key, right.key) : has_right - has_left;
		struct afs_bytes key = order <= 0 ? left.key : right.key;
		int rc = in_delta(a, key) || in_delta(b, key)
				 ? 0
				 : report(comparison, key, order <= 0 ? &left.value : NULL,
					  order >= 0 ? &right.value : NULL);

		if (rc < 0)
			return rc;
		a->next_record += order <= 0;
		b->next_record += order >= 0;
	}
}

struct lookups {
	const struct comparison *comparison;
	GArray *keys;
};

/* Only brings the pages in, so that the lookups need not wait for them one by one. */
static int warm_key(void *arg, size_t index, struct afs_error *err G_GNUC_UNUSED)
{
	const struct lookups *lookups = arg;
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = view_like(lookups->comparison->sides[index % 2].view, &call);
	struct afs_bytes value;

	afs_view_get(&view, g_array_index(lookups->keys, struct afs_bytes, index / 2), &value);
	return 0;
}

static int compare_deltas(struct comparison *comparison)
{
	struct side *a = &comparison->sides[0], *b = &comparison->sides[1];
	g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(struct afs_bytes));
	AFS_AUTO_VIEW after = view_like(b->view, a->view->call);

	for (const struct side *side = a; side <= b; side++) {
		const struct afs_page *delta = side->view->state->delta;

		for (uint32_t i = 0; delta && i < delta->count; i++) {
			struct afs_bytes key = afs_page_record(delta, i).key;

			if (side == a || !in_delta(a, key))
				g_array_append_val(keys, key);
		}
	}

	int rc = afs_parallel((size_t)keys->len * 2, FETCHERS, warm_key,
			      &(struct lookups){ comparison, keys }, &a->view->call->err);

	for (guint i = 0; rc == 0 && i < keys->len; i++) {
		AFS_AUTO_VIEW before = view_like(a->view, a->view->call);
		struct afs_bytes key = g_array_index(keys, struct afs_bytes, i), old, new;
		int had = afs_view_get(&before, key, &old),
		    has = had < 0 ? had : afs_view_get(&after, key, &new);

		rc = has < 0 ? has : report(comparison, key, had ? &old : NULL, has ? &new : NULL);
	}
	return rc;
}

static bool share_their_pages(const struct afs_state *a, const struct afs_state *b)
{
	return afs_state_has_root(a) && afs_state_has_root(b) && afs_id_equal(a->root.id, b->root.id) &&
	       a->root.offset == b->root.offset;
}

int afs_compare(struct afs_view *before, struct afs_view *after, afs_difference_visit visit, void *arg)
{
	struct comparison comparison = { { { .view = before, .nodes = nodes_new() },
					   { .view = after, .nodes = nodes_new() } },
					 visit,
					 arg };

	for (struct side *side = comparison.sides; side < comparison.sides + 2; side++)
		if (afs_state_has_root(side->view->state) && !share_their_pages(before->state, after->state))
			g_array_append_vals(side->nodes, &(struct node){ 0 }, 1);

	int rc = descend(&comparison);

	if (rc == 0)
		rc = compare_leaves(&comparison);
	if (rc == 0)
		rc = compare_deltas(&comparison);
	g_array_unref(comparison.sides[0].nodes);
	g_array_unref(comparison.sides[1].nodes);
	return rc;
}
