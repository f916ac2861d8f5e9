/* Starts a sandbox's init with an OCI runtime. The runtime exits once init runs, and is never called again:
 * its state is on the stage, and the cgroup does the pausing and killing. */
#pragma once

#include "sandbox/cgroup.h"
#include "sandbox/stage.h"

/* The runtime's absolute path, which the caller frees. -ENOENT names the package. */
int afs_runtime_find(const char *name, char **ret, struct afs_error *err);
/* Refuses a runtime that cannot start for this user. */
int afs_runtime_check(const struct afs_spec *spec, struct afs_error *err);

struct afs_runtime_launch {
	const struct afs_spec *spec;
	const struct afs_stage *stage;
	const struct afs_cgroup *cgroup;
	const json_t *root;      /* from afs_root_create() */
	const GPtrArray *shares; /* of struct afs_share, mounted */
	int wire_fd, log_fd;     /* init's standard input and error */
};

/* The caller reaps *ret_pid. */
int afs_runtime_start(const struct afs_runtime_launch *launch, pid_t *ret_pid, struct afs_error *err);
