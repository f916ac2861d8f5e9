/* One figure for a daemon's memory, and each user's share of it. */
#pragma once

#include "base/bytes.h"

#define AFS_MEMORY_DEFAULT (192 * AFS_MIB)
#define AFS_MEMORY_MIN (48 * AFS_MIB)

struct afs_budget {
	size_t frames;  /* decompressed data */
	size_t pages;   /* of the tree */
	size_t fetches; /* downloads, running or just finished */
	size_t uploads; /* packs being filled and sent */
	size_t changes; /* unsaved metadata: this much for the commit on its way, and for the next */
};

/* 0 gives the default. */
static inline struct afs_budget afs_budget_of(uint64_t total)
{
	size_t unit = (total ? MAX(total, AFS_MEMORY_MIN) : AFS_MEMORY_DEFAULT) / 48;

	return (struct afs_budget){ 3 * unit, 4 * unit, 11 * unit, 10 * unit, 10 * unit };
}
