/* The commands that a session's sandboxes have run, from its audit log. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

struct afs_exec_history;

/* -ENOENT: no sandbox has had that session on this host. */
int afs_exec_history_open(const char *state_dir, const char *session, struct afs_exec_history **ret,
			  struct afs_error *err);
/* Copies and the file tools are otherwise left out. */
void afs_exec_history_include_builtins(struct afs_exec_history *history);
/* Reads what has been added, and returns a borrowed object that maps each id, oldest first, to {"id", "time",
 * "command"}, with "exit_code" and "duration_ms" once it has ended. */
json_t *afs_exec_history_read(struct afs_exec_history *history);
void afs_exec_history_free(struct afs_exec_history *history);
AFS_DEFINE_AUTO(afs_exec_history, afs_exec_history_free)
