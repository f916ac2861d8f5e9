/* Saves what a dead daemon left in the state directory, without mounting. */
#pragma once

#include "cache/cache.h"
#include "store/store.h"

struct afs_drain_config {
	struct afs_store *store;
	struct afs_cache *cache; /* may be NULL */
	const char *state_dir, *session;
	bool single_writer;
};

struct afs_drained {
	uint64_t commit; /* of the session, if work was replayed onto it; or 0 */
	bool closed;     /* the session is closed, and the dead daemon's lease is free */
	char *rescued;   /* says where work went that could not go into the session; or NULL */
};

/* Never displaces another writer, not even one whose lease has lapsed. Fails if anything stays in the
 * journal; result, which starts zeroed, says even then what was done, and the caller frees its string. */
int afs_drain(const struct afs_drain_config *config, struct afs_drained *result, struct afs_error *err);
