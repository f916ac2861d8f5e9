/* The parts of patches that callers are paging through, so that a patch is not made again for each page.
 * Threads: calls may overlap. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/json.h"

/* As much of one patch, from start on, as is worth holding. Everything is owned. */
struct afs_patch_window {
	json_t *key;     /* whatever decides the patch's bytes */
	json_t *summary; /* what each of its pages says besides */
	GByteArray *bytes;
	uint64_t start;
	uint64_t total; /* the patch's size */
};

/* Takes over key and summary. */
struct afs_patch_window *afs_patch_window_new(json_t *key, json_t *summary, uint64_t start);
/* Give it the whole patch, in order. */
void afs_patch_window_add(struct afs_patch_window *window, struct afs_bytes bytes);
void afs_patch_window_free(struct afs_patch_window *window);
AFS_DEFINE_AUTO(afs_patch_window, afs_patch_window_free)

/* Zero is empty. */
struct afs_patch_windows {
	GMutex lock;
	GQueue kept; /* lock; the latest first */
};

/* Takes over window. The oldest makes way. */
void afs_patch_windows_keep(struct afs_patch_windows *windows, struct afs_patch_window *window);
/* Hands over one that holds all of that page, or NULL. */
struct afs_patch_window *afs_patch_windows_take(struct afs_patch_windows *windows, const json_t *key,
						uint64_t offset, uint64_t size);
void afs_patch_windows_clear(struct afs_patch_windows *windows);
