/* Merges changes into the tree, copying only the pages that they touch. */
#pragma once

#include "workspace/pack.h"
#include "workspace/view.h"

/* The size that pages aim at. Tests shrink it to get deep trees from few files. */
extern size_t afs_leaf_bytes;

/* Writes the pages that make all of view a tree, and puts it in `state`, which starts as the view's. A page
 * that is damaged in the store keeps its place, and the changes that belong in it are the new delta. The
 * caller flushes pack. Errors are in view->call. */
int afs_checkpoint(struct afs_view *view, struct afs_pack *pack, struct afs_state *state);
