/* Finds out which conditions on writes a store enforces, by trying them. */
#pragma once

#include "store/store.h"

enum afs_conditions {
	AFS_CONDITIONS_NONE,
	AFS_CONDITIONS_CREATE_ONLY,
	AFS_CONDITIONS_ALL, /* If-Match too */
};

/* Writes and removes a small object under _agentfs/doctor/. */
int afs_store_probe_conditions(struct afs_store *store, enum afs_conditions *ret, struct afs_error *err);
/* A new key for such an object. The caller frees it. */
char *afs_new_probe_key(void);
