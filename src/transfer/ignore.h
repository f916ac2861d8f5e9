/* Git's ignore rules, from text that the caller supplies. The host's git configuration is never read.
 * Paths are relative to the top of the tree, with no slash at either end; the top itself is "".
 * For one thread. It needs libgit2, so nothing that the daemon calls may use it. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/error.h"

#define AFS_IGNORE_FILE ".gitignore"
#define AFS_IGNORE_FILE_MAX AFS_MIB

struct afs_ignore;

struct afs_ignore *afs_ignore_new(void);
void afs_ignore_free(struct afs_ignore *ignore);
AFS_DEFINE_AUTO(afs_ignore, afs_ignore_free)

/* Adds the text of an ignore file in dir. Of two for one directory, the later wins where they disagree.
 * -EFBIG: it is larger than AFS_IGNORE_FILE_MAX. */
int afs_ignore_add(struct afs_ignore *ignore, const char *dir, struct afs_bytes text, struct afs_error *err);

/* 1 if the rules ignore path itself, else 0. All that lies in an ignored directory is ignored too, whatever
 * this says of it, so ask from the top down. */
int afs_ignore_matches(struct afs_ignore *ignore, const char *path, bool is_dir, struct afs_error *err);
