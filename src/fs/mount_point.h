/* The directory under a mount: making it, mounting on it and unmounting. */
#pragma once

#include "base/cleanup.h"
#include "base/mount_table.h"
#include "fs/loop.h"

struct afs_mount_point {
	char *path; /* canonical */
	int fd;     /* the bare directory, or -1 for /dev/fd/N */
	bool made;  /* by us, and not yet mounted on */
};

/* N if path is /dev/fd/N, which stands for a FUSE device that another process has mounted. Otherwise -1. */
int afs_mount_point_descriptor(const char *path);
/* -EINVAL for an empty path, or such a descriptor that cannot serve. Call it before opening any file. */
int afs_mount_point_check(const char *path, struct afs_error *err);

/* Makes the directory if need be, without write permission, so that programs fail after an unmount instead
 * of writing to the local disk. Clears a dead agentfs mount. Refuses any other mount, and any content. */
int afs_mount_point_open(const char *path, struct afs_mount_point **ret, struct afs_error *err);
/* Removes a directory that was made for a mount that never came. */
void afs_mount_point_free(struct afs_mount_point *point);
AFS_DEFINE_AUTO(afs_mount_point, afs_mount_point_free)

/* afs_loop_start() on that directory. A failure leaves no mount. */
int afs_mount_point_mount(struct afs_mount_point *point, const struct afs_loop_config *config,
			  struct afs_loop **ret, struct afs_error *err);

/* Removes every mount of source from this namespace. Unless lazy, -EBUSY if one is in use. */
int afs_unmount(const char *source, bool lazy, struct afs_error *err);

/* Unmounts an agentfs mount if its daemon has died. 1: it had. 0: it is alive, or we cannot tell. */
int afs_mount_clear_if_dead(const struct afs_mount *mount, struct afs_error *err);
