#include "cache/blocks.h"

#include <fcntl.h>

#include "base/bytes.h"
#include "base/cleanup.h"

#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
/* Smaller writes cannot use up the disk's reserve, and are cheaper to evict if allocated late. */
#define MIN_PREALLOCATED_BYTES (256 * AFS_KIB)

int afs_cache_block_open(const char *folder, const struct afs_cache_id *id, uint64_t offset, size_t size)
{
	g_autofree char *path = g_build_filename(folder, id->text, NULL);
	AFS_AUTO_FD int fd = open(path, O_RDONLY | OPEN_FLAGS);
	struct stat st;

	/* Going by path finds a folder that was made anew, but its maker may have been another user. */
	if (fd < 0 || fstat(fd, &st) < 0 || st.st_uid != geteuid())
		return -1;
	if (lseek(fd, (off_t)offset, SEEK_HOLE) < (off_t)(offset + size))
		return -1;
	return g_steal_fd(&fd);
}

int afs_cache_block_create(int folder_fd, const struct afs_cache_id *id, uint64_t offset, size_t size)
{
	AFS_AUTO_FD int fd = openat(folder_fd, id->text, O_WRONLY | O_CREAT | OPEN_FLAGS, 0600);

	if (fd < 0)
		return -1;
	/* The bytes are written outside the lock, and the next writer must see what is left of the disk. */
	if (size >= MIN_PREALLOCATED_BYTES &&
	    fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) < 0 && errno != EOPNOTSUPP)
		return -1;
	return g_steal_fd(&fd);
}

void afs_cache_block_remove(const char *folder, const struct afs_cache_id *id)
{
	g_autofree char *path = g_build_filename(folder, id->text, NULL);

	unlink(path);
}

void afs_cache_block_remove_all(const char *folder)
{
	DIR *listing = opendir(folder);
	struct afs_cache_id id;
	struct stat st;

	if (!listing)
		return;
	while (afs_cache_block_next(listing, &id, &st))
		afs_cache_block_remove(folder, &id);
	closedir(listing);
}

bool afs_cache_block_next(DIR *listing, struct afs_cache_id *ret_id, struct stat *ret_stat)
{
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (afs_cache_id_parse(entry->d_name, ret_id) &&
		    fstatat(dirfd(listing), entry->d_name, ret_stat, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(ret_stat->st_mode))
			return true;
	return false;
}
