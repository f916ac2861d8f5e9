/* A pin, kept under a session, says that a fork depends on one of its commits. */
#pragma once

#include "workspace/entry.h"

int afs_pin_write(struct afs_store *store, const struct afs_origin *origin, const char *child,
		  struct afs_error *err);
int afs_pin_remove(struct afs_store *store, const struct afs_origin *origin, const char *child,
		   struct afs_error *err);
/* False if body is not a pin that this release understands. */
bool afs_pin_parse(struct afs_bytes body, struct afs_commit_id *ret);
