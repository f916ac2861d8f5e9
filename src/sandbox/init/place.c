/* Resolves a path beneath the workspace. openat2() would refuse absolute links that stay inside, and gVisor
 * lacks it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox/init/files.h"
#include "sandbox/wire/wire.h"

enum {
	DEPTH_MAX = 256,
	LINKS_MAX = 40,
};

struct walk {
	const char *path;
	int fds[DEPTH_MAX]; /* from the top down, so ".." needs no lookup */
	int depth, links;
	char *rest;
	struct afs_error *err;
};

static int fail_outside(const struct walk *walk)
{
	return afs_fail(walk->err, EACCES,
			"%.300s %s the workspace, which the file tools do not leave: use run_command",
			walk->path, walk->links ? "leads by a link out of" : "is outside");
}

/* What follows top in path, or NULL. */
static char *below(const char *top, char *path)
{
	size_t length = top ? strlen(top) : 0;

	return length && strncmp(path, top, length) == 0 && (!path[length] || path[length] == '/')
		       ? path + length
		       : NULL;
}

static int go_on_with(struct walk *walk, char *path)
{
	char top[PATH_MAX];

	walk->rest = path;
	if (*path != '/')
		return 0;
	while (walk->depth > 0)
		close(walk->fds[walk->depth--]);

	char *inside = below(getcwd(top, sizeof(top)), path) ?: below(getenv(AFS_WORKSPACE_ALIAS), path);

	if (!inside)
		return fail_outside(walk);
	walk->rest = inside;
	return 0;
}

static int follow(struct walk *walk, const char *target)
{
	char *joined = NULL;

	if (++walk->links > LINKS_MAX)
		return afs_fail(walk->err, EINVAL, "%.300s leads into a loop of links", walk->path);
	if (asprintf(&joined, "%s%s", target, walk->rest) < 0)
		return afs_fail_errno(walk->err, "%.300s", walk->path);
	return go_on_with(walk, joined);
}

static int enter(struct walk *walk, const char *name, bool make)
{
	const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW;
	int dir_fd = walk->fds[walk->depth];

	if (walk->depth + 1 == DEPTH_MAX)
		return afs_fail(walk->err, EINVAL, "the path is over %d directories deep", DEPTH_MAX - 1);

	int fd = openat(dir_fd, name, flags);

	if (fd < 0 && errno == ENOENT && make && (mkdirat(dir_fd, name, ACCESSPERMS) == 0 || errno == EEXIST))
		fd = openat(dir_fd, name, flags);
	if (fd < 0)
		return afs_fail_errno(walk->err, "%.300s", walk->path);
	walk->fds[++walk->depth] = fd;
	return 0;
}

/* 1 if name is the last, and no link. */
static int step(struct walk *walk, const char *name, bool make_parents)
{
	char target[PATH_MAX + 1] = "";

	if (strcmp(name, ".") == 0)
		return 0;
	if (strcmp(name, "..") == 0) {
		if (walk->depth == 0)
			return fail_outside(walk);
		close(walk->fds[walk->depth--]);
		return 0;
	}
	if (readlinkat(walk->fds[walk->depth], name, target, PATH_MAX) > 0)
		return follow(walk, target);
	if (!*walk->rest)
		return 1;

	/* A path that will be refused should leave no directories behind. */
	size_t length = strlen(walk->rest);
	bool ends_in_file = walk->rest[length - 1] != '/' && !strstr(walk->rest, "/../");

	return enter(walk, name, make_parents && ends_in_file);
}

int place_find(const char *path, bool make_parents, struct place *ret, struct afs_error *err)
{
	struct walk walk = { .path = path, .fds = { AT_FDCWD }, .err = err };
	int rc = go_on_with(&walk, (char *)path);

	while (rc == 0) {
		walk.rest += strspn(walk.rest, "/");

		size_t length = strcspn(walk.rest, "/");

		if (length > NAME_MAX)
			return afs_fail(err, EINVAL, "a name in the path is over %d bytes long", NAME_MAX);
		snprintf(ret->name, sizeof(ret->name), "%.*s", length ? (int)length : 1,
			 length ? walk.rest : ".");
		walk.rest += length;
		rc = length ? step(&walk, ret->name, make_parents) : 1;
	}
	ret->dir_fd = walk.fds[walk.depth];
	return rc < 0 ? rc : 0;
}
