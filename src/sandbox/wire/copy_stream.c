#include "sandbox/wire/copy_stream.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/link_text.h"

enum {
	DEPTH_MAX = 128,
	ITEMS_MAX = 10000000,
	CHUNK_BYTES = 64 << 10,
	NANOSECONDS = 1000000000,
};

/* Followed by the name, and then a file's content, a link's text, or a directory's items and one of mode 0.
 */
struct item {
	uint32_t mode, name_size;
	uint64_t size;
	int64_t mtime_ns;
};

/* The directories that are open, outermost first. */
struct walk {
	struct afs_copy *copy;
	struct afs_error *err;
	unsigned depth;
	uint64_t ignored_depth, ignored_bytes; /* of what the receiver leaves out */
	DIR *dirs[DEPTH_MAX];
	struct item items[DEPTH_MAX];
};

static int current_fd(const struct walk *walk, int outside_fd)
{
	return walk->depth ? dirfd(walk->dirs[walk->depth - 1]) : outside_fd;
}

static int enter(struct walk *walk, int dir_fd, const char *name, struct item item)
{
	if (walk->depth == DEPTH_MAX)
		return afs_fail(walk->err, ELOOP, "%s is more than %d directories deep", name, DEPTH_MAX);

	int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir)
		return afs_fail_errno(walk->err, "open the directory %s", name);
	walk->items[walk->depth] = item;
	walk->dirs[walk->depth++] = dir;
	return 0;
}

static void leave_all(struct walk *walk)
{
	while (walk->depth)
		closedir(walk->dirs[--walk->depth]);
}

static int put(struct walk *walk, const void *data, size_t size)
{
	return fwrite(data, 1, size, walk->copy->stream) == size ? 0
								 : afs_fail_errno(walk->err, "send the copy");
}

static int get(struct walk *walk, void *data, size_t size)
{
	return fread(data, 1, size, walk->copy->stream) == size
		       ? 0
		       : afs_fail(walk->err, EPIPE, "the copy was cut short");
}

static int send_content(struct walk *walk, int fd, const char *name, uint64_t size)
{
	char chunk[CHUNK_BYTES];

	for (uint64_t left = size; left > 0;) {
		ssize_t n = read(fd, chunk, MIN(left, sizeof(chunk)));

		if (n < 0)
			return afs_fail_errno(walk->err, "read %s", name);
		if (n == 0)
			return afs_fail(walk->err, ESTALE, "%s shrank while it was copied", name);
		if (put(walk, chunk, (size_t)n) < 0)
			return afs_error_result(walk->err);
		left -= (uint64_t)n;
	}
	walk->copy->bytes += size;
	return 0;
}

/* The outermost item has no name, since the receiver chooses it. */
static int put_item(struct walk *walk, struct item item, const char *name)
{
	item.name_size = walk->depth ? (uint32_t)strlen(name) : 0;
	return put(walk, &item, sizeof(item)) ?: put(walk, name, item.name_size);
}

static int send_file(struct walk *walk, int dir_fd, const char *name, struct item item)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return afs_fail_errno(walk->err, "open %s", name);

	int rc = put_item(walk, item, name) ?: send_content(walk, fd, name, item.size);

	close(fd);
	return rc;
}

static int send_link(struct walk *walk, int dir_fd, const char *name, struct item item)
{
	char target[PATH_MAX];
	ssize_t n = readlinkat(dir_fd, name, target, sizeof(target) - 1);

	if (n < 0)
		return afs_fail_errno(walk->err, "read the link %s", name);
	item.size = (uint64_t)n;
	return put_item(walk, item, name) ?: put(walk, target, (size_t)n);
}

static int send_item(struct walk *walk, const char *name)
{
	int dir_fd = current_fd(walk, AT_FDCWD);
	struct stat st;

	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return afs_fail_errno(walk->err, "%s", name);

	struct item item = { .mode = st.st_mode,
			     .size = S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0,
			     .mtime_ns = (int64_t)((uint64_t)st.st_mtim.tv_sec * NANOSECONDS +
						   (uint64_t)st.st_mtim.tv_nsec) };

	if (S_ISDIR(st.st_mode))
		return put_item(walk, item, name) ?: enter(walk, dir_fd, name, item);
	if (S_ISREG(st.st_mode) || S_ISLNK(st.st_mode)) {
		walk->copy->files++;
		return (S_ISREG(st.st_mode) ? send_file : send_link)(walk, dir_fd, name, item);
	}
	if (!walk->depth)
		return afs_fail(walk->err, EINVAL, "%s is not a file, a link or a directory", name);
	walk->copy->skipped++;
	return put_item(walk, item, name);
}

static bool is_dots(const char *name)
{
	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static int send_next(struct walk *walk)
{
	errno = 0;

	const struct dirent *entry = readdir(walk->dirs[walk->depth - 1]);

	if (entry)
		return is_dots(entry->d_name) ? 0 : send_item(walk, entry->d_name);
	if (errno)
		return afs_fail_errno(walk->err, "list a directory");
	closedir(walk->dirs[--walk->depth]);
	return put_item(walk, (struct item){ 0 }, "");
}

int afs_copy_send(struct afs_copy *copy, const char *path, struct afs_error *err)
{
	struct walk walk = { .copy = copy, .err = err };
	int rc = send_item(&walk, path);

	while (rc == 0 && walk.depth)
		rc = send_next(&walk);
	leave_all(&walk);
	return rc == 0 && fflush(copy->stream) != 0 ? afs_fail_errno(err, "send the copy") : rc;
}

static int refuse_stream(struct walk *walk)
{
	return afs_fail(walk->err, EBADMSG, "the copy is malformed");
}

static int get_text(struct walk *walk, char *text, size_t room, uint64_t size)
{
	if (size >= room)
		return refuse_stream(walk);
	if (get(walk, text, size) < 0)
		return afs_error_result(walk->err);
	text[size] = '\0';
	return strlen(text) == size ? 0 : refuse_stream(walk);
}

static mode_t permissions_of(const struct walk *walk, struct item item)
{
	return item.mode & (walk->copy->cautious ? 0755 : 0777);
}

static void set_time(int fd, struct item item)
{
	struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
				    { item.mtime_ns / NANOSECONDS, item.mtime_ns % NANOSECONDS } };

	futimens(fd, times);
}

static int receive_content(struct walk *walk, FILE *file, const char *name, struct item item)
{
	char chunk[CHUNK_BYTES];

	for (uint64_t left = item.size; left > 0;) {
		size_t size = MIN(left, sizeof(chunk));

		if (get(walk, chunk, size) < 0)
			return afs_error_result(walk->err);
		if (fwrite(chunk, 1, size, file) != size)
			return afs_fail_errno(walk->err, "write %s", name);
		left -= size;
	}
	if (fflush(file) != 0 || fchmod(fileno(file), permissions_of(walk, item)) < 0)
		return afs_fail_errno(walk->err, "write %s", name);
	set_time(fileno(file), item);
	return 0;
}

/* A new item is made under this name and then renamed, so that a failure leaves the old one whole, and
 * nothing is written through a link. */
static void name_draft(char draft[NAME_MAX])
{
	snprintf(draft, NAME_MAX, ".agentfs-cp.%d", gettid());
}

static int finish_draft(struct walk *walk, int dir_fd, const char *draft, const char *name, int rc)
{
	if (rc == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
		rc = afs_fail_errno(walk->err, "replace %s", name);
	if (rc < 0)
		unlinkat(dir_fd, draft, 0);
	walk->copy->files += rc == 0;
	return rc;
}

static int receive_file(struct walk *walk, int dir_fd, const char *name, struct item item)
{
	struct afs_copy *copy = walk->copy;
	char draft[NAME_MAX];

	if (copy->bytes_max && item.size > copy->bytes_max - copy->bytes)
		return afs_fail(walk->err, EFBIG, "%s takes the copy past its size limit", name);
	copy->bytes += item.size;
	name_draft(draft);

	int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file)
		return afs_fail_errno(walk->err, "create %s", name);

	int rc = receive_content(walk, file, name, item);

	if (fclose(file) != 0 && rc == 0)
		rc = afs_fail_errno(walk->err, "write %s", name);
	return finish_draft(walk, dir_fd, draft, name, rc);
}

static bool leaves_out_as_git(struct walk *walk, const char *path)
{
	bool is_git = walk->copy->is_git && walk->copy->is_git(path);

	walk->copy->skipped_git += is_git;
	return is_git;
}

static int receive_link(struct walk *walk, int dir_fd, const char *name, struct item item)
{
	char target[PATH_MAX], draft[NAME_MAX];

	if (get_text(walk, target, sizeof(target), item.size) < 0)
		return afs_error_result(walk->err);
	if (walk->copy->cautious &&
	    (!walk->depth || !afs_link_stays_inside(target, walk->depth - 1, NULL, NULL))) {
		walk->copy->skipped++;
		return walk->depth ? 0
				   : afs_fail(walk->err, ELOOP, "it is a link to %s: copy that path instead",
					      target);
	}
	if (leaves_out_as_git(walk, target))
		return 0;
	name_draft(draft);
	if (symlinkat(target, dir_fd, draft) < 0)
		return afs_fail_errno(walk->err, "make the link %s", name);
	return finish_draft(walk, dir_fd, draft, name, 0);
}

static int receive_item(struct walk *walk, int dir_fd, const char *name, struct item item)
{
	if (S_ISREG(item.mode))
		return receive_file(walk, dir_fd, name, item);
	if (S_ISLNK(item.mode))
		return receive_link(walk, dir_fd, name, item);
	if (!S_ISDIR(item.mode)) {
		walk->copy->skipped++;
		return 0;
	}
	if (mkdirat(dir_fd, name, S_IRWXU) < 0) {
		if (errno != EEXIST)
			return afs_fail_errno(walk->err, "make the directory %s", name);
		item.mode = 0; /* one that was there keeps its own */
	}
	return enter(walk, dir_fd, name, item);
}

static int ignore_item(struct walk *walk, const char *name, struct item item)
{
	char chunk[CHUNK_BYTES];
	uint64_t size = S_ISREG(item.mode) || S_ISLNK(item.mode) ? item.size : 0;

	if (walk->copy->bytes_max && size > walk->copy->bytes_max - walk->ignored_bytes)
		return afs_fail(walk->err, EFBIG, "%s takes what is left out past the size limit", name);
	walk->ignored_bytes += size;
	walk->ignored_depth += S_ISDIR(item.mode);
	walk->ignored_depth -= !item.mode;
	for (; size > 0; size -= MIN(size, sizeof(chunk)))
		if (get(walk, chunk, MIN(size, sizeof(chunk))) < 0)
			return afs_error_result(walk->err);
	return 0;
}

static int receive_next(struct walk *walk)
{
	int dir_fd = current_fd(walk, -1);
	char name[NAME_MAX + 1];
	struct item item;

	if (get(walk, &item, sizeof(item)) < 0 || get_text(walk, name, sizeof(name), item.name_size) < 0)
		return afs_error_result(walk->err);
	if (walk->ignored_depth || (item.mode && leaves_out_as_git(walk, name)))
		return ignore_item(walk, name, item);
	if (item.mode)
		return !*name || is_dots(name) || strchr(name, '/') ? refuse_stream(walk)
								    : receive_item(walk, dir_fd, name, item);
	item = walk->items[--walk->depth];
	if (item.mode) {
		fchmod(dir_fd, permissions_of(walk, item) | S_IRWXU);
		set_time(dir_fd, item);
	}
	closedir(walk->dirs[walk->depth]);
	return 0;
}

/* Opens the directory that the copy goes in, and changes *name if path gives one. */
static int open_destination(const char *path, bool is_dir, char buffer[PATH_MAX], const char **name)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	size_t length = strlen(path);

	if (fd >= 0 || length == 0 || length >= PATH_MAX || (!is_dir && path[length - 1] == '/'))
		return fd;
	while (length > 1 && path[length - 1] == '/')
		length--;
	snprintf(buffer, PATH_MAX, "%.*s", (int)length, path);

	char *slash = strrchr(buffer, '/');

	*name = slash ? slash + 1 : buffer;
	if (slash)
		*slash = '\0';
	return open(!slash ? "." : slash == buffer ? "/" : buffer, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int afs_copy_receive(struct afs_copy *copy, const char *path, const char *name, struct afs_error *err)
{
	struct walk walk = { .copy = copy, .err = err };
	char buffer[PATH_MAX];
	struct item item;

	if (get(&walk, &item, sizeof(item)) < 0)
		return afs_error_result(err);

	int dir_fd = open_destination(path, S_ISDIR(item.mode), buffer, &name);

	if (dir_fd < 0)
		return afs_fail_errno(err, "cannot copy to %s", path);

	int rc = receive_item(&walk, dir_fd, name, item);

	for (int items = 0; rc == 0 && walk.depth; items++)
		rc = items < ITEMS_MAX ? receive_next(&walk)
				       : afs_fail(err, E2BIG, "the copy has over %d items", ITEMS_MAX);
	leave_all(&walk);
	close(dir_fd);
	return rc;
}

int afs_copy_builtin(char *const *argv)
{
	struct afs_error err;
	int rc = 0;

	if (strcmp(argv[0], "cp-out") == 0 && argv[1])
		rc = afs_copy_send(&(struct afs_copy){ .stream = stdout }, argv[1], &err);
	else if (strcmp(argv[0], "cp-in") == 0 && argv[1] && argv[2])
		rc = afs_copy_receive(&(struct afs_copy){ .stream = stdin }, argv[1], argv[2], &err);
	else
		rc = afs_fail(&err, EINVAL, "init has no builtin '%s'", argv[0]);
	if (rc < 0)
		fputs(err.msg, stderr);
	return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
