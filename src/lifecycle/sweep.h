/* One pass over a store: finds from its listings what is due, and has retire.h do it. Any number may run at
 * once. It works with afs_system.threaded false. */
#pragma once

#include "lifecycle/policy.h"

enum afs_sweep_action {
	AFS_SWEEP_EXPIRED,
	AFS_SWEEP_CLEARED, /* what an earlier deletion left, or plain objects */
	AFS_SWEEP_TIERED,
	AFS_SWEEP_TIDIED,  /* collected, with nothing to tier */
	AFS_SWEEP_SKIPPED, /* it seemed due, and was left alone for the reason in its outcome */
	AFS_SWEEP_FAILED,
	AFS_SWEEP_ACTIONS,
};

struct afs_swept {
	const char *session;
	enum afs_sweep_action action;
	const struct afs_retired *result;
	const char *problem; /* if it failed */
};

struct afs_sweep_config {
	/* Its store, cache, state_dir, single_writer, dry_run and include_plain are used. */
	struct afs_retire retire;
	const struct afs_settings *settings; /* the policy */
	unsigned jobs;
	uint64_t shard, shards; /* from 0; no shards means all */
	bool thorough;          /* also looks at every id that has ever been used */
	bool limits_deletes;
	uint64_t max_delete;
	int64_t abort_uploads_after_ms; /* 0 leaves uploads alone */

	/* Either may be NULL. Calls do not overlap. */
	void (*on_session)(void *arg, const struct afs_swept *swept);
	void (*on_warning)(void *arg, const char *message);
	void *arg;
};

struct afs_sweep_report {
	uint64_t sessions; /* live ones, in the shard */
	uint64_t actions[AFS_SWEEP_ACTIONS];
	uint64_t deferred;      /* due to be deleted, but over max_delete */
	uint64_t would_not_pay; /* due to be tiered, but for the price */
	uint64_t pinned;        /* deleted sessions that forks still need */
	uint64_t uploads_aborted;
	struct afs_retire_amount deleted, plain, tiered;
	struct afs_tiering_cost cost;
	uint64_t unpriced_bytes; /* of tiered, left out of cost */
};

/* Fills in report even if it fails. A session's failure is only counted there; the sweep itself fails if a
 * listing does, or the store stays unreachable. */
int afs_sweep(const struct afs_sweep_config *config, struct afs_sweep_report *report, struct afs_error *err);
