/* Turns a sealed generation into the next entry's state, uploading whatever that will name. */
#pragma once

#include "workspace/generation.h"
#include "workspace/pack.h"

/* A delta grows to about this before a checkpoint. Tests shrink it. */
extern size_t afs_delta_bytes;

/* Applies generation to draft. *ret_frames is for afs_entry_encode(). On failure draft is of no use. */
int afs_commit_build(const struct afs_uplink *uplink, const struct afs_generation *generation,
		     struct afs_entry *draft, GByteArray **ret_frames, struct afs_error *err);
