/* What a sandbox is asked to be, and the one table that names its options for the command line, the
 * configuration file's [sandbox] section and JSON. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "base/settings.h"

#define AFS_SANDBOX_WORKSPACES "/workspace"
#define AFS_SANDBOX_WORKDIR AFS_SANDBOX_WORKSPACES "/current"

/* Everything is owned. A text may be NULL; a list is a GPtrArray of strings, and never NULL. */
struct afs_spec {
	char *id; /* of the sandbox and of its session */
	char *state_dir, *cache_dir, *store;
	GPtrArray *store_options; /* how mount.agentfs reaches the store, as its arguments */
	GPtrArray *private_paths; /* besides state_dir, what the root must not show */
	char *store_origin;       /* its server, which the sandbox may not reach */
	char *fork_of;            /* from, if it is a REF */
	uint64_t imported;        /* 1 if from was a path, and has made the session */
	char *image_dir;          /* image, unpacked */
	json_t *network;          /* allow and deny, resolved: see network.h */

	char *from, *task, *traceparent;
	char *image, *runtime, *cgroup_parent;
	GPtrArray *env; /* NAME=VALUE */
	GPtrArray *mount_options;
	GPtrArray *allow, *deny;
	GPtrArray *shares; /* as typed: see share.h */

	uint64_t millicpus, memory_bytes, pids;
	uint64_t quota_bytes, tmp_bytes, shm_bytes, cache_bytes;
	int64_t timeout_ms;               /* of each command; or AFS_NEVER */
	int64_t idle_ttl_ms, lifetime_ms; /* or AFS_NEVER */
	uint64_t sandboxes_max;
};

enum afs_spec_type {
	AFS_SPEC_TEXT,
	AFS_SPEC_PATH,
	AFS_SPEC_LIST,
	AFS_SPEC_VARIABLES,
	AFS_SPEC_JSON,
	/* The rest are numbers. */
	AFS_SPEC_SIZE,
	AFS_SPEC_COUNT,
	AFS_SPEC_CPUS,
	AFS_SPEC_AGE,
};

enum afs_spec_use {
	AFS_SPEC_INTERNAL = 0,
	AFS_SPEC_OPTION = 1 << 0,     /* of create and run */
	AFS_SPEC_CONFIGURED = 1 << 1, /* the operator may set its default */
	AFS_SPEC_UPDATABLE = 1 << 2,
	AFS_SPEC_POD = 1 << 3,  /* of a sidecar */
	AFS_SPEC_TASK = 1 << 4, /* may also come with a pod's session */
};

struct afs_spec_option {
	const char *name; /* with '_'; the long option has '-' */
	enum afs_spec_type type;
	size_t offset; /* in struct afs_spec */
	unsigned uses;
	const char *placeholder, *help;
	const char *preset;   /* the default, as it would be typed */
	uint64_t least, most; /* for a number; a most of 0 is no bound */
	char letter;
};

/* Ends with a NULL name. */
extern const struct afs_spec_option afs_spec_table[];

/* With the built-in defaults. */
struct afs_spec *afs_spec_new(void);
void afs_spec_free(struct afs_spec *spec);
AFS_DEFINE_AUTO(afs_spec, afs_spec_free)

/* Takes the store and the operator's defaults from settings, which are complete. */
int afs_spec_configure(struct afs_spec *spec, const struct afs_settings *settings, struct afs_error *err);

/* Sets an option that has one of those uses, from text as people type it. A list gains a member. -EINVAL. */
int afs_spec_set(struct afs_spec *spec, unsigned uses, const char *name, const char *value,
		 struct afs_error *err);

/* Gives a spec with no id one made of the user, the task, the time and random bits. */
void afs_spec_name(struct afs_spec *spec);
bool afs_spec_is_gvisor(const struct afs_spec *spec);

/* By the table's names. Sizes are in bytes, durations in milliseconds with null for never. */
json_t *afs_spec_to_json(const struct afs_spec *spec);
/* Takes what afs_spec_to_json() made. */
struct afs_spec *afs_spec_from_json(const json_t *json);

/* STATE_DIR/sandboxes/ID, which holds the control socket. The caller frees it. */
char *afs_sandbox_dir(const char *state_dir, const char *id);
