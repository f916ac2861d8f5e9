#include "base/log.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

char *afs_printable(const char *text)
{
	GString *out = g_string_new(NULL);

	while (*text) {
		gunichar c = g_utf8_get_char_validated(text, -1);

		if (g_unichar_validate(c) && g_unichar_isprint(c)) {
			g_string_append_unichar(out, c);
			text = g_utf8_next_char(text);
		} else {
			g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
		}
	}
	return g_string_free(out, FALSE);
}

void afs_log(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);

	g_autofree char *line = afs_printable(message);
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *stamp = g_date_time_format_iso8601(now);

	fprintf(stderr, "%s %s\n", stamp, line);
}

char *afs_log_path(const char *state_dir, const char *session)
{
	return g_strdup_printf("%s/logs/%s.log", state_dir, session);
}
