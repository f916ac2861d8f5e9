/* The volume that a sidecar shares with its agent. A task is a JSON object with some members of a spec: "id",
 * and those that are AFS_SPEC_TASK. */
#pragma once

#include "sandbox/spec.h"
#include "sandbox/wire/pod_files.h"

#define AFS_POD_CURRENT "current"

/* A new spec: base, as the task changes it. -EINVAL. */
int afs_pod_task_apply(const struct afs_spec *base, json_t *task, struct afs_spec **ret,
		       struct afs_error *err);

/* Of a file in AFS_POD_DIR, or with NULL of that directory. The caller frees it. */
char *afs_pod_path(const char *volume, const char *name);
bool afs_pod_has(const char *volume, const char *name);
/* NULL if it is missing. */
json_t *afs_pod_read(const char *volume, const char *name);
/* Atomically. Only AFS_POD_ENDED is for the agent to read. */
int afs_pod_write(const char *volume, const char *name, const json_t *value, struct afs_error *err);

/* Takes the volume from the agent, and makes AFS_POD_DIR. */
int afs_pod_volume_claim(const char *volume, struct afs_error *err);
/* Removes the socket and the dead mount that a killed sidecar leaves. */
int afs_pod_volume_clear(const char *volume, struct afs_error *err);
/* Puts init there, and returns a socket that listens for it. */
int afs_pod_volume_listen(const char *volume, struct afs_error *err);
/* Where in the state directory the volume's sidecar listens. The caller frees *ret. */
int afs_pod_control_dir(const char *state_dir, const char *volume, char **ret, struct afs_error *err);
