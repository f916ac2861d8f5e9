/* The parts of files that were written or emptied since a commit. Not thread-safe while it changes. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define AFS_HOLE UINT64_MAX
#define AFS_RANGE_MEMORY 96

struct afs_range {
	uint64_t ino, start, end;
	uint64_t position; /* of the bytes in the journal, or AFS_HOLE */
};

/* Each key of the tree is a struct afs_range; they never overlap. */
GTree *afs_ranges_new(void);
/* Copies range over whatever it overlaps. */
void afs_ranges_set(GTree *ranges, const struct afs_range *range);
/* The first range of ino that ends after offset, or NULL. */
const struct afs_range *afs_ranges_find(GTree *ranges, uint64_t ino, uint64_t offset);

/* The part of range within [start, end), which must overlap it. */
struct afs_range afs_range_clip(const struct afs_range *range, uint64_t start, uint64_t end);
