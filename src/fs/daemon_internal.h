/* Shared by the daemon's life cycle and its control commands. */
#pragma once

#include <stdatomic.h>

#include "base/call.h"
#include "base/idmap.h"
#include "cache/cache.h"
#include "fs/daemon.h"
#include "fs/loop.h"

/* Where a session and a shared mount differ, in the order of a daemon's life. */
struct afs_daemon_kind {
	/* Sets the callbacks of loop, and may make the daemon read-only. */
	int (*open)(struct afs_daemon *daemon, struct afs_loop_config *loop, struct afs_error *err);
	void (*give_up)(struct afs_daemon *daemon); /* the mount failed; may be NULL */
	void (*start)(struct afs_daemon *daemon);
	json_t *(*describe)(const struct afs_daemon *daemon);
	void (*add_status)(struct afs_daemon *daemon, json_t *reply, bool with_problems);
	void (*stop)(struct afs_daemon *daemon); /* no more requests will come */
	/* One attempt to save everything. It may set remark to a fault that lost nothing. */
	int (*close)(struct afs_daemon *daemon, struct afs_error *remark, struct afs_error *err);
	/* These two follow a failed open too, or none, and free follows the last command. */
	void (*release)(struct afs_daemon *daemon);
	void (*free)(struct afs_daemon *daemon);
	const struct afs_control_command *commands;
};

extern const struct afs_daemon_kind afs_session_kind, afs_shared_kind;

struct afs_daemon {
	const struct afs_daemon_kind *kind;
	const char *name; /* of its socket and log */
	struct afs_daemon_config config;
	bool read_only;
	char *mount_point;
	char *log_path; /* NULL in the foreground */
	int log_fd;
	int stop_fd; /* an eventfd that sends the daemon into closing */
	struct afs_cache *cache;
	struct afs_control *control;
	struct afs_idmap idmap;
	struct afs_loop *loop;

	/* The kind's own, which its open sets. */
	struct afs_session_daemon *session;
	struct afs_shared_fs *shared;
	bool created;        /* the session is new */
	char *why_read_only; /* if the user did not ask for it */

	/* A command uses the loop or the workspace only with in_use read-locked and closing unset. */
	GRWLock in_use;
	atomic_bool closing;
	GMutex mount_lock;     /* around touching the mount, so that a flush does not make an unmount busy */
	bool flushed_for_good; /* mount_lock: the umount command did so, and then unmounted */

	GMutex lock;
	GCond close_tried;
	bool released;                 /* lock */
	unsigned close_attempts;       /* lock */
	struct afs_error close_result; /* lock: of the last attempt; code is 0 for success */
};

/* Whether a failure to save is worth another try. */
bool afs_daemon_may_pass(int code);

typedef int afs_mounted_step(struct afs_daemon *daemon, json_t *reply, struct afs_error *err);

int afs_daemon_while_mounted(struct afs_daemon *daemon, afs_mounted_step *step, json_t *reply,
			     struct afs_error *err);
/* The same for a step that saves. If the daemon is closing, it waits for that instead. */
int afs_daemon_sync_by(struct afs_daemon *daemon, afs_mounted_step *step, json_t *reply,
		       struct afs_error *err);
/* For struct afs_call, with the daemon as its arg. */
bool afs_daemon_is_closing(void *arg);
void afs_json_set_count(json_t *object, const char *name, uint64_t count);

int afs_daemon_run_metrics(void *arg, const json_t *request, json_t *reply, struct afs_error *err);
int afs_daemon_run_status(void *arg, const json_t *request, json_t *reply, struct afs_error *err);
int afs_daemon_run_stats(void *arg, const json_t *request, json_t *reply, struct afs_error *err);
int afs_daemon_run_umount(void *arg, const json_t *request, json_t *reply, struct afs_error *err);

/* Brings in dirty mapped pages. The caller holds mount_lock, or in_use for writing. */
int afs_daemon_flush_mapped(struct afs_daemon *daemon, struct afs_error *err);
/* The same, taking mount_lock. */
int afs_daemon_bring_in_mapped(struct afs_daemon *daemon, struct afs_error *err);
