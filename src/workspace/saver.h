/* Gets changes into the store: seals the active generation when it is old, large or waited for, commits it,
 * and keeps trying through an outage. Unless noted, the caller holds the workspace's lock. */
#pragma once

#include "workspace/internal.h"

/* Leaves time to pack and send within the five seconds that we promise. */
#define AFS_SEAL_AGE_MS 3000

/* Without the lock. The thread ends once ws->stopping is set. */
void afs_saver_start(struct afs_workspace *ws);

/* first: it began the active generation. */
void afs_saver_note_change(struct afs_workspace *ws, bool first);
/* Asks for all that has changed so far to be saved now. */
void afs_saver_hurry(struct afs_workspace *ws);
/* Waits a moment for saving to get on, as afs_call_wait() does. Where there are no threads, does the work. */
int afs_saver_wait(struct afs_workspace *ws, struct afs_call *call, int64_t deadline_ms);

void afs_saver_note_displaced(struct afs_workspace *ws);
/* Says that another writer has the session, and where the unsaved work went. */
int afs_saver_fail_displaced(const struct afs_workspace *ws, int code, struct afs_error *err);
