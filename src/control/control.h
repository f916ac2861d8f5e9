/* A daemon's control socket, named "control" in a private directory. Each message is a JSON object on a line.
 * The daemon greets, the client sends {"command": NAME, ...}, and the daemon sends one reply. A greeting or
 * reply with "error" and "errno" is a failure. Only root and the daemon's own user are served. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

/* A request's member of this name is a file descriptor, which travels with it. The command gets its own copy
 * under the same name, open until it returns. */
#define AFS_CONTROL_DESCRIPTOR "descriptor"

/* Stands for a session's id in the names of a shared mount's socket and log. No id is like it. */
#define AFS_SHARED_LABEL "+shared"

struct afs_control;

struct afs_control_command {
	const char *name;
	/* Runs in a thread of its own, and adds its results to reply. */
	int (*run)(void *arg, const json_t *request, json_t *reply, struct afs_error *err);
};

/* Listens in a new directory, STATE_DIR/mounts/LABEL.XXXXXX. Clients wait until afs_control_serve(). */
int afs_control_open(const char *state_dir, const char *label, struct afs_control **ret,
		     struct afs_error *err);
/* The same in a private directory that exists. */
int afs_control_open_at(const char *dir, struct afs_control **ret, struct afs_error *err);
const char *afs_control_dir(const struct afs_control *control);
/* commands ends with a NULL name. */
void afs_control_serve(struct afs_control *control, const struct afs_control_command *commands, void *arg);
/* Waits for running commands, and removes the directory. */
void afs_control_free(struct afs_control *control);

/* The directories made with that label, or with NULL all of them. Their daemons may be dead. */
GPtrArray *afs_control_find(const char *state_dir, const char *label);

/* Removes what a dead daemon left. */
void afs_control_remove_dir(const char *dir);
bool afs_control_is_listening(const char *dir);

/* Sends one request and waits for the reply, which the caller owns. With await_exit a successful call also
 * waits for the daemon to end. -ECONNREFUSED: there is no daemon. -ETIMEDOUT: it does not greet. */
int afs_control_call(const char *dir, const json_t *request, bool await_exit, json_t **ret,
		     struct afs_error *err);
/* The same for a command that never waits, so a daemon that is silent for two seconds is -ETIMEDOUT. Sets
 * ret_pid even then. */
int afs_control_query(const char *dir, const char *command, json_t **ret, pid_t *ret_pid,
		      struct afs_error *err);
