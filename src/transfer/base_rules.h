/* What a commit's own .gitignore files ignore, less what it tracks. A file is tracked if the commit has it
 * and the nearest .git/index above it, if there is one, lists it. It needs libgit2. */
#pragma once

#include "transfer/changes.h"

struct afs_base_rules;

/* Borrows base, which is read-only. Files are read when they are first needed. */
struct afs_base_rules *afs_base_rules_new(struct afs_workspace *base);
void afs_base_rules_free(struct afs_base_rules *rules);
AFS_DEFINE_AUTO(afs_base_rules, afs_base_rules_free)

/* For comparing base with a later commit. */
struct afs_change_filter afs_base_rules_filter(struct afs_base_rules *rules);
