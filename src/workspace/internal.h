/* What the files of an open workspace share. */
#pragma once

#include "workspace/files.h"
#include "workspace/generation.h"
#include "workspace/readahead.h"
#include "workspace/staging.h"
#include "workspace/writer.h"

/* The state of saving, under the workspace's lock. */
struct afs_saving {
	GThread *thread;
	GCond wake;        /* for the thread */
	GCond progress;    /* for those who wait on it */
	bool busy;         /* someone is using the writer, without the lock */
	unsigned amenders; /* waiting for their turn at the writer */
	bool unconfirmed;  /* the writer has a pending entry */
	uint64_t wanted;   /* someone waits for the generations up to this sequence number */
	int64_t progress_ms;
	uint64_t commit, commits;
	struct afs_error last_error;
	struct afs_entry *manifest; /* as last confirmed */
	GList *labels;              /* that it lacks yet */
	bool closing, closed;
	bool displaced;
	char rescued[sizeof(((struct afs_workspace_status *)0)->rescued)];
	bool rescue_done; /* the generations are in a fork, and only serve reads */
};

struct afs_keeping {
	GThread *thread;
	GCond wake;
	struct afs_lease lease;
	int64_t renewed_ms;
	uint64_t traffic; /* at the last tick */
	bool was_idle;
};

/* Under the workspace's lock, but for the thread, which is the keeper's. */
struct afs_tidying {
	GThread *thread;
	bool running;
	uint64_t commit, written; /* when it last began */
	int64_t ended_ms;
};

struct afs_workspace {
	struct afs_workspace_config config; /* with the defaults filled in; its strings are our own */
	struct afs_reader *reader;
	/* Both NULL when read-only. */
	struct afs_staging *staging;
	struct afs_writer *writer;
	bool created;
	bool borrows_reader;
	uint64_t incarnation;
	struct afs_origin origin;

	/* Never held across a request to the store. It guards all that follows. */
	GMutex lock;
	struct afs_state state; /* of the last confirmed commit */
	uint64_t state_version; /* counts its replacements */
	struct afs_page *leaf;  /* of state: where the last operation ended, and the next is likely to look */
	struct afs_generation *sealed; /* on its way to the store, or NULL */
	struct afs_generation *active; /* takes new changes; NULL when read-only */
	GByteArray *change;            /* the running operation's */
	GHashTable *holds;
	uint64_t held_orphans;
	int64_t orphaned_ms; /* when the last of them lost its name */
	GHashTable *handles; /* by inode number, those whose version is not 0 */
	GArray *replaced;    /* while a rollback has changes waiting: the files whose content it replaces */
	bool orphans_left;   /* some may have no hold */
	bool reserve_in_use; /* the disk is full, and only deletions may have what is left */
	uint64_t next_stamp;
	struct afs_readahead readahead;
	struct afs_warmup *warmup; /* may be NULL */
	struct afs_saving saving;
	struct afs_keeping keeping;
	struct afs_tidying tidying;
	bool stopping;
};

static inline struct afs_usage afs_workspace_usage(const struct afs_workspace *ws)
{
	return ws->active ? ws->active->changes.usage : ws->state.usage;
}

static inline uint64_t afs_workspace_staged_bytes(const struct afs_workspace *ws)
{
	return (ws->active ? ws->active->size : 0) + (ws->sealed ? ws->sealed->size : 0);
}

/* The sequence number of the generation that holds the last change. */
static inline uint64_t afs_last_changed(const struct afs_workspace *ws)
{
	return ws->active->lineage.sequence - (ws->active->size == 0);
}

/* Of the commit that holds, or will hold, all changes so far. */
static inline struct afs_lineage afs_current_lineage(const struct afs_workspace *ws)
{
	return ws->active->size ? ws->active->lineage : ws->active->parent;
}
