/* The last resort for a journal whose base is gone: its files, written into a local directory. Parts of a
 * file that the journal did not write are holes, and what has no known name is called inode-N. */
#pragma once

#include "workspace/chain.h"

#define AFS_SALVAGE_FOLDER "rescued"

/* Makes a new directory STATE_DIR/rescued/NAME.XXXXXX, and flushes it. The caller frees *ret_path. */
int afs_salvage(const GPtrArray *chain, const char *state_dir, const char *name, char **ret_path,
		struct afs_error *err);
