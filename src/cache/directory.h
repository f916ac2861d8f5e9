/* The cache's own folder inside the directory that the user chose: whether to trust it, its lock, and
 * the room on its disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* The absolute path of the folder inside dir. The caller frees it. */
char *afs_cache_folder_path(const char *dir);

/* Creates what is missing and returns a descriptor. -EPERM: another user could change the folder or the
 * directory around it. */
int afs_cache_folder_open(const char *path, struct afs_error *err);

/* Takes the lock that every change to the folder needs, trying until g_get_monotonic_time() reaches
 * deadline_us. */
bool afs_cache_folder_lock(int folder_fd, int64_t deadline_us);
void afs_cache_folder_unlock(int folder_fd);

/* What the cache may still take of the disk; if negative, what it should give back. */
int64_t afs_cache_folder_spare_bytes(const char *path);
