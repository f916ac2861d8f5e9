/* Whole reads and writes on files. Each returns 0 or a negative errno, and leaves that in errno too. */
#pragma once

#include <sys/uio.h>

#include <stdbool.h>

#include "base/bytes.h"

/* -ENODATA: the file ends first. */
int afs_pread_all(int fd, void *buffer, size_t size, uint64_t offset);
int afs_pwrite_all(int fd, struct afs_bytes bytes, uint64_t offset);
/* The same, but whole pages go straight to the disk if its filesystem allows. It sets fd's status flags. */
int afs_pwrite_direct(int fd, struct afs_bytes bytes, uint64_t offset);
/* Uses up parts. */
int afs_pwritev_all(int fd, struct iovec *parts, int count, uint64_t offset);

/* Removes path and all below it, following no link and entering no other filesystem. It may be missing. */
int afs_remove_tree(const char *path);

/* False once the open file has been renamed, replaced or deleted. */
bool afs_path_names_fd(const char *path, int fd);
