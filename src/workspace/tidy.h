/* A mounted session collects its own garbage, since the sweeper leaves it alone. */
#pragma once

#include "workspace/collect.h"
#include "workspace/workspace.h"

/* Collects now, and repacks what is mostly dead. File operations and saving go on meanwhile. */
int afs_workspace_collect(struct afs_workspace *ws, struct afs_collected *ret, struct afs_error *err);

/* Starts that in a thread, if enough has been saved since the last time. For the keeper. */
void afs_tidy_if_due(struct afs_workspace *ws);
/* Once ws->stopping is set. */
void afs_tidy_join(struct afs_workspace *ws);
