/* Calls that ask the saver for an entry, and wait for it. The public ones are in workspace.h. */
#pragma once

#include "workspace/internal.h"

typedef int (*afs_stage)(struct afs_workspace *ws, void *arg, struct afs_error *err);

/* Without the lock. Gives stage() the writer, and if that makes an entry, waits until it is confirmed.
 * After a failure the entry may still be pending. */
int afs_saver_amend(struct afs_workspace *ws, struct afs_call *call, afs_stage stage, void *arg);

/* With the lock. Saves everything, in an entry that marks the session closed. */
int afs_saver_close(struct afs_workspace *ws, struct afs_call *call);
