/* Paths that no shell has seen, such as those in a mount option or a file. */
#pragma once

#include <glib.h>

/* path, with the user's home in place of the tilde of a leading "~/". The caller frees it. */
static inline char *afs_expand_home(const char *path)
{
	return g_str_has_prefix(path, "~/") ? g_build_filename(g_get_home_dir(), path + 2, NULL)
					    : g_strdup(path);
}
