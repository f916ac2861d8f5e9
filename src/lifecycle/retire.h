/* What the sweeper and `agentfs rm` do to one session. Each call judges the session afresh from the store,
 * may overlap any other here or on another host, and is finished by a later one if it is cut short. They
 * write and remove the marks of marks.h themselves. */
#pragma once

#include "cache/cache.h"
#include "workspace/marks.h"

#define AFS_TIER_BYTES_MIN (128 * AFS_KIB)

struct afs_retire {
	struct afs_store *store;
	struct afs_cache *cache; /* may be NULL, which costs a request for each opening */
	const char *state_dir;   /* for a journal, when output/ has yet to be published */
	const char *session;
	bool single_writer;
	bool dry_run;       /* writes nothing, and reports what it would have done */
	bool include_plain; /* deleting also takes the idle plain objects outside output/ that are no inputs
			     */
	/* By the store's clock. A session that was accessed later is left alone. */
	int64_t idle_since_ms;

	/* For afs_retire_tidy(): */
	const char *storage_class; /* NULL tiers nothing */
	uint64_t tier_bytes_min;   /* if above AFS_TIER_BYTES_MIN */
	bool drop_history;
};

enum afs_retire_outcome {
	AFS_RETIRE_ABSENT,   /* the id never was a session */
	AFS_RETIRE_IN_USE,   /* a writer has it, or came meanwhile */
	AFS_RETIRE_ACCESSED, /* after idle_since_ms */
	AFS_RETIRE_UNCLOSED, /* its writer died, so it is not tidied */
	AFS_RETIRE_KEPT,     /* it is exempt from expiry */
	AFS_RETIRE_TIDIED,
	AFS_RETIRE_DELETED,     /* by this call */
	AFS_RETIRE_CLEARED,     /* it had been deleted before, and this call saw to what was left */
	AFS_RETIRE_UNPUBLISHED, /* all is deleted but output/, which stays packed; note says why */
};

struct afs_retire_amount {
	uint64_t objects, bytes;
};

struct afs_retired {
	enum afs_retire_outcome outcome;
	struct afs_retire_amount deleted; /* packs and log entries */
	struct afs_retire_amount plain;   /* deleted too */
	struct afs_retire_amount tiered;
	struct afs_retire_amount left; /* the packs and commits that stay */
	uint64_t pins;                 /* that stay */
	bool kept;
	bool class_refused; /* by the store, as note says. The rest was done. */
	char note[sizeof(((struct afs_error *)0)->msg)];
};

/* Each fills in result even if it fails. On a session that is already deleted, each does what
 * afs_retire_finish() does. A session that is left alone is an outcome, and no failure. */

/* Collects a closed session's garbage, having dropped its history and repacked if that is asked, and tiers
 * its large packs. It is not an access. */
int afs_retire_tidy(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err);

/* Publishes what output/ lacks, then deletes the session and its unchanged inputs. What forks need stays,
 * under AFS_MARK_EXPIRED. If no fork needs anything, the session's own pin on its parent goes too. With
 * include_plain it also works on a prefix that is no session. */
int afs_retire_expire(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err);

/* For a session with AFS_MARK_EXPIRED: frees what no fork needs any more. It never deletes a session that has
 * files (AFS_RETIRE_ACCESSED). It is worth calling unless the session has pins and each one's child is live
 * or itself marked as expired. */
int afs_retire_finish(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err);

/* As afs_retire_expire(), whether or not the session is idle or kept. */
int afs_retire_remove(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err);
