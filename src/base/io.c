#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECT_ALIGNMENT 4096
#define DIRECT_STEP_BYTES AFS_MIB

int afs_pread_all(int fd, void *buffer, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = TEMP_FAILURE_RETRY(
			pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

		if (n == 0)
			errno = ENODATA;
		if (n <= 0)
			return -errno;
		done += (size_t)n;
	}
	return 0;
}

int afs_pwritev_all(int fd, struct iovec *parts, int count, uint64_t offset)
{
	while (count > 0) {
		ssize_t n = TEMP_FAILURE_RETRY(pwritev(fd, parts, count, (off_t)offset));

		if (n < 0)
			return -errno;
		offset += (size_t)n;
		for (; count > 0 && (size_t)n >= parts->iov_len; parts++, count--)
			n -= (ssize_t)parts->iov_len;
		if (count > 0) {
			parts->iov_base = (char *)parts->iov_base + n;
			parts->iov_len -= (size_t)n;
		}
	}
	return 0;
}

int afs_pwrite_all(int fd, struct afs_bytes bytes, uint64_t offset)
{
	struct iovec whole = { (void *)bytes.data, bytes.size };

	return afs_pwritev_all(fd, &whole, 1, offset);
}

int afs_pwrite_direct(int fd, struct afs_bytes bytes, uint64_t offset)
{
	size_t done = MIN(-offset % DIRECT_ALIGNMENT, bytes.size);
	size_t end = bytes.size - (bytes.size - done) % DIRECT_ALIGNMENT;
	/* Not aligned_alloc(), which before glibc 2.38 cannot reuse what it freed, and doubles the heap. */
	g_autofree uint8_t *buffer = g_malloc(DIRECT_STEP_BYTES + DIRECT_ALIGNMENT);
	uint8_t *aligned = buffer + -(uintptr_t)buffer % DIRECT_ALIGNMENT;
	int rc = afs_pwrite_all(fd, afs_bytes_at(bytes.data, done), offset);

	if (rc < 0)
		return rc;
	for (bool direct = fcntl(fd, F_SETFL, O_DIRECT) == 0; direct && done < end;) {
		size_t size = MIN(end - done, DIRECT_STEP_BYTES);

		direct = afs_pwrite_all(fd, afs_bytes_at(memcpy(aligned, bytes.data + done, size), size),
					offset + done) == 0;
		done += direct ? size : 0;
	}
	if (fcntl(fd, F_SETFL, 0) < 0)
		return -errno;
	return afs_pwrite_all(fd, afs_bytes_at(bytes.data + done, bytes.size - done), offset + done);
}

static int remove_one(const char *path, const struct stat *st G_GNUC_UNUSED, int type G_GNUC_UNUSED,
		      struct FTW *position G_GNUC_UNUSED)
{
	return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int afs_remove_tree(const char *path)
{
	const int open_max = 16;

	return nftw(path, remove_one, open_max, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT
		       ? -errno
		       : 0;
}

bool afs_path_names_fd(const char *path, int fd)
{
	struct stat named, held;

	return stat(path, &named) == 0 && fstat(fd, &held) == 0 && named.st_dev == held.st_dev &&
	       named.st_ino == held.st_ino;
}
