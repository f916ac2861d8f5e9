/* Naming a workspace's commits, looking at them, and going back to one. */
#pragma once

#include "workspace/entry.h"
#include "workspace/workspace.h"

#define AFS_SNAPSHOTS_MAX 1000

/* Hears of changes that did not come from whoever caches the files. Called with no lock held. */
struct afs_observer {
	void (*name_changed)(void *arg, uint64_t dir, const char *name);
	void (*inode_changed)(void *arg, uint64_t ino);
	void *arg;
};

enum afs_snapshot_action {
	AFS_SNAPSHOT_CREATE, /* -EEXIST if the name is taken */
	AFS_SNAPSHOT_REPLACE,
	AFS_SNAPSHOT_DELETE,
};

/* Saves everything, then names the commit `at`, or with NULL the newest. *ret_commit is its number. */
int afs_workspace_snapshot(struct afs_workspace *ws, struct afs_call *call, const char *name, const char *at,
			   enum afs_snapshot_action action, uint64_t *ret_commit);

/* Exempts the session from expiry, or ends that. */
int afs_workspace_keep(struct afs_workspace *ws, struct afs_call *call, bool kept);

/* Saves everything as commit *ret_previous, then makes a commit with the files of `at`. Changes wait
 * meanwhile. Files that were held and whose content it changes get new handles. observer may be NULL. */
int afs_workspace_rollback(struct afs_workspace *ws, struct afs_call *call, const char *at,
			   const struct afs_observer *observer, uint64_t *ret_previous);

/* A read-only workspace of the last confirmed commit, which must be freed before ws is. It makes no request.
 */
struct afs_workspace *afs_workspace_committed(struct afs_workspace *ws);

/* The same, of the commit that the session was forked from; NULL if it is no fork. */
int afs_workspace_origin(struct afs_workspace *ws, struct afs_workspace **ret, struct afs_error *err);

/* The same, of a commit in hand. It borrows reader, starts no thread and is no access. */
struct afs_workspace *afs_workspace_of(struct afs_reader *reader, const char *session,
				       const struct afs_entry *commit);

/* The tree of a read-only workspace, for one thread. */
struct afs_view afs_workspace_view(struct afs_workspace *ws, struct afs_call *call);
