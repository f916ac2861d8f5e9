/* The records in which two commits differ, at a cost that grows with the difference and not with the trees.
 */
#pragma once

#include "workspace/view.h"

/* A value is NULL where the key is absent. A negative result ends the comparison. */
typedef int (*afs_difference_visit)(void *arg, struct afs_bytes key, const struct afs_bytes *before,
				    const struct afs_bytes *after);

/* Visits each key once, in no useful order, from the calling thread. The views have no tables and are not
 * locked. Errors are in before->call. */
int afs_compare(struct afs_view *before, struct afs_view *after, afs_difference_visit visit, void *arg);
