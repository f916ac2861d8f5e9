/* What the files behind cgroup.h share. */
#pragma once

#include "sandbox/cgroup.h"

struct afs_cgroup {
	bool v2;
	char *name, *oci_path;
	/* Its directory in each hierarchy, by controller. The runtime joins them all, so all are removed. */
	json_t *dirs;
};

/* With version 2 the controller makes no difference. NULL if the host lacks it. */
const char *afs_cgroup_dir(const struct afs_cgroup *cgroup, const char *controller);
/* The caller frees it. NULL if it cannot be read. */
char *afs_cgroup_read(const char *dir, const char *file);
/* 0 or a negative errno, which is left in errno too. */
int afs_cgroup_write(const char *dir, const char *file, const char *format, ...) G_GNUC_PRINTF(3, 4);
