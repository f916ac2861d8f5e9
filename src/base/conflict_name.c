#include "base/conflict_name.h"

#include <glib.h>
#include <limits.h>
#include <string.h>

#define SUFFIX_MAX 16

char *afs_conflict_name(const char *name, const char *tag)
{
	const char *dot = strrchr(name, '.');
	const char *suffix = dot && dot != name && strlen(dot) <= SUFFIX_MAX ? dot : "";
	g_autofree char *tail = g_strdup_printf(".conflict-%s%s", tag, suffix);
	size_t stem = MIN(strlen(name) - strlen(suffix), NAME_MAX - strlen(tail));

	while (stem && (name[stem] & 0xc0) == 0x80) /* within a UTF-8 character */
		stem--;
	return g_strdup_printf("%.*s%s", (int)stem, name, tail);
}
