/* Checks the structure and totals of one commit's tree. A sound tree costs one pass in key order. */
#pragma once

#include "lifecycle/fsck_objects.h"
#include "workspace/view.h"

struct afs_fsck_tree {
	struct afs_reader *reader;
	const struct afs_state *state;
	const struct afs_fsck_objects *objects; /* checked ones, to name the files that they hold; or NULL */
	/* path may be NULL. A problem may be reported more than once. */
	void (*report)(void *arg, const char *path, const char *message);
	void *arg;
};

/* Fails only if the store does, and then what it has reported means nothing. */
int afs_fsck_tree_check(const struct afs_fsck_tree *tree, struct afs_error *err);
