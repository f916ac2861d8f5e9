/* Parts of plain objects in the block cache. The objects carry no hashes, so one is kept for each block and
 * checked on every hit. name stands for one version of one object. */
#pragma once

#include "cache/cache.h"

#define AFS_COPY_BLOCK AFS_MIB

/* [start, end) begins at a block, and ends at one or with the object. NULL unless all of it is there. */
GBytes *afs_copy_load(struct afs_cache *cache, const char *name, uint64_t start, uint64_t end);
void afs_copy_keep(struct afs_cache *cache, const char *name, uint64_t start, GBytes *bytes);
