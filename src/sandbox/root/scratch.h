/* The filesystem behind /cache, which cannot outgrow its size. */
#pragma once

#include "sandbox/root/root.h"

#define AFS_SCRATCH_MKFS "/sbin/mkfs.ext4"
#define AFS_SCRATCH_LOOP_CONTROL "/dev/loop-control"

struct afs_scratch {
	bool on_disk;
	uint64_t bytes;
};

/* For root it is ext4 in a sparse, nameless file in the state directory. Others may mount no disk, and get a
 * tmpfs. That counts as the sandbox's memory, so it is held to a quarter of that. */
int afs_scratch_mount(const struct afs_root_config *config, const char *target, struct afs_scratch *ret,
		      struct afs_error *err);
