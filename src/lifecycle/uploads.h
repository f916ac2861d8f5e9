/* Multipart uploads that a dead process left open. Their parts are billed, and no listing of objects shows
 * them. */
#pragma once

#include "store/store.h"

/* Aborts those older than age_ms that agentfs can have begun: under _agentfs/, or in the output/ of an id
 * that has been a session. Adds to *aborted as it goes. */
int afs_uploads_sweep(struct afs_store *store, int64_t age_ms, bool dry_run, uint64_t *aborted,
		      struct afs_error *err);
