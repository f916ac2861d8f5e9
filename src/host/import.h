/* Merges a source into a session, mounted on this host or not. It needs libarchive and libgit2. */
#pragma once

#include "host/host.h"
#include "transfer/source.h"

/* Creates the session if need be, and returns once the files are in the store. The host supplies source's
 * spool_dir and own_dirs. Beside what afs_host_edit() gives, the reply has "commit", "made_base", "files",
 * "directories", "symlinks", "hard_links" and "bytes". A failure leaves an unmounted session as it was. */
int afs_import(const struct afs_host *host, const char *session, const struct afs_source_config *source,
	       struct afs_source_report *ret_report, json_t **ret, struct afs_error *err);
