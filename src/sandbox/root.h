/* What a sandbox sees of files, its workspace aside: a read-only root and the scratch space. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define AFS_SANDBOX_UID 1000 /* and its group */

struct afs_root_config {
	const char *dir; /* the sandbox's own; gets rootfs/ and cache/ */
	const char *state_dir;
	const char *image; /* from afs_image_resolve(); NULL for the host's toolchain */
	const char *hostname;
	uint64_t tmp_bytes, shm_bytes, cache_bytes, memory_bytes;
	uid_t host_uid; /* what AFS_SANDBOX_UID is on the host */
	gid_t host_gid;
	bool gvisor;
};

/* Builds the root, in a few milliseconds; it may run on a thread. The caller owns *ret:
 *   "root", "mounts"                for the OCI configuration; append the workspace and init to the mounts
 *   "maskedPaths", "readonlyPaths"  for its "linux"
 *   "env"                           an object: what every command's environment starts from
 *   "cache"                         {"backing": "disk" or "memory", "bytes"}, for inspect
 * The root has an empty /workspace, and DIR/rootfs stays writable from outside for more mount points. */
int afs_root_create(const struct afs_root_config *config, json_t **ret, struct afs_error *err);

/* Takes /cache out of the host's mount table; its disk space then goes when the sandbox does. Call it once
 * init runs, and before removing any sandbox's directory, an orphan's too. It may be repeated, and may block
 * for some 30 ms if no sandbox holds the mount. */
void afs_root_detach(const char *dir);
