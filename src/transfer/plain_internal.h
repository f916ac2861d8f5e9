/* What the files behind plain.h share. Paths are relative both to the workspace's root and to ID/. */
#pragma once

#include <stdatomic.h>

#include "transfer/plain.h"
#include "transfer/plain_record.h"
#include "transfer/walk.h"

#define AFS_PLAIN_WIDTH 16

struct afs_plain_listing {
	GThread *thread;
	GHashTable *objects; /* path to struct afs_object_info */
	struct afs_error err;
};

struct afs_plain {
	struct afs_store *store;
	char *prefix;
	struct afs_workspace *ws;

	GMutex turn; /* held, across requests, by whoever changes records; it guards the next four */
	struct afs_plain_listing early;
	bool ahead_of_commit; /* records may describe files that are not committed */
	bool origin_known;
	struct afs_workspace *origin; /* what the session was forked from, or NULL */

	GMutex lock; /* taken under the workspace's; it guards the rest */
	GCond wake;
	GThread *thread;
	bool committed; /* since the thread last looked */
	atomic_bool stopping;
	GPtrArray *problems[AFS_PLAIN_SIDES];
};

/* For a task that runs beside others on behalf of call. */
static inline struct afs_call afs_plain_task_call(const struct afs_call *call)
{
	return (struct afs_call){ .may_wait = true, .abandoned = call->abandoned, .arg = call->arg };
}

/* -EINTR once the call is abandoned. */
int afs_plain_check_wanted(struct afs_call *call);
/* Whether a failure is the store's or the session's, so that the next file would fare no better. */
bool afs_plain_is_general(int rc);

GPtrArray *afs_plain_problems_new(void);
/* Tasks may share problems. */
void afs_plain_problem_add(struct afs_plain *plain, GPtrArray *problems, const char *path, uint64_t stamp,
			   const char *reason);
const struct afs_plain_problem *afs_plain_problem_find(const GPtrArray *sorted, const char *path);
void afs_plain_problems_set(struct afs_plain *plain, enum afs_plain_side side, GPtrArray *problems);

/* Whether a fork started with this content at path. The caller has the turn. */
int afs_plain_is_inherited(struct afs_plain *plain, struct afs_call *call, const char *path, uint64_t stamp);

/* Follows no link. -ENOENT, -ENOTDIR: there is no such path. */
int afs_plain_find(struct afs_workspace *ws, struct afs_call *call, const char *path, struct stat *ret,
		   uint64_t *ret_stamp);

/* Fills in the size and digest of a file. */
int afs_plain_digest_file(struct afs_workspace *ws, struct afs_call *call, const char *path,
			  const struct stat *st, struct afs_plain_content *content);
/* Looks at path's object, and changes record if it is gone or has the content of one of the record's uploads.
 * Returns whether record now describes what is there; 0 means that the object is someone else's. */
int afs_plain_recognise(struct afs_plain *plain, struct afs_call *call, const char *path,
			struct afs_plain_record *record);

/* Publishes files that have stopped changing. Returns whether others are left for later. */
int afs_plain_publish_settled(struct afs_plain *plain, struct afs_call *call);
