/* Makes a session that starts with another's files, and shares the objects that hold them. */
#pragma once

#include "workspace/writer.h"

struct afs_fork_request {
	struct afs_writer_config writer; /* for each child, less its name */
	struct afs_ref_name parent;
	const char *const *children;
	size_t count;
};

/* Forks many at once. Each child's outcome goes in results, whose code is 0 for success. A failure of the
 * call itself means that none was made. */
int afs_fork_many(const struct afs_fork_request *request, uint64_t *ret_commit, struct afs_error *results,
		  struct afs_error *err);

/* Opens config's session, which must have no files, and makes its first commit from a commit of parent. kind
 * says whether that also closes it. config has no hook but claim.
 * -ENOTEMPTY: the session exists. -ESTALE: parent does not retain the commit. */
int afs_fork_open(const struct afs_writer_config *config, const char *parent, const struct afs_entry *commit,
		  enum afs_entry_kind kind, struct afs_writer **ret, struct afs_error *err);
