/* Deleting on a person's request, from this host. */
#pragma once

#include "host/host.h"
#include "lifecycle/retire.h"

/* Saves what a dead mount left, then does afs_retire_remove().
 * -EBUSY: the session is mounted or being written. -ENOENT: it never existed, and include_plain is not set.
 */
int afs_host_remove(const struct afs_host *host, const char *session, bool include_plain,
		    struct afs_retired *result, struct afs_error *err);

struct afs_survivor {
	const char
		*kind; /* "fork", "object", "version", "file", or "unknown" for what could not be checked */
	char *name;
};

/* The same, but nothing is saved or published, and the plain objects and all that this host has of the
 * session go too. *ret is a GArray of struct afs_survivor, which frees its own members. */
int afs_host_purge(const struct afs_host *host, const char *session, bool include_plain,
		   struct afs_retired *result, GArray **ret, struct afs_error *err);
