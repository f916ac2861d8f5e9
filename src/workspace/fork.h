/* Makes a session that starts with another's files, and shares the objects that hold them. */
#pragma once

#include "workspace/writer.h"

#define AFS_BASE_SNAPSHOT "base"

/* Opens config's session, which must have no files, and makes its first commit from a commit of parent. kind
 * says whether that also closes it. config->alongside is not used.
 * -ENOTEMPTY: the session exists. -ESTALE: parent does not retain the commit. */
int afs_fork_open(const struct afs_writer_config *config, const char *parent, const struct afs_entry *commit,
		  enum afs_entry_kind kind, struct afs_writer **ret, struct afs_error *err);
