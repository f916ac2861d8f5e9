#include "shared/key_order.h"

#include "store/store.h"

#define LAST_CHARACTER "\xf4\x8f\xbf\xbf"
#define AFTER_SURROGATES 0xe000
#define BEFORE_SURROGATES 0xd7ff

char *afs_key_successor(const char *key)
{
	return g_strconcat(key, "\x01", NULL);
}

char *afs_key_end_of(const char *directory)
{
	if (!*directory)
		return g_strdup("\xff"); /* no UTF-8 has this byte */

	char *end = g_strdup(directory);

	end[strlen(end) - 1]++;
	return end;
}

char *afs_key_past(const char *key)
{
	return g_str_has_suffix(key, "/") ? afs_key_end_of(key) : afs_key_successor(key);
}

/* Servers want UTF-8, so this steps back by a character and not by a byte. */
char *afs_key_before(const char *position)
{
	const char *last = g_utf8_find_prev_char(position, position + strlen(position));
	GString *before = g_string_new_len(position, last ? last - position : 0);
	gunichar character = last ? g_utf8_get_char_validated(last, -1) : 0;

	if (character > 1 && g_unichar_validate(character)) {
		g_string_append_unichar(before,
					character == AFTER_SURROGATES ? BEFORE_SURROGATES : character - 1);
		if (before->len + strlen(LAST_CHARACTER) <= AFS_KEY_MAX)
			g_string_append(before, LAST_CHARACTER);
	}
	return g_string_free(before, FALSE);
}
