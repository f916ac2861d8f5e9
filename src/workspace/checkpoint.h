/* Merges changes into the tree, copying only the pages that they touch. */
#pragma once

#include "workspace/pack.h"
#include "workspace/view.h"

/* The size that pages aim at. Tests shrink it to get deep trees from few files. */
extern size_t afs_leaf_bytes;

/* Writes the pages that make all of view a tree. The caller flushes pack. Errors are in view->call. */
int afs_checkpoint(struct afs_view *view, struct afs_pack *pack, struct afs_ref *ret_root);
