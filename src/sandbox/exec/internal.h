/* What the parts of the exec service share. */
#pragma once

#include "sandbox/exec/link.h"
#include "sandbox/exec/service.h"

struct afs_exec_service {
	struct afs_exec_config config;
	char *socket_dir;
	struct event *listening;
	struct afs_link *init;
	bool ready, paused;
	struct afs_logs *logs;

	GHashTable *commands; /* a set, of each that has a client, a channel or a commit under way */
	GHashTable *channels; /* number -> command, while init knows it */
	GHashTable *relays;   /* number -> relay */
	uint32_t last_channel;
	uint64_t started;
	unsigned running, awaited;
	int64_t active_at_ms;
	bool store_is_slow; /* the last commit was not made in time */
};

static inline struct timeval afs_timeval_of_ms(int64_t ms)
{
	return (struct timeval){ ms / 1000, ms % 1000 * 1000 };
}

/* command.c. The functions that take a frame from init return -EBADMSG if it breaks the protocol. */
struct afs_exec_command;

/* Takes over a client's connection. */
void afs_exec_command_accept(struct afs_exec_service *service, int fd);
int afs_exec_command_hear(struct afs_exec_command *command, const struct afs_frame *frame);
void afs_exec_command_set_paused(struct afs_exec_command *command, bool paused);
/* For when the sandbox ends. Frees the command. */
void afs_exec_command_abort(struct afs_exec_command *command);

/* relay.c */
int afs_exec_relay_hear(struct afs_exec_service *service, const struct afs_frame *frame);
void afs_exec_relay_free(void *arg);

/* commit.c: asks the mount's daemon to commit, without blocking the loop. */
struct afs_exec_commit;

/* Borrows outcome: "durable", "why_not_durable", "commit", "store", "files_changed" and "files". */
typedef void (*afs_exec_commit_done)(void *arg, json_t *outcome);

/* Calls done once, later, and within a moment of wait_ms. done may free the commit. */
struct afs_exec_commit *afs_exec_commit_start(const struct afs_exec_config *config, const char *label,
					      int64_t wait_ms, afs_exec_commit_done done, void *arg);
void afs_exec_commit_free(struct afs_exec_commit *commit);
/* A new outcome, for when there is no answer. */
json_t *afs_exec_commit_failure(const char *reason);
