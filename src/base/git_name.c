#include "base/git_name.h"

#include <glib.h>
#include <string.h>

/* HFS+ ignores these in a name. */
static bool is_invisible(gunichar c)
{
	return (c >= 0x200c && c <= 0x200f) || (c >= 0x202a && c <= 0x202e) || (c >= 0x206a && c <= 0x206f) ||
	       c == 0xfeff;
}

static const char *skip_invisible(const char *text)
{
	while ((unsigned char)*text >= 0x80 && is_invisible(g_utf8_get_char_validated(text, -1)))
		text = g_utf8_next_char(text);
	return text;
}

/* NTFS drops trailing dots and spaces, and takes what follows ':' for a stream of the same file. */
static bool is_spelling_of(const char *text, const char *word)
{
	for (text = skip_invisible(text); *word; text = skip_invisible(text + 1))
		if (g_ascii_tolower(*text) != *word++)
			return false;
	text += strspn(text, ". ");
	return !*text || strchr(":/\\", *text);
}

bool afs_path_has_git(const char *path)
{
	/* On Windows a backslash starts a name too, and git~1 is the short form of .git. */
	for (;; path++) {
		if (is_spelling_of(path, ".git") || is_spelling_of(path, "git~1"))
			return true;
		path += strcspn(path, "/\\");
		if (!*path)
			return false;
	}
}
