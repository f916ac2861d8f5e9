/* Shared by the daemon's life cycle and its control commands. */
#pragma once

#include <stdatomic.h>

#include "fs/command_commit.h"
#include "fs/daemon.h"
#include "fs/loop.h"
#include "fs/session_ops.h"
#include "transfer/plain.h"

struct afs_daemon {
	struct afs_daemon_config config;
	bool read_only, created;
	char *mount_point;
	char *log_path; /* NULL in the foreground */
	char *rescued;  /* what became of an earlier mount's work, if it could not go into the session */
	int log_fd;
	int stop_fd; /* an eventfd that sends the daemon into closing */
	struct afs_cache *cache;
	struct afs_control *control;
	struct afs_session_fs fs;
	struct afs_plain *plain; /* a read-only mount leaves it unattached */
	struct afs_loop *loop;
	struct afs_command_commits *command_commits;

	/* A command uses the loop or the workspace only with in_use read-locked and closing unset. */
	GRWLock in_use;
	atomic_bool closing;
	GMutex mount_lock;     /* around touching the mount, so that a flush does not make an unmount busy */
	bool flushed_for_good; /* mount_lock: the umount command did so, and then unmounted */

	GMutex lock;
	GCond close_tried;
	unsigned close_attempts;       /* lock */
	struct afs_error close_result; /* lock: of the last attempt; code is 0 for success */
};

extern const struct afs_control_command afs_daemon_commands[];

/* Publishes output/, unless the mount is read-only. -EBADMSG: all is saved, but some file cannot be
 * published.
 */
int afs_daemon_publish(struct afs_daemon *daemon, struct afs_call *call, struct afs_error *err);

/* Brings in dirty mapped pages. The caller holds mount_lock, or in_use for writing. */
int afs_daemon_flush_mapped(struct afs_daemon *daemon, struct afs_error *err);
