/* Starts threads, and runs independent tasks at once. */
#pragma once

#include <glib.h>

#include "base/error.h"

typedef int (*afs_task)(void *arg, size_t index, struct afs_error *err);

/* Calls task for each index below count, on up to width threads, the caller's among them. After a failure
 * no further task starts, and the first failure is returned once the running ones end. */
int afs_parallel(size_t count, unsigned width, afs_task task, void *arg, struct afs_error *err);

/* A new thread inherits its maker's CPUs and scheduling class. A thread that narrows its own sets this to
 * undo that, and the two functions below call it first. */
extern _Thread_local void (*afs_before_spawn)(void);

GThread *afs_thread_start(const char *name, GThreadFunc run, void *arg);
/* If no thread can be started, the item stays queued for those there are. */
void afs_pool_push(GThreadPool *pool, void *item);
