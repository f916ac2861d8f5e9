/* The system's resolver, on threads. */
#pragma once

#include "sandbox/egress/target.h"

#define AFS_LOOKUP_ADDRESSES_MAX 16

struct afs_lookup {
	unsigned count; /* 0: the name has no address, or no server answered */
	struct afs_address addresses[AFS_LOOKUP_ADDRESSES_MAX];
};

/* Returns a socket on which one struct afs_lookup will arrive, or a negative errno. Closing it abandons the
 * lookup. Only with may_search does the resolver try the name under this host's search domains. */
int afs_lookup_start(const struct afs_target *target, bool may_search);
