/* Lists a directory tree, a page at a time. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox/init/files.h"

struct listing {
	unsigned long long to_skip, to_print;
};

static int is_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void print_entry(struct listing *listing, int dir_fd, const char *name, const char *path)
{
	char target[PATH_MAX + 1] = "";
	struct stat st = { 0 };

	if (listing->to_skip) {
		listing->to_skip--;
		return;
	}
	/* One that has just gone has no mode, and still counts, so that offsets hold. */
	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(st.st_mode) &&
	    readlinkat(dir_fd, name, target, PATH_MAX) < 0)
		st.st_mode = 0;
	printf("%s%c%u%c%lld%c%s%c", path, 0, st.st_mode, 0, (long long)st.st_size, 0, target, 0);
	listing->to_print--;
}

/* Sets errno and returns -1 if it cannot read this directory. Those below it are then only named. */
// NOLINTNEXTLINE(misc-no-recursion): depth bounds it
static int list(struct listing *listing, int parent_fd, const char *name, const char *prefix, long depth)
{
	struct dirent **entries = NULL;
	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	int count = fd < 0 ? -1 : scandirat(fd, ".", &entries, is_entry, alphasort);

	for (int i = 0; i < count; i++) {
		const struct dirent *entry = entries[i];
		bool may_be_directory = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
		char *path = NULL;

		if (listing->to_print &&
		    asprintf(&path, "%s%s%s", prefix, *prefix ? "/" : "", entry->d_name) > 0) {
			print_entry(listing, fd, entry->d_name, path);
			if (depth > 1 && may_be_directory && strcmp(entry->d_name, ".git") != 0)
				list(listing, fd, entry->d_name, path, depth - 1);
			free(path);
		}
		free(entries[i]);
	}
	free(entries);
	if (fd >= 0)
		close(fd);
	return count < 0 ? -1 : 0;
}

int files_list(char *const *words, struct afs_error *err)
{
	struct listing listing = { strtoull(words[2], NULL, 10), strtoull(words[3], NULL, 10) };
	struct place place;

	if (place_find(words[0], false, &place, err) < 0)
		return afs_error_result(err);
	if (list(&listing, place.dir_fd, place.name, "", strtol(words[1], NULL, 10)) == 0)
		return 0;
	if (errno == ENOTDIR)
		return afs_fail(err, EINVAL, "%.300s is not a directory: read_file reads a file", words[0]);
	return afs_fail_errno(err, "%.300s", words[0]);
}
