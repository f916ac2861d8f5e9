#include "base/program.h"

#include <glib.h>

char *afs_program_path(const char *name)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *dir = g_path_get_dirname(self ?: "/proc/self/exe");

	return g_build_filename(dir, name, NULL);
}
