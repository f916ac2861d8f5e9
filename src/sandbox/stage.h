/* The supervisor's own namespaces, and the tmpfs in them where a sandbox is put together. Whatever is mounted
 * there goes when the last process does, and the runtime can reach it, as it cannot the state directory. */
#pragma once

#include <sys/types.h>

#include "sandbox/spec.h"

#define AFS_STAGE_INIT "/.agentfs-init"

/* The paths are owned. */
struct afs_stage {
	char *dir;
	char *workspaces; /* becomes /workspace. Mounts made in it later appear inside, except under gVisor */
	char *workspace, *current; /* in it */
	/* What the sandbox's user and group are outside. Its root, which nothing runs as, is one less. */
	uid_t host_id;
	uid_t real_host_id;             /* the same as the whole host sees it */
	int uid_claim_fd, gid_claim_fd; /* keep other sandboxes from those ids */
	bool rootless;
};

#define AFS_STAGE_UNUSED                                                                                     \
	{                                                                                                    \
		.uid_claim_fd = -1, .gid_claim_fd = -1                                                       \
	}

/* Call it with one thread. An ordinary user becomes root of a new user namespace. Clear it whatever the
 * result. */
int afs_stage_enter(struct afs_stage *stage, const struct afs_spec *spec, struct afs_error *err);
/* Puts agentfs-init in the sandbox's root, at AFS_STAGE_INIT, and makes the root read-only. */
int afs_stage_seal_root(const char *root, struct afs_error *err);
/* Shows the mounted workspace as "current" too. */
int afs_stage_bind_current(const struct afs_stage *stage, struct afs_error *err);
/* Fails unless this user has the subordinate ids that a rootless sandbox needs. */
int afs_stage_check_ids(struct afs_error *err);
void afs_stage_clear(struct afs_stage *stage);
