#include "workspace/ranges.h"

static int compare_ranges(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const struct afs_range *a = left, *b = right;

	if (a->ino != b->ino)
		return a->ino < b->ino ? -1 : 1;
	return (a->end > b->end) - (a->end < b->end);
}

GTree *afs_ranges_new(void)
{
	return g_tree_new_full(compare_ranges, NULL, g_free, NULL);
}

const struct afs_range *afs_ranges_find(GTree *ranges, uint64_t ino, uint64_t offset)
{
	GTreeNode *node = g_tree_upper_bound(ranges, &(struct afs_range){ .ino = ino, .end = offset });
	const struct afs_range *range = node ? g_tree_node_key(node) : NULL;

	return range && range->ino == ino ? range : NULL;
}

struct afs_range afs_range_clip(const struct afs_range *range, uint64_t start, uint64_t end)
{
	struct afs_range part = { range->ino, MAX(range->start, start), MIN(range->end, end),
				  range->position };

	if (part.position != AFS_HOLE)
		part.position += part.start - range->start;
	return part;
}

static void insert(GTree *ranges, struct afs_range range)
{
	g_tree_insert(ranges, g_memdup2(&range, sizeof(range)), NULL);
}

void afs_ranges_set(GTree *ranges, const struct afs_range *range)
{
	const struct afs_range *next;

	while ((next = afs_ranges_find(ranges, range->ino, range->start)) && next->start < range->end) {
		struct afs_range old = *next;

		g_tree_remove(ranges, &old);
		if (old.start < range->start)
			insert(ranges, afs_range_clip(&old, old.start, range->start));
		if (old.end > range->end)
			insert(ranges, afs_range_clip(&old, range->end, old.end));
	}
	insert(ranges, *range);
}
