#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "cli.h"

void print_version(void)
{
	puts(PACKAGE_STRING);
}

void print_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);
	va_end(args);

	g_autofree char *line = afs_printable(text);

	puts(g_strchomp(line));
}

size_t print_for_terminal(const char *text, size_t size, bool is_end)
{
	size_t at = 0;

	while (at < size && (is_end || size - at >= UTF8_BYTES_MAX)) {
		gunichar c = g_utf8_get_char_validated(text + at, (gssize)(size - at));
		bool is_layout =
			c == '\n' || c == '\t' || (c == '\r' && at + 1 < size && text[at + 1] == '\n');

		if (is_layout || (g_unichar_validate(c) && g_unichar_isprint(c)))
			for (int left = g_unichar_to_utf8(c, NULL); left; left--)
				putchar(text[at++]);
		else
			printf("\\x%02x", (unsigned char)text[at++]);
	}
	return at;
}

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
	putchar('\n');
}

json_t *texts_to_json(const GPtrArray *texts)
{
	json_t *list = json_array();

	for (guint i = 0; i < texts->len; i++)
		json_array_append_new(list, afs_json_text(texts->pdata[i]));
	return list;
}

const char *text_of(const json_t *object, const char *name)
{
	const char *text = afs_json_string(object, name);

	return text ? text : "";
}

bool is_shared(const json_t *reply)
{
	return json_is_true(json_object_get(reply, "shared"));
}

uint64_t count_of(const json_t *object, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(object, name));
}

int report_error(const struct afs_error *err, int status)
{
	g_autofree char *line = afs_printable(err->msg);

	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
	return status;
}

void report_warning(const char *format, ...)
{
	struct afs_error warning;
	va_list args;

	va_start(args, format);
	g_vsnprintf(warning.msg, sizeof(warning.msg), format, args);
	va_end(args);
	report_error(&warning, 0);
}

int report_usage(const struct afs_error *err, const char *title, int status)
{
	report_error(err, status);
	fprintf(stderr, "See '%s --help'.\n", title);
	return status;
}

int report_failure(const struct afs_error *err)
{
	return report_error(err, err->code == EINVAL ? EXIT_USAGE : EXIT_FAILURE);
}

int exit_status(int rc, const struct afs_error *err)
{
	return rc < 0 ? report_failure(err) : EXIT_SUCCESS;
}

int finish_output(int status)
{
	if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_SUCCESS)
		return status;
	fprintf(stderr, "%s: cannot write to standard output\n", program_invocation_short_name);
	return EXIT_FAILURE;
}
