/* Undoes the making of a session. */
#pragma once

#include "workspace/workspace.h"

/* Deletes the session that the writer of `epoch` created and has closed. What a fork has pinned stays.
 * -EBUSY: another writer has opened it since. */
int afs_session_discard(const struct afs_workspace_config *config, uint64_t epoch, struct afs_error *err);
