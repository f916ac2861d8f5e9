/* Turns a sealed generation into the next entry, uploading whatever that will name. */
#pragma once

#include "workspace/generation.h"
#include "workspace/pack.h"
#include "workspace/writer.h"

/* A delta grows to about this before a checkpoint. Tests shrink it. */
extern size_t afs_delta_bytes;

/* Applies generation to draft, and makes that the writer's pending entry. label may be NULL. On failure draft
 * is of no use, and nothing is pending. */
int afs_commit_stage(struct afs_writer *writer, const struct afs_uplink *uplink,
		     const struct afs_generation *generation, struct afs_entry *draft, const char *label,
		     struct afs_error *err);

struct afs_file_extent {
	uint64_t ino;
	struct afs_extent extent;
};

/* The same, but always as a checkpoint, which also moves into new packs those of `moves`, an array of struct
 * afs_file_extent, that the files still have. */
int afs_commit_stage_checkpoint(struct afs_writer *writer, const struct afs_uplink *uplink,
				const struct afs_generation *generation, const GArray *moves,
				struct afs_entry *draft, struct afs_error *err);
