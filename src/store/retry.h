/* A store that repeats another store's calls while they fail with -EAGAIN, for as long as its patience lasts.
 * Listings and removals resume where they stopped, and progress renews the patience. */
#pragma once

#include "store/backend.h"

/* A store that makes one attempt a call. Its upload, list_uploads and list_versions cannot be repeated as a
 * whole, so they retry each of their own steps. */
struct afs_attempt_store {
	struct afs_store store;
	struct afs_store
		*front; /* the wrapper, whose patience, abort flag and counters are the ones in use */
	_Atomic size_t remove_batch; /* how many keys one attempt can remove */
};

/* Takes inner. */
struct afs_store *afs_retry_store_wrap(struct afs_attempt_store *inner);

struct afs_retry {
	struct afs_store *store; /* the wrapper */
	int64_t since_ms;
	unsigned failures;
};

struct afs_retry afs_retry_start(struct afs_store *store);
/* Waits and returns true if the attempt that ended with rc should be repeated. Otherwise a failure is in err.
 */
bool afs_retry_again(struct afs_retry *retry, int rc, struct afs_error *err);

/* The body of a function that evaluates attempt until it has a final result. */
#define AFS_RETURN_RETRIED(store, attempt, err)                                                              \
	struct afs_retry retry = afs_retry_start(store);                                                     \
	int rc = afs_store_check_running(store, err);                                                        \
	if (rc == 0)                                                                                         \
		do                                                                                           \
			rc = (attempt);                                                                      \
		while (afs_retry_again(&retry, rc, err));                                                    \
	return rc < 0 ? afs_error_result(err) : rc
