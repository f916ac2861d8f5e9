#include "base/units.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

static const char digits[] = "0123456789";

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit)
{
	static const char prefixes[] = "kmgtpe";
	const char *prefix = *unit ? strchr(prefixes, g_ascii_tolower(*unit)) : NULL;

	if (prefix && g_ascii_tolower(*++unit) == 'i')
		unit++;
	if (g_ascii_tolower(*unit) == 'b')
		unit++;
	if (*unit)
		return -1;
	return prefix ? 10 * (int)(prefix - prefixes + 1) : 0;
}

int afs_size_parse(const char *text, uint64_t *ret_bytes)
{
	const char *point = text + strspn(text, digits);
	size_t decimals = *point == '.' ? strspn(point + 1, digits) : 0;
	const char *end = decimals ? point + 1 + decimals : point;
	int shift = unit_shift(end + strspn(end, " "));

	if (point == text || shift < 0 || (decimals && shift == 0))
		return -EINVAL;

	g_autofree char *whole_text = g_strndup(text, (size_t)(point - text));
	guint64 whole = 0;

	if (!g_ascii_string_to_unsigned(whole_text, 10, 0, UINT64_MAX >> shift, &whole, NULL))
		return -ERANGE;

	/* From the last decimal back, so that the sum stays below ten units and cannot overflow. */
	uint64_t fraction = 0;

	for (size_t i = decimals; i > 0; i--)
		fraction = (fraction + ((uint64_t)(point[i] - '0') << shift)) / 10;
	*ret_bytes = (whole << shift) + fraction;
	return 0;
}

#define DAY_MS 86400000.0
#define DURATION_MAX_MS (36525 * DAY_MS)

/* Adds one number and its unit, and returns what follows; NULL if there is none. */
static const char *add_term(const char *text, double *sum_ms)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = { { "ms", 1 },      { "s", 1000 },   { "m", 60000 },
		      { "h", 3600000 }, { "d", DAY_MS }, { "w", 7 * DAY_MS } };
	const char *point = text + strspn(text, digits);
	const char *end = *point == '.' ? point + 1 + strspn(point + 1, digits) : point;
	const char *unit = end + strspn(end, " ");
	g_autofree char *number = g_strndup(text, (size_t)(end - text));

	for (size_t i = 0; point > text && i < G_N_ELEMENTS(units); i++) {
		size_t length = strlen(units[i].name);

		if (g_ascii_strncasecmp(unit, units[i].name, length) == 0) {
			*sum_ms += g_ascii_strtod(number, NULL) * units[i].ms;
			return unit + length + strspn(unit + length, " ");
		}
	}
	return NULL;
}

int afs_duration_parse(const char *text, int64_t *ret_ms)
{
	double sum_ms = 0;
	const char *rest = g_str_equal(text, "0") ? "" : add_term(text, &sum_ms);

	while (rest && *rest)
		rest = add_term(rest, &sum_ms);
	if (!rest)
		return -EINVAL;
	if (sum_ms > DURATION_MAX_MS)
		return -ERANGE;
	*ret_ms = (int64_t)(sum_ms + 0.5);
	return 0;
}

char *afs_time_format(int64_t ms)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(ms / 1000);

	return time ? g_date_time_format_iso8601(time) : g_strdup("unknown");
}

char **afs_list_parse(const char *text)
{
	g_auto(GStrv) words = g_strsplit_set(text ?: "", ", \t\r\n", -1);
	g_autoptr(GStrvBuilder) list = g_strv_builder_new();

	for (char **word = words; *word; word++)
		if (**word)
			g_strv_builder_add(list, *word);
	return g_strv_builder_end(list);
}
