/* The configuration that an OCI runtime isolates a sandbox by. */
#pragma once

#include "sandbox/stage.h"

/* root is from afs_root_create(). The limits are not in it: they are on the cgroup already. The caller owns
 * it. */
json_t *afs_oci_config(const struct afs_spec *spec, const struct afs_stage *stage, const json_t *root,
		       const GPtrArray *shares, const char *cgroup_path);

#define AFS_SANDBOX_HOSTNAME "sandbox"
