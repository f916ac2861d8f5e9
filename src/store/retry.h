/* A store that repeats another store's calls while they fail with -EAGAIN, for as long as its patience lasts.
 * Listings and removals resume where they stopped, and progress renews the patience. */
#pragma once

#include "store/store.h"

/* A store that makes one attempt a call. */
struct afs_attempt_store {
	struct afs_store store;
	struct afs_store
		*front; /* the wrapper, whose patience, abort flag and counters are the ones in use */
	_Atomic size_t remove_batch; /* how many keys one attempt can remove */
};

/* Takes inner. */
struct afs_store *afs_retry_store_wrap(struct afs_attempt_store *inner);
