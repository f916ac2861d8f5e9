/* Runs independent tasks at once. */
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef int (*afs_task)(void *arg, size_t index, struct afs_error *err);

/* Calls task for each index below count, on up to width threads, the caller's among them. After a failure
 * no further task starts, and the first failure is returned once the running ones end. */
int afs_parallel(size_t count, unsigned width, afs_task task, void *arg, struct afs_error *err);
