/* The way from the root to each place where two commits differ, found without walking either. */
#pragma once

#include "workspace/workspace.h"

/* How many lookups a comparison makes at once. */
#define AFS_DIFF_WIDTH 16

/* Maps a directory's inode number to a set of names. If a path leads to that directory in both commits, all
 * that differs below it lies under those names. Times, owners and extended attributes do not count.
 * The workspaces are read-only. The caller unrefs *ret. */
int afs_trail_find(struct afs_workspace *before, struct afs_workspace *after, GHashTable **ret,
		   struct afs_error *err);

/* For an rc below 0 from a read of a view: fills err from its call. */
int afs_fail_view(int rc, const struct afs_call *call, struct afs_error *err);
