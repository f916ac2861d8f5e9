/* What a session's part in the daemon shares with its control commands. */
#pragma once

#include "fs/daemon_internal.h"
#include "fs/session/command_commit.h"
#include "fs/session/fs.h"

struct afs_session_daemon {
	struct afs_session_fs fs;
	struct afs_plain *plain; /* a read-only mount leaves it unattached */
	struct afs_command_commits *command_commits;
	bool published;
	char *rescued; /* what became of an earlier mount's work, if it could not go into the session */
};

extern const struct afs_control_command afs_session_commands[];
void afs_session_add_status(struct afs_daemon *daemon, json_t *reply, bool with_problems);

/* Publishes output/, unless the mount is read-only. -EBADMSG: all is saved, but some file cannot be
 * published.
 */
int afs_daemon_publish(struct afs_daemon *daemon, struct afs_call *call, struct afs_error *err);
