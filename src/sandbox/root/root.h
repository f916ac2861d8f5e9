/* The files that a sandbox is given besides its workspace: a root, and /cache. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define AFS_SANDBOX_UID 1000 /* and its group */

struct afs_root_config {
	const char *dir; /* an empty place on a tmpfs that the runtime can reach */
	const char *state_dir;
	const GPtrArray
		*private_paths; /* a root that would show one, or state_dir, is refused. May be NULL */
	const char *image;      /* from afs_image_resolve(); NULL for the host's toolchain */
	const char *hostname;
	uint64_t cache_bytes, memory_bytes;
	uid_t host_uid; /* what AFS_SANDBOX_UID is to the caller */
	gid_t host_gid;
	bool rootless;
};

/* Mounts both under dir. The caller has a mount namespace of its own, whose end frees them, disk space
 * included. The caller owns *ret:
 *   "root"    its path. It is writable, for more mount points, so the runtime must make it read-only
 *   "mounts"  for the OCI configuration
 *   "env"     an object: what every command's environment starts from
 *   "cache"   {"backing": "disk" or "memory", "bytes"} */
int afs_root_create(const struct afs_root_config *config, json_t **ret, struct afs_error *err);
