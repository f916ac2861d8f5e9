/* Mounting, for both agentfs mount and mount.agentfs. */
#pragma once

#include "cli.h"

/* Where the two differ. */
struct mount_manners {
	bool has_default_store;
	int usage_status, failure_status;
	bool fake; /* check the arguments and mount nothing */
};

/* Returns the exit status. Unless in the foreground it returns twice: in the caller once the mount is
 * usable, and in the daemon when that ends. */
int run_mount(struct invocation *invocation, const struct mount_manners *manners);
