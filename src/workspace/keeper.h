/* Chores on a timer: the lease, or a reader's record of access, and giving back idle memory. */
#pragma once

#include "workspace/internal.h"

void afs_keeper_start(struct afs_workspace *ws);
/* Ends the thread, and with `release` frees the lease. Without the lock. */
void afs_keeper_stop(struct afs_workspace *ws, bool release);
