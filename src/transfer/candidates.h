/* The first half of afs_changes_find(): the paths that may differ. */
#pragma once

#include "transfer/changes.h"

/* Adds to changes->omitted, and to changes->list items with only their paths, inode numbers and the risks
 * that come of their place. */
int afs_candidates_find(const struct afs_changes_request *request, struct afs_changes *changes,
			struct afs_error *err);
