/* Keeps a repository's credentials out of a workspace. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"

#define AFS_GIT_CONFIG_MAX AFS_MIB

/* Of a repository, bare or not, or of one of its submodules or worktrees. */
bool afs_path_is_git_config(const char *path);

/* Lines that hold no credential stay as they are, byte for byte. The caller frees the result. */
char *afs_git_config_without_credentials(const char *text);
