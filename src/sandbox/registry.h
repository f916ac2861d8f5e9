/* The sandboxes of one state directory. Each has a directory there, which its processes keep locked. */
#pragma once

#include "sandbox/spec.h"

/* In a sandbox's directory: what afs_cgroup_save() wrote. */
#define AFS_SANDBOX_CGROUP_FILE "cgroup.json"

/* Makes the sandbox's directory, which is held for as long as *ret_fd or a copy of it is open.
 * -EEXIST: that sandbox runs. -EUSERS: too many do. */
int afs_registry_claim(const struct afs_spec *spec, int *ret_fd, struct afs_error *err);
/* Kills whatever is left of the sandbox that holds fd, and removes its cgroup and directory. May be repeated.
 */
int afs_registry_release(const char *dir, int fd, struct afs_error *err);

/* The ids of those that are held, sorted. Like a claim, it first releases those whose holders have died. */
GPtrArray *afs_registry_list(const char *state_dir);
