/* Prefixes of plain objects that are not sessions. */
#pragma once

#include "store/store.h"

/* Returns whether ID/ has objects outside output/, and none of those was written after since_ms. False for a
 * prefix that holds another store. */
int afs_prefix_is_abandoned(struct afs_store *store, const char *id, int64_t since_ms, struct afs_error *err);
