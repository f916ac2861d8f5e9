/* A call that may have to wait, and its waits: bounded, and ended early if its caller has gone. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define AFS_DEADLINE_DEFAULT_MS 60000
#define AFS_NO_DEADLINE INT64_MAX

/* What a caller says about one call, and learns from it. Zero it, then set what applies. */
struct afs_call {
	/* Without this, a call that needs the store or room to write changes nothing and returns
	 * -EWOULDBLOCK, to be made again from a thread that can wait. */
	bool may_wait;
	/* Each inode that the call names in a result gains a hold: see afs_forget(). */
	bool hold;
	/* The files stored beside this one will not be read, so a read fetches none of them. */
	bool scattered;
	/* Polled about ten times a second during a wait. True ends the call with -EINTR. */
	bool (*abandoned)(void *arg);
	void *arg;
	/* Set for a fault that is worth logging. Plain outcomes such as -ENOENT leave code at 0. */
	struct afs_error err;
	/* The last download met an object that is corrupt, cut short or missing: waiting will not help. */
	bool damaged;
};

/* Sleeps on cond for a short while; the caller holds lock and checks its own condition in a loop.
 * -EWOULDBLOCK: call may not wait. -EINTR: it was abandoned. -ETIMEDOUT: deadline_ms has passed. */
int afs_call_wait(struct afs_call *call, GCond *cond, GMutex *lock, int64_t deadline_ms);

/* Passes rc on, and if it is a plain outcome, describes it in call->err. */
static inline int afs_call_described(int rc, struct afs_call *call)
{
	return rc < 0 && !call->err.code ? afs_fail(&call->err, -rc, "%s", g_strerror(-rc)) : rc;
}
/* Returns 0 or the failure rc, with err then saying why the call failed. */
int afs_call_result(const struct afs_call *call, int rc, struct afs_error *err);
