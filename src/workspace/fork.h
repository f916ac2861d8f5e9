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

/* A commit to fork from. */
struct afs_fork_source {
	const char *session;
	struct afs_entry *commit;
	struct afs_head head; /* that retained it; may be empty, which costs a request */
};

void afs_fork_source_clear(struct afs_fork_source *source);
#define AFS_AUTO_FORK_SOURCE __attribute__((cleanup(afs_fork_source_clear))) struct afs_fork_source

/* Fills source, which starts zeroed and borrows parent. Meanwhile it looks at the children's logs, and sets
 * unused[i] to what seen_unused may be for each. */
int afs_fork_survey(struct afs_store *store, const struct afs_ref_name *parent, const char *const *children,
		    size_t count, struct afs_fork_source *source, bool *unused, struct afs_error *err);

/* Opens config's session, which must have no files, and makes its first commit from source. kind says whether
 * that also closes it. config has no hook but claim.
 * -ENOTEMPTY: the session exists. -ESTALE: the parent does not retain the commit. */
int afs_fork_open(const struct afs_writer_config *config, const struct afs_fork_source *source,
		  enum afs_entry_kind kind, struct afs_writer **ret, struct afs_error *err);
