/* Waiting on behalf of a call: bounded, and ended early if its caller has gone. */
#pragma once

#include "workspace/workspace.h"

#define AFS_NO_DEADLINE INT64_MAX

/* Sleeps on cond for a short while; the caller holds lock and checks its own condition in a loop.
 * -EWOULDBLOCK: call may not wait. -EINTR: it was abandoned. -ETIMEDOUT: deadline_ms has passed. */
int afs_call_wait(struct afs_call *call, GCond *cond, GMutex *lock, int64_t deadline_ms);
