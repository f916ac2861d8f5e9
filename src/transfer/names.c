#include "transfer/names.h"

#include <glib.h>

char *afs_name_fold(const char *name)
{
	if (g_str_is_ascii(name) || !g_utf8_validate(name, -1, NULL))
		return g_ascii_strdown(name, -1);

	g_autofree char *folded = g_utf8_casefold(name, -1);

	return g_utf8_normalize(folded, -1, G_NORMALIZE_NFD);
}

/* A listing is XML, which cannot hold these. */
const char *afs_why_unfit_for_key(const char *path)
{
	if (!g_utf8_validate(path, -1, NULL))
		return "a key must be UTF-8";
	for (const char *c = path; *c; c++)
		if (g_ascii_iscntrl(*c))
			return "a key may not have control characters";
	return NULL;
}
