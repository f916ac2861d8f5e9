/* The sparse files that hold objects' ranges, each named by its id. */
#pragma once

#include <dirent.h>
#include <stdint.h>
#include <sys/stat.h>

#include "cache/id.h"

/* A descriptor to read from, or -1 unless the file has data throughout the range. Needs no lock. */
int afs_cache_block_open(const char *folder, const struct afs_cache_id *id, uint64_t offset, size_t size);
/* A descriptor to write to, with a large range's disk space already taken, or -1. */
int afs_cache_block_create(int folder_fd, const struct afs_cache_id *id, uint64_t offset, size_t size);
/* Needs no lock: an index that counts a missing file errs on the safe side. */
void afs_cache_block_remove(const char *folder, const struct afs_cache_id *id);
void afs_cache_block_remove_all(const char *folder);
/* The next block file in a listing of the folder, passing over everything that is not ours. */
bool afs_cache_block_next(DIR *listing, struct afs_cache_id *ret_id, struct stat *ret_stat);
