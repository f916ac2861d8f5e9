#include "store/local.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/log.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int open_folder(int parent_fd, const char *name, bool create)
{
	int fd = openat(parent_fd, name, FOLDER_FLAGS);

	if (fd >= 0 || errno != ENOENT || !create)
		return fd;
	if ((mkdirat(parent_fd, name, 0700) < 0 && errno != EEXIST) || fsync(parent_fd) < 0)
		return -1;
	return openat(parent_fd, name, FOLDER_FLAGS);
}

int afs_local_open_parent(const struct afs_local_store *local, const char *path, bool create)
{
	g_auto(GStrv) segments = g_strsplit(path, "/", -1);
	int fd = open_folder(local->root_fd, ".", false);

	for (char **segment = segments; fd >= 0 && segment[0] && segment[1]; segment++) {
		AFS_AUTO_FD int parent_fd = fd;

		fd = open_folder(parent_fd, *segment, create);
	}
	return fd;
}

bool afs_local_is_absent(int code)
{
	/* ELOOP is a symbolic link, and ENXIO a socket. */
	return code == ENOENT || code == ENOTDIR || code == ELOOP || code == ENXIO || code == ENAMETOOLONG;
}

int afs_local_check_root(const struct afs_local_store *local, struct afs_error *err)
{
	struct stat st;

	if (fstat(local->root_fd, &st) < 0)
		return afs_fail_errno(err, "store %s", local->store.url);
	if (st.st_nlink == 0)
		return afs_fail(err, ENXIO, "store %s was deleted while in use", local->store.url);
	return 0;
}

struct afs_object_info afs_local_describe(const struct stat *st)
{
	struct afs_object_info info = {
		.size = (uint64_t)st->st_size,
		.modified_ms = st->st_mtim.tv_sec * 1000 + st->st_mtim.tv_nsec / 1000000,
		.storage_class = "STANDARD",
	};

	g_snprintf(info.etag, sizeof(info.etag), "%" PRIx64 "-%" PRIx64 ".%lx-%" PRIx64, (uint64_t)st->st_ino,
		   (uint64_t)st->st_mtim.tv_sec, st->st_mtim.tv_nsec, info.size);
	return info;
}

static const char *explain(int code)
{
	switch (code) {
	case ESTALE:
		return "it has changed";
	case ERANGE:
		return "it ends before the offset";
	case EAGAIN:
		return "another process keeps its folder locked";
	case EISDIR:
		return "a folder, link or special file has that name";
	case ENOTDIR:
		return "a file or link is where one of its folders should be";
	default:
		return g_strerror(code);
	}
}

void afs_local_set_error(const struct afs_local_store *local, int code, const char *verb, const char *key,
			 struct afs_error *err)
{
	g_autofree char *shown = afs_printable(key);

	if (afs_local_check_root(local, err) == 0 && afs_store_check_running(&local->store, err) == 0)
		afs_error_set(err, code, 0, "%s %s/%s: %s", verb, local->store.url, shown, explain(code));
}
