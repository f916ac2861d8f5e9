/* A mount.agentfs that serves a sandbox's workspace or a share, as a child that saves and ends when we do. It
 * alone uses the store's credentials. It logs to log_fd, a file, or with 0 to our standard error. */
#pragma once

#include "sandbox/stage.h"

struct afs_child_mount {
	pid_t pid;       /* until it is reaped */
	int announce_fd; /* readable once it has mounted or failed */
	int log_fd;      /* borrowed */
	off_t log_start;
	json_t *description; /* as afs_daemon_describe() */
	char *control_dir;
};

/* The sandbox's store settings and owner override the arguments in first, which may be NULL. last ends with
 * the source and the mount point. */
int afs_child_mount_start(struct afs_child_mount *mount, const struct afs_spec *spec,
			  const struct afs_stage *stage, const GPtrArray *first, const GPtrArray *last,
			  struct afs_error *err);
int afs_child_mount_start_workspace(struct afs_child_mount *mount, const struct afs_spec *spec,
				    const struct afs_stage *stage, struct afs_error *err);
/* Sets description and control_dir, or fails as the daemon did. */
int afs_child_mount_await(struct afs_child_mount *mount, struct afs_error *err);
/* Collects a daemon that has ended since it mounted. One that has not mounted is heard of through its pipe.
 */
bool afs_child_mount_has_ended(struct afs_child_mount *mount);
/* Succeeds if everything is in the store. Otherwise the daemon may go on trying after we have gone. */
int afs_child_mount_finish(struct afs_child_mount *mount, struct afs_error *err);
void afs_child_mount_clear(struct afs_child_mount *mount);

/* Opens the session's log, for reading and appending. */
int afs_sandbox_log_open(const struct afs_spec *spec, struct afs_error *err);
/* The last line that a child wrote to a file past offset, or "". The caller frees it. */
char *afs_last_complaint(int fd, off_t offset);
