/* Starts and controls this host's sandboxes. Nothing here prints, or needs the store. Results are described
 * in docs/sandboxes.md, and the caller owns them. -ECONNREFUSED: no such sandbox runs. Threads: calls may
 * overlap. */
#pragma once

#include "sandbox/spec.h"

/* Takes a spec that afs_sandbox_prepare() has completed, and returns once commands can run. With ret_tether,
 * the sandbox ends when that descriptor closes, as it does when the caller dies. */
int afs_sandbox_start(const struct afs_spec *spec, int *ret_tether, json_t **ret, struct afs_error *err);

/* Starts sandboxes like a running one, each on a fork of its files as they are now. *ret has "source",
 * "commit", and for each id a member of "sandboxes" or of "failed". */
int afs_sandbox_clone(const char *state_dir, const char *id, const char *const *new_ids, size_t count,
		      json_t **ret, struct afs_error *err);

/* command is "inspect", "spec", "stats", "save", "pause" or "resume". */
int afs_sandbox_ask(const char *state_dir, const char *id, const char *command, json_t **ret,
		    struct afs_error *err);
/* options has those that are AFS_SPEC_UPDATABLE, as typed. rules, which may be NULL, is a spec whose allow,
 * deny and network replace the sandbox's. */
int afs_sandbox_update(const char *state_dir, const char *id, json_t *options, const struct afs_spec *rules,
		       json_t **ret, struct afs_error *err);
/* Returns once it has gone. Its "durable" says whether the session is wholly in the store. */
int afs_sandbox_remove(const char *state_dir, const char *id, json_t **ret, struct afs_error *err);
/* An array of descriptions, which with_stats adds to. They are asked at once, and one that does not answer
 * has only "id" and "state". */
json_t *afs_sandbox_list(const char *state_dir, bool with_stats);
