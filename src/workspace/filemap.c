#include "workspace/filemap.h"

struct walk {
	struct afs_txn *txn;
	uint64_t ino;
	afs_segment_visit visit;
	void *arg;
};

static int visit_hole(const struct walk *walk, uint64_t start, uint64_t end)
{
	return start < end ? walk->visit(walk->arg, &(struct afs_segment){ .kind = AFS_SEGMENT_HOLE,
									   .start = start,
									   .end = end })
			   : 0;
}

static int visit_extent(const struct walk *walk, struct afs_extent *extent, uint64_t start, uint64_t end)
{
	afs_extent_clip(extent, start, end);

	int rc = visit_hole(walk, start, extent->start);

	return rc
		       ?: walk->visit(walk->arg,
				      &(struct afs_segment){ AFS_SEGMENT_STORED, extent->start, extent->end,
							     extent->skip, NULL, &extent->frame });
}

static int walk_extents(const struct walk *walk, uint64_t start, uint64_t end)
{
	AFS_AUTO_CURSOR cursor;
	struct afs_extent extent;

	afs_tree_extents(&cursor, &walk->txn->view, walk->ino, start);
	while (start < end) {
		int rc = afs_tree_next_extent(&cursor, &extent);

		if (rc < 0)
			return rc;
		if (rc == 0 || extent.start >= end)
			break;
		rc = visit_extent(walk, &extent, start, end);
		if (rc != 0)
			return rc;
		start = extent.end;
	}
	return visit_hole(walk, start, end);
}

/* What the delta holds is read without the pages under it, which may be far away or damaged. */
static int walk_committed(const struct walk *walk, uint64_t start, uint64_t end)
{
	for (struct afs_extent extent; start < end; start = extent.end) {
		int rc = afs_tree_recent_extent(&walk->txn->view, walk->ino, start, &extent);

		if (rc == 0)
			return walk_extents(walk, start, end);
		if (rc > 0)
			rc = visit_extent(walk, &extent, start, end);
		if (rc != 0)
			return rc;
	}
	return 0;
}

/* layers is newest first, and ends with NULL. */
static int walk_layers(const struct walk *walk, struct afs_generation *const *layers, uint64_t start,
		       uint64_t end)
{
	if (!*layers)
		return walk_committed(walk, start, end);
	while (start < end) {
		const struct afs_range *found = afs_ranges_find((*layers)->changes.ranges, walk->ino, start);

		if (!found || found->start >= end)
			return walk_layers(walk, layers + 1, start, end);

		struct afs_range range = afs_range_clip(found, start, end);
		int rc = start < range.start ? walk_layers(walk, layers + 1, start, range.start) : 0;

		if (rc == 0 && range.position == AFS_HOLE)
			rc = visit_hole(walk, range.start, range.end);
		else if (rc == 0)
			rc = walk->visit(walk->arg,
					 &(struct afs_segment){ AFS_SEGMENT_STAGED, range.start, range.end,
								range.position, *layers, NULL });
		if (rc != 0)
			return rc;
		start = range.end;
	}
	return 0;
}

int afs_filemap_walk(struct afs_txn *txn, uint64_t ino, uint64_t start, uint64_t end, afs_segment_visit visit,
		     void *arg)
{
	struct afs_generation *layers[] = { txn->ws->active, txn->ws->sealed, NULL };

	return start < end ? walk_layers(&(struct walk){ txn, ino, visit, arg }, layers, start, end) : 0;
}

static int add_up_data(void *arg, const struct afs_segment *segment)
{
	if (segment->kind != AFS_SEGMENT_HOLE)
		*(uint64_t *)arg += segment->end - segment->start;
	return 0;
}

int afs_filemap_count(struct afs_txn *txn, const struct afs_inode *inode, uint64_t start, uint64_t end,
		      uint64_t *ret)
{
	end = MIN(end, inode->size);
	*ret = 0;
	if (start >= end)
		return 0;
	if (inode->data_bytes == inode->size)
		*ret = end - start;
	else if (end - start == inode->size)
		*ret = inode->data_bytes;
	else
		return afs_filemap_walk(txn, inode->ino, start, end, add_up_data, ret);
	return 0;
}

struct search {
	bool hole;
	uint64_t found;
};

static int match(void *arg, const struct afs_segment *segment)
{
	struct search *search = arg;

	if ((segment->kind == AFS_SEGMENT_HOLE) != search->hole)
		return 0;
	search->found = segment->start;
	return 1;
}

int afs_filemap_find(struct afs_txn *txn, const struct afs_inode *inode, uint64_t start, bool hole,
		     uint64_t *ret)
{
	struct search search = { hole, inode->size };
	int rc = 0;

	if (inode->data_bytes < inode->size)
		rc = afs_filemap_walk(txn, inode->ino, start, inode->size, match, &search);
	else if (!hole)
		search.found = MIN(start, inode->size);
	*ret = search.found;
	return MIN(rc, 0);
}

int afs_filemap_punch(struct afs_txn *txn, struct afs_inode *inode, uint64_t start, uint64_t end)
{
	uint64_t lost = 0;
	int rc = afs_filemap_count(txn, inode, start, end, &lost);

	if (rc < 0 || !lost)
		return rc;
	if (lost > inode->data_bytes)
		return afs_view_malformed(&txn->view, inode->ino);
	afs_change_hole(txn->change, inode->ino, start, MIN(end, inode->size));
	inode->data_bytes -= lost;
	txn->usage.bytes -= lost;
	return 0;
}
