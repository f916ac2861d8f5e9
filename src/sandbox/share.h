/* A prefix of plain objects that a sandbox sees at a path of its own. */
#pragma once

#include "sandbox/child_mount.h"

/* Everything is owned. */
struct afs_share {
	char *url, *path;
	bool writable;
	char *mount_point; /* on the stage, once started */
	struct afs_child_mount mount;
};

/* Makes an array of struct afs_share from texts of the form s3://BUCKET/PREFIX:/PATH[:ro|:rw]. -EINVAL also
 * for a path that would cover, or lie in, another share or what the sandbox has of its own. */
int afs_shares_parse(const GPtrArray *texts, GPtrArray **ret, struct afs_error *err);
/* Refuses those that the spec's runtime cannot keep safe. */
int afs_shares_check_runtime(const GPtrArray *shares, const struct afs_spec *spec, struct afs_error *err);
/* [{"url", "path", "writable"}], with the daemon's "pid" if asked. The caller owns it. */
json_t *afs_shares_describe(const GPtrArray *shares, bool with_pids);

/* Makes its path in root, following no link. */
int afs_share_make_place(const struct afs_share *share, const char *root, struct afs_error *err);
int afs_share_start(struct afs_share *share, const struct afs_spec *spec, const struct afs_stage *stage,
		    struct afs_error *err);
/* As afs_child_mount_await(). A writable share that could only be mounted read-only is a failure. */
int afs_share_await(struct afs_share *share, struct afs_error *err);
