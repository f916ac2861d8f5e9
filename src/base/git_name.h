/* Recognising .git, from which git runs commands. */
#pragma once

#include <stdbool.h>

/* Whether Linux, macOS or Windows could take any name in path for ".git". */
bool afs_path_has_git(const char *path);
