/* What this host holds: mounts, journals and salvaged files. None of it uses the network. */
#pragma once

#include "control/control.h"
#include "workspace/staging.h"

/* One folder of journals. */
struct afs_journal_folder {
	char *path, *session;
	char **settings;   /* NAME=VALUE, that reach its store */
	const char *store; /* from those, or NULL */
	enum afs_staging_use use;
	uint64_t bytes;    /* of its journals, the unreadable ones included */
	int64_t oldest_ms; /* since 1970; 0 if it has none */
};

/* A GPtrArray of struct afs_journal_folder, sorted by path, which frees its own members. */
int afs_status_journals(const char *state_dir, GPtrArray **ret, struct afs_error *err);
/* A GPtrArray of the paths of the directories that work was salvaged into. */
int afs_status_salvaged(const char *state_dir, GPtrArray **ret, struct afs_error *err);
/* A JSON array with an object for each agentfs mount in this namespace, and each other daemon of state_dir.
 * The daemons are asked at once, and none is waited for long. */
int afs_status_mounts(const char *state_dir, json_t **ret, struct afs_error *err);
/* The same with counters and latencies, of state_dir's daemons only: no two exporters report one mount. */
int afs_status_mount_metrics(const char *state_dir, json_t **ret, struct afs_error *err);
