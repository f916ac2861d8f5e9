/* Moves what a commit still uses out of packs that are mostly dead, so that a collection can delete them once
 * the older commits have been dropped. The new commit has the same files, with the same stamps. */
#pragma once

#include "workspace/inventory.h"
#include "workspace/writer.h"

struct afs_repack;

/* Chooses the packs of which less than live_percent is used by commit, and nothing by a lasting one. Borrows
 * reader and inventory, which a collection has filled in. */
int afs_repack_plan(struct afs_reader *reader, const struct afs_inventory *inventory,
		    const struct afs_entry *commit, unsigned live_percent, struct afs_repack **ret,
		    struct afs_error *err);
void afs_repack_free(struct afs_repack *repack);
AFS_DEFINE_AUTO(afs_repack, afs_repack_free)

/* Fetches the next few packs. 1, or 0 when none is left. */
int afs_repack_prepare(struct afs_repack *repack, struct afs_error *err);
/* Makes the writer's pending entry a checkpoint that does without them. The writer may have made other
 * commits since the plan. repack may be NULL, for a checkpoint alone. With drop_history, the entry retains
 * only itself and what lasts. */
int afs_repack_stage(const struct afs_repack *repack, struct afs_writer *writer, struct afs_reader *reader,
		     bool drop_history, struct afs_error *err);
