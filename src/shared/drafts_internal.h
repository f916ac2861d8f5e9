/* A draft's mutex is held across requests, and is taken before the table's, which never is. */
#pragma once

#include "shared/draft_file.h"
#include "shared/drafts.h"
#include "shared/locks_internal.h"

struct afs_drafts {
	struct afs_drafts_config config;
	struct afs_store *store;
	struct afs_locks *locks;
	char *state_dir;
	GThread *retrier;

	GMutex mutex; /* for the rest */
	GCond unclaimed, stop;
	GHashTable *all;     /* a set, with those that have lost their name */
	GHashTable *by_path; /* of those that have not */
	GHashTable *claims;  /* paths being opened, removed or renamed */
	struct afs_drafts_status totals;
	uint64_t staged_bytes;
	_Atomic bool stopping;
};

enum afs_draft_change {
	AFS_DRAFT_SAVED,
	AFS_DRAFT_EMPTIED, /* by O_TRUNC, and nothing else */
	AFS_DRAFT_CHANGED,
};

struct afs_draft {
	struct afs_drafts *drafts;
	unsigned users; /* drafts->mutex; 0: it is owed to the store */

	/* Changed with both mutexes held, so either allows a read. */
	char *path; /* where uploads go */
	struct afs_object_info info;
	enum afs_draft_change change;
	int64_t unsaved_since_ms; /* monotonic */
	uint64_t staged_bytes;    /* its share of the table's */
	struct afs_error failure; /* of the last upload */

	GMutex mutex; /* for the rest */
	struct afs_lock *lock;
	struct afs_draft_file *file;
	bool is_loaded;   /* file has the content; until then info describes the object */
	bool is_recorded; /* as not whole */
	bool is_copy;     /* path is a conflict copy's */
	bool is_unlinked;
};

/* Keeps this mount's other opens, removals and renames off one path or two. second may be NULL. */
struct afs_claim_on_paths {
	struct afs_drafts *drafts;
	const char *first, *second;
};

int afs_drafts_claim(struct afs_drafts *drafts, const char *first, const char *second, struct afs_call *call,
		     struct afs_claim_on_paths *ret);
void afs_drafts_unclaim(struct afs_claim_on_paths *claim);
#define AFS_AUTO_CLAIM __attribute__((cleanup(afs_drafts_unclaim))) struct afs_claim_on_paths

/* Tells on_object. An empty ETag is a missing object. */
void afs_drafts_announce(struct afs_drafts *drafts, const char *key, const struct afs_object_info *info);
/* afs_draft_open() for a caller that has claimed path. */
int afs_draft_open_claimed(struct afs_drafts *drafts, const char *path, int flags, struct afs_call *call,
			   struct afs_draft **ret);
/* Closes a reference that the library took for itself, and logs a failure. Takes NULL. */
void afs_draft_drop(struct afs_draft *draft);
AFS_DEFINE_AUTO(afs_draft, afs_draft_drop)

/* These take the draft's mutex. The first locks the object and reads its newest version into a new draft. */
int afs_draft_start(struct afs_draft *draft, int flags, struct afs_call *call);
int afs_draft_empty(struct afs_draft *draft, struct afs_call *call);

/* The caller of these holds the draft's mutex. The first counts it as that size, or is -ENOSPC. */
int afs_draft_make_room(struct afs_draft *draft, uint64_t size, struct afs_error *err);
int afs_draft_load(struct afs_draft *draft, struct afs_error *err);
/* The object at path is now info, and has the draft's bytes. */
void afs_draft_note_saved(struct afs_draft *draft, const struct afs_object_info *info);
/* Takes it out of by_path. The caller holds the table's mutex too. */
void afs_draft_unname(struct afs_draft *draft);
