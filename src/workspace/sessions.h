/* The sessions of a store. */
#pragma once

#include "store/store.h"

struct afs_session_summary {
	char *id;
	int64_t accessed_ms; /* by the store's clock */
	bool kept;
	bool tiered; /* since that access */
	/* The rest is set only when details are asked for. */
	bool in_use; /* a writer holds its lease */
	uint64_t commit, inodes, bytes;
	char *problem; /* why the details could not be read, or NULL */
};

/* A GArray of struct afs_session_summary, sorted by id, which frees its own members. Details cost a few
 * requests a session, made in parallel. Listing does not count as access. */
int afs_sessions_list(struct afs_store *store, bool details, GArray **ret, struct afs_error *err);
