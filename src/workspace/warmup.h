/* Remembers which files a mount reads first, and fetches them in the background when the session, or a fork
 * of it, is next mounted. Only a hint: a wrong or lost one costs time, never data. */
#pragma once

#include "workspace/workspace.h"

struct afs_warmup;

/* Once, on a workspace that is open for writing. Without it nothing is remembered or fetched. */
void afs_warmup_start(struct afs_workspace *ws);

/* These two are under the workspace's lock. */
void afs_warmup_note_read(struct afs_workspace *ws, uint64_t ino);
/* Adds the hint to the active generation, which has changes and is about to be sealed. */
void afs_warmup_save(struct afs_workspace *ws);

/* These two take NULL. The first does not wait. */
void afs_warmup_cancel(struct afs_warmup *warmup);
void afs_warmup_free(struct afs_warmup *warmup);
