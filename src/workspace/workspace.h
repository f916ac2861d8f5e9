/* One open session: its life cycle. File operations are in files.h.
 * Threads: all calls but afs_workspace_close() and afs_workspace_free() may overlap. */
#pragma once

#include "base/call.h"
#include "cache/cache.h"
#include "store/store.h"
#include "workspace/budget.h"
#include "workspace/contention.h"

#define AFS_STAGING_DEFAULT (8 * AFS_GIB)

struct afs_head;
struct afs_ref_name;
struct afs_workspace;

struct afs_reader;

struct afs_workspace_config {
	struct afs_store *store; /* borrowed */
	struct afs_cache *cache; /* borrowed; may be NULL */
	struct afs_reader
		*reader;       /* borrowed, to share what is fetched with another workspace; may be NULL */
	const char *state_dir; /* journals go in its journals/ folder; unused when read-only */
	const char *session;
	const char *at; /* a commit number or snapshot name, which implies read_only; NULL for the newest */
	bool read_only; /* implies must_exist */
	bool must_exist;
	const struct afs_ref_name
		*from; /* creates the session as a fork of this, or is -ENOTEMPTY; may be NULL */
	uint32_t root_uid, root_gid; /* the owner of a new session's root */
	struct afs_contention contention;
	/* Makes it housekeeping, which opens only on this head, is no access, and gives way to any writer. */
	const struct afs_head *after;
	bool fsync_local;                   /* afs_workspace_fsync() stops at the local disk */
	uint64_t quota_bytes, quota_inodes; /* 0: none */
	/* 0 gives each its default. */
	int64_t deadline_ms;    /* how long a sync or cold read waits without progress */
	uint64_t staging_bytes; /* writes wait while the journal is larger */
	uint64_t memory_bytes;
	/* Hears of each confirmed commit, under the workspace's lock. May be NULL. */
	void (*on_commit)(void *arg);
	void *on_commit_arg;
};

struct afs_workspace_status {
	bool created; /* by this open */
	uint64_t epoch, commit;
	uint64_t inodes, bytes;
	uint64_t unsaved_bytes;
	int64_t unsaved_age_ms;                     /* -1 when all is saved */
	uint64_t commits, cache_hits, cache_misses; /* since this open */
	struct afs_error last_error;                /* why saving fails now; code is 0 while it works */
	bool displaced;                             /* another writer has taken the session over */
	char rescued[512]; /* says where work went that could not go into the session; or is empty */
};

/* Creates the session if need be. Starts threads, so fork first. If a process on this host is still
 * saving the session, waits for it. -ENOENT: no such session or commit. -EBUSY: another writer has it. */
int afs_workspace_open(const struct afs_workspace_config *config, struct afs_workspace **ret,
		       struct afs_error *err);

/* Returns once every operation that finished before the call is in the store. On failure it stays queued. */
int afs_workspace_sync(struct afs_workspace *ws, struct afs_call *call);
/* The same, and the session's history keeps the commit under that label, unless it has one. If the commit was
 * already made, the label goes with the next entry. */
int afs_workspace_sync_labelled(struct afs_workspace *ws, struct afs_call *call, const char *label);
/* The same, but the label is in the store on return, which takes another entry only if the commit was already
 * made. If nothing has changed since the last labelled commit, *ret_commit is that one, and no request is
 * made. */
int afs_workspace_commit_labelled(struct afs_workspace *ws, struct afs_call *call, const char *label,
				  uint64_t *ret_commit);
/* What fsync(2) does: a sync, or with fsync_local a flush of the journal. */
int afs_workspace_fsync(struct afs_workspace *ws, struct afs_call *call);

/* Renews the lease if that is due, and frees idle buffers. A thread does this, unless there are none. */
void afs_workspace_tend(struct afs_workspace *ws);

/* Says that a close is coming, so that a new mount waits instead of being refused. */
void afs_workspace_stop_serving(struct afs_workspace *ws);

/* Stops serving, saves everything, marks the session closed and frees its lease. No file operation may
 * follow. May be called again after a failure. */
int afs_workspace_close(struct afs_workspace *ws, struct afs_error *err);

/* Without a successful close this is a crash: what is unsaved stays in the journal. */
void afs_workspace_free(struct afs_workspace *ws);
AFS_DEFINE_AUTO(afs_workspace, afs_workspace_free)

const struct afs_budget *afs_workspace_budget(const struct afs_workspace *ws);

/* Makes no request, and may overlap afs_workspace_close(). */
struct afs_workspace_status afs_workspace_status(struct afs_workspace *ws);
