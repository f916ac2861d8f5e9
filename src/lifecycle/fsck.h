/* Checks sessions in a store. It writes nothing there, so it does not count as an access. */
#pragma once

#include "cache/cache.h"
#include "store/store.h"

#define AFS_FSCK_PROBLEMS_MAX 10000

struct afs_fsck_config {
	struct afs_store *store;
	struct afs_cache *cache;     /* for tree pages; may be NULL, and is not used with read_data */
	const char *const *sessions; /* ends with NULL; NULL for all */
	bool read_data;              /* check every frame, not only that its object exists */
};

struct afs_fsck_problem {
	uint64_t commit; /* the newest that has the problem; 0 if it is no commit's */
	char *path;      /* NULL if it is no one file's */
	char *message;
};

struct afs_fsck_session {
	char *id;
	uint64_t commit, inodes, bytes; /* of the newest commit */
	uint64_t commits;               /* how many were checked */
	bool deleted;                   /* but forks use its data; their checks cover that */
	GPtrArray *problems;            /* of struct afs_fsck_problem, newest commit first */
	bool more_problems;             /* than AFS_FSCK_PROBLEMS_MAX */
};

/* A GPtrArray of struct afs_fsck_session, which frees its own members. Damage is a result; a store that
 * cannot be read, or a named session that does not exist, is a failure. */
int afs_fsck(const struct afs_fsck_config *config, GPtrArray **ret, struct afs_error *err);
