/* The hits that the index has not heard of yet, kept in memory so that a read writes nothing.
 * Threads: all calls may overlap. */
#pragma once

#include "cache/database.h"

/* Starts zeroed. */
struct afs_cache_uses {
	GMutex lock;
	GHashTable *order; /* lock; from an id's text to the number of its last hit, or NULL */
	size_t count;      /* lock */
};

void afs_cache_uses_note(struct afs_cache_uses *uses, const struct afs_cache_id *id);
/* Moves them into the index, in their order. */
void afs_cache_uses_save(struct afs_cache_uses *uses, struct afs_db *db);
void afs_cache_uses_clear(struct afs_cache_uses *uses);
