/* The FUSE callbacks of a session mount. A node id is an inode number. Nothing changes behind the kernel's
 * back, so it may cache names, attributes and pages for ever. It checks permissions and keeps the locks. */
#pragma once

#include "base/idmap.h"
#include "fs/libfuse.h"
#include "workspace/workspace.h"

/* The callbacks' userdata. */
struct afs_session_fs {
	struct afs_workspace *ws;
	struct afs_idmap idmap;
};

struct fuse_lowlevel_ops afs_session_ops(void);
