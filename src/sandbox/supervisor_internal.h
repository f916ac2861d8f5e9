/* What the files of the supervisor share. */
#pragma once

#include <event2/event.h>

#include "sandbox/cgroup.h"
#include "sandbox/exec/service.h"
#include "sandbox/share.h"
#include "sandbox/stage.h"

/* Only the loop's thread touches it, unless a member says otherwise. */
struct afs_supervisor {
	struct afs_spec *spec;
	char *dir;
	int dir_fd, caller_fd;
	bool tethered;
	bool in_pod; /* as a sidecar, with no runtime, root, cgroup or proxy */
	struct afs_stage stage;
	struct afs_cgroup *cgroup; /* any thread */
	uint64_t oom_kills;        /* as last counted */
	struct afs_child_mount mount;
	GPtrArray *shares; /* of struct afs_share */
	guint shares_mounted;
	json_t *root;
	char **environment;
	pid_t runtime_pid; /* until it is reaped */
	int runtime_log_fd, wire_fd;

	struct event_base *base;
	struct event *watchdog, *hangup;
	struct afs_audit *audit;
	struct afs_proxy *proxy;
	struct afs_exec_service *commands;
	struct afs_supervisor_control *control; /* once it is ready */

	int64_t created_ms, started_ms; /* by the wall clock, and by the monotonic one */
	int64_t resumed_ms;             /* monotonic; idleness counts from no earlier */
	bool paused;
	bool removed;         /* at a caller's request */
	struct afs_error end; /* why it ends; code is 0 until then */
};

/* Sets everything up, and runs the sandbox to its end. A failure to start is returned, with the caller
 * untold. */
int afs_supervisor_run(struct afs_supervisor *sup, struct afs_error *err);
/* Ends the loop. The first reason counts. */
void afs_supervisor_end(struct afs_supervisor *sup, int code, const char *reason);
/* Ends the sandbox if it is idle or old, or else sets the watchdog for when it may be. */
void afs_supervisor_watch(struct afs_supervisor *sup);
/* Takes over fields. A failure is logged. */
void afs_supervisor_audit(struct afs_supervisor *sup, const char *event, json_t *fields);

/* Takes over env, and adds the spec's variables. */
void afs_supervisor_set_environment(struct afs_supervisor *sup, char **env);
/* Without the wire, the proxy and the callbacks. */
struct afs_exec_config afs_supervisor_exec_config(struct afs_supervisor *sup);
/* Records the sandbox's creation, and opens its control socket. */
int afs_supervisor_open(struct afs_supervisor *sup, struct afs_error *err);
/* A new object that says how it ended. unsaved is NULL if everything is in the store. */
json_t *afs_supervisor_outcome(const struct afs_supervisor *sup, const struct afs_error *unsaved);
/* Records its end, and closes that socket. */
void afs_supervisor_close(struct afs_supervisor *sup, json_t *outcome);

/* The caller owns it. */
json_t *afs_supervisor_describe(const struct afs_supervisor *sup);
int afs_supervisor_control_open(struct afs_supervisor *sup, struct afs_error *err);
/* After the loop: fails what waits for it, gives outcome to those who asked for the removal, and frees
 * control. */
void afs_supervisor_control_close(struct afs_supervisor_control *control, json_t *outcome);
