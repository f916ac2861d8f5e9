/* Who owns the files of a mount. */
#pragma once

#include <sys/stat.h>

#include "base/settings.h"

/* Agents run as this user and group, and root mounts for them. */
#define AFS_AGENT_ID 1000

struct afs_idmap {
	bool mapped;       /* everything belongs to uid and gid; otherwise owners are real */
	uint32_t uid, gid; /* in either case, the owner of a new session's root */
};

/* For a mount made by own_uid and own_gid. -EINVAL: the settings contradict each other. */
int afs_idmap_choose(const struct afs_settings *settings, uint32_t own_uid, uint32_t own_gid,
		     struct afs_idmap *ret, struct afs_error *err);

/* Turns stored attributes into those that the kernel sees. */
void afs_idmap_present(const struct afs_idmap *map, bool is_root_directory, struct stat *st);
