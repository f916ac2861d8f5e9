/* What the callbacks of any mount share. */
#pragma once

#include "base/call.h"
#include "fs/handshake.h"
#include "fs/loop.h"

/* The kernel's cache lifetime: ten years. */
#define AFS_FOREVER_S 315360000.0

/* A call on behalf of the request that this thread is serving. */
struct afs_call afs_request_call(void);
/* If rc is a failure, replies with it or defers the request, and returns true. */
bool afs_request_failed(fuse_req_t req, const struct afs_call *call, int rc);
