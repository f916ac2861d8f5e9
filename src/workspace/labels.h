/* Labels that commits are to get. One that comes after its commit was staged rides in the next entry.
 * The caller holds the workspace's lock. */
#pragma once

#include "workspace/internal.h"

/* For the commit that holds all changes so far, unless that has a label or is to get one. */
void afs_label_want(struct afs_workspace *ws, const char *label);
/* The label that those files are to get, until the store has it; or NULL. */
const char *afs_label_wanted(const struct afs_workspace *ws, struct afs_lineage files);

/* For whoever has the writer: puts the labels of commits that it has made into its next draft. */
void afs_labels_apply(struct afs_workspace *ws);
/* manifest is the newest in the store. */
void afs_labels_confirm(struct afs_workspace *ws, struct afs_entry *manifest);
