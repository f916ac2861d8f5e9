/* Pages dirtied through shared mappings, which the kernel keeps to itself for half a minute. */
#pragma once

#include "fs/loop.h"

/* Returns once the loop has served a write for every page that was dirty at the call. Clean pages stay
 * cached. It touches the mount with that source, so it is never for a request's thread. */
int afs_mapped_pages_flush(struct afs_loop *loop, const char *source, struct afs_error *err);
