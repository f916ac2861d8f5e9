/* The builtins behind the file tools. Each starts in the workspace, and does not leave it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

/* A name in an open directory. It was no link when looked at, so open it with O_NOFOLLOW. */
struct place {
	int dir_fd;
	char name[NAME_MAX + 1];
};

/* Follows links by hand, from descriptor to descriptor, so that a change meanwhile cannot lead it out. The
 * last name need not exist. The descriptors stay open until the process ends. */
int place_find(const char *path, bool make_parents, struct place *ret, struct afs_error *err);

/* Each takes the words after its name, as wire.h gives them. */
int files_read(char *const *words, struct afs_error *err);
int files_write(char *const *words, struct afs_error *err);
int files_edit(char *const *words, struct afs_error *err);
int files_list(char *const *words, struct afs_error *err);
