/* Judging where a symbolic link leads by its text, so that no other link can change the answer. It needs only
 * libc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the first length bytes of the target name a directory, by way of no link. */
typedef bool afs_link_detour_check(void *arg, size_t length);

/* For a link that is depth directories below the top of a tree. A name before ".." may itself be a link, and
 * then there is no telling where ".." leads: that counts as leaving unless check, which may be NULL, vouches
 * for it. */
bool afs_link_stays_inside(const char *target, unsigned depth, afs_link_detour_check *check, void *arg);

/* The depth of what a clean, relative path names. */
unsigned afs_path_depth(const char *path);
