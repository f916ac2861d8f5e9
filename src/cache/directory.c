#include "cache/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/bytes.h"
#include "base/cleanup.h"

#define LOCK_POLL_US 500
#define RESERVE_DIVISOR 10
#define RESERVE_MAX_BYTES AFS_GIB
#define RESERVE_MAX_INODES 10000
#define SMALLEST_FILE_BYTES (8 * AFS_KIB)
/* More than any disk, and far from overflow. */
#define PLENTY_BYTES ((uint64_t)1 << 60)

char *afs_cache_folder_path(const char *dir)
{
	g_autofree char *base = g_path_is_absolute(dir) ? g_strdup("/") : g_get_current_dir();

	return g_build_filename(base, dir, "agentfs.cache", NULL);
}

static int open_private(const char *path, int flags, struct afs_error *err)
{
	struct stat st;

	if (g_mkdir_with_parents(path, 0700) < 0)
		return afs_fail_errno(err, "create cache directory %s", path);

	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);

	if (fd < 0 || fstat(fd, &st) < 0)
		return afs_fail_errno(err, "open cache directory %s", path);
	if (st.st_uid != geteuid())
		return afs_fail(err, EPERM,
				"cache directory %s belongs to another user (uid %u): choose one of your own",
				path, st.st_uid);
	if (st.st_mode & (S_IWGRP | S_IWOTH))
		return afs_fail(err, EPERM,
				"cache directory %s is writable by other users: run chmod go-w on it, or "
				"choose another",
				path);
	return g_steal_fd(&fd);
}

int afs_cache_folder_open(const char *path, struct afs_error *err)
{
	g_autofree char *dir = g_path_get_dirname(path);
	AFS_AUTO_FD int dir_fd = open_private(dir, 0, err);

	return dir_fd < 0 ? dir_fd : open_private(path, O_NOFOLLOW, err);
}

/* Polls, because flock() has no timeout and the holder may be a stopped process. */
bool afs_cache_folder_lock(int folder_fd, int64_t deadline_us)
{
	while (flock(folder_fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || g_get_monotonic_time() >= deadline_us)
			return false;
		g_usleep(LOCK_POLL_US);
	}
	return true;
}

/* Closing is not enough: a child forked meanwhile would keep the lock. */
void afs_cache_folder_unlock(int folder_fd)
{
	flock(folder_fd, LOCK_UN);
}

/* A total of 0 is how a filesystem says that it has no such limit. */
static int64_t spare_bytes(uint64_t available, uint64_t total, uint64_t max_reserve, uint64_t unit_bytes)
{
	if (total == 0 || available > PLENTY_BYTES / unit_bytes)
		return PLENTY_BYTES;
	return ((int64_t)available - (int64_t)MIN(total / RESERVE_DIVISOR, max_reserve)) *
	       (int64_t)unit_bytes;
}

int64_t afs_cache_folder_spare_bytes(const char *path)
{
	struct statvfs disk;

	if (statvfs(path, &disk) < 0)
		return 0;

	int64_t by_space = spare_bytes(disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize,
				       RESERVE_MAX_BYTES, 1);
	int64_t by_inodes = spare_bytes(disk.f_favail, disk.f_files, RESERVE_MAX_INODES, SMALLEST_FILE_BYTES);

	/* A write of any size takes at most one inode, so they matter only once they are short. */
	return by_inodes < 0 ? MIN(by_space, by_inodes) : by_space;
}
