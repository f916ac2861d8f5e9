/* A sandbox's cgroup, version 1 or 2. It is made beneath the caller's own unless the spec names a parent.
 * Threads: calls may overlap. */
#pragma once

#include "sandbox/spec.h"

struct afs_cgroup;

/* Chooses the place and a unique name, and makes nothing. */
int afs_cgroup_plan(const struct afs_spec *spec, struct afs_cgroup **ret, struct afs_error *err);
/* For removing it after a crash. Saving comes before making, so that nothing made is unrecorded. */
int afs_cgroup_save(const struct afs_cgroup *cgroup, const char *path, struct afs_error *err);
/* NULL if none was saved. */
struct afs_cgroup *afs_cgroup_load(const char *path);
void afs_cgroup_free(struct afs_cgroup *cgroup);
AFS_DEFINE_AUTO(afs_cgroup, afs_cgroup_free)

/* Makes it, with the spec's limits. A limit that cannot be enforced is a failure that names the fix. */
int afs_cgroup_make(const struct afs_cgroup *cgroup, const struct afs_spec *spec, struct afs_error *err);
/* After a failure some of the limits may have changed. */
int afs_cgroup_limit(const struct afs_cgroup *cgroup, const struct afs_spec *spec, struct afs_error *err);

const char *afs_cgroup_name(const struct afs_cgroup *cgroup);
/* As an OCI configuration's "cgroupsPath". */
const char *afs_cgroup_oci_path(const struct afs_cgroup *cgroup);
/* The files to which a process writes "0" to join. The caller frees them. */
char **afs_cgroup_entrances(const struct afs_cgroup *cgroup);
/* Fails unless every limit has a process under it: a rootless runtime hides its failure to join. */
int afs_cgroup_check_joined(const struct afs_cgroup *cgroup, struct afs_error *err);

/* Returns once it has taken effect. A freeze that takes too long is undone. */
int afs_cgroup_freeze(const struct afs_cgroup *cgroup, bool frozen, struct afs_error *err);
/* Kills its processes, frozen or not, and removes it. It may be gone already. */
int afs_cgroup_remove(const struct afs_cgroup *cgroup, struct afs_error *err);

uint64_t afs_cgroup_oom_kills(const struct afs_cgroup *cgroup);
/* New objects: what it uses, and what and where it is. */
json_t *afs_cgroup_stats(const struct afs_cgroup *cgroup);
json_t *afs_cgroup_describe(const struct afs_cgroup *cgroup);
