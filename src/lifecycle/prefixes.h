/* Plain objects that belong to no session of this store. */
#pragma once

#include "store/store.h"

/* Returns whether ID/ has objects outside output/, and none of those was written after since_ms. False for a
 * prefix that holds another store. */
int afs_prefix_is_abandoned(struct afs_store *store, const char *id, int64_t since_ms, struct afs_error *err);

/* The set of the prefixes, at or below this ID/ and outside its output/, at which other stores begin. */
int afs_prefix_find_stores(struct afs_store *store, const char *prefix, GHashTable **ret,
			   struct afs_error *err);
bool afs_prefix_is_in_stores(GHashTable *stores, const char *key);
