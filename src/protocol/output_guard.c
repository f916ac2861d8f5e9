#include "protocol/output_guard.h"

#include "sandbox/audit/redact.h"
#include "sandbox/egress/address.h"

enum kind {
	KIND_NONE,
	KIND_KEY,
	KIND_NAME,
	KIND_ADDRESS,
	KINDS
};

static const struct {
	const char *name, *placeholder;
} kinds[KINDS] = {
	[KIND_KEY] = { "access_key", "[ACCESS_KEY]" },
	[KIND_NAME] = { "internal_name", "[INTERNAL_NAME]" },
	[KIND_ADDRESS] = { "internal_address", "[INTERNAL_ADDRESS]" },
};

/* These only propose: the parser of addresses decides. */
#define IPV4 "(?<![0-9])(?<![0-9]\\.)(?:[0-9]{1,3}\\.){3}[0-9]{1,3}(?!\\.?[0-9])"
#define IPV6 "(?<![0-9a-z])(?:[0-9a-f]{0,4}:){2,7}(?:[0-9a-f]{1,4}|(?<=::))(?![0-9a-z]|\\.[0-9])"

struct afs_output_guard {
	struct afs_redactor *keys;
	GRegex *names; /* NULL for none */
	GRegex *addresses;
	GArray *ranges;
};

static GRegex *compile(const char *pattern)
{
	return g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
}

/* A name covers those below it, and is matched by whole labels. */
static GRegex *compile_names(char *const *names)
{
	g_autoptr(GString) any = g_string_new(NULL);

	for (; *names; names++) {
		g_autofree char *name = g_regex_escape_string(*names + strspn(*names, "*."), -1);

		if (*name)
			g_string_append_printf(any, "%s%s", any->len ? "|" : "", name);
	}

	g_autofree char *pattern =
		g_strdup_printf("(?<![\\w-])(?:[\\w-]{1,63}+\\.){0,16}(?:%s)(?![\\w-])", any->str);

	return any->len ? compile(pattern) : NULL;
}

int afs_output_guard_new(char *const *names, char *const *ranges, struct afs_output_guard **ret,
			 struct afs_error *err)
{
	AFS_AUTO(afs_output_guard) *guard = g_new(struct afs_output_guard, 1);

	*guard = (struct afs_output_guard){ afs_redactor_new(), compile_names(names), compile(IPV4 "|" IPV6),
					    g_array_new(false, false, sizeof(struct afs_address_range)) };
	for (struct afs_address_range range; *ranges; ranges++) {
		if (!afs_address_range_parse(*ranges, &range))
			return afs_fail(err, EINVAL, "the operator's \"%s\" is no address range", *ranges);
		g_array_append_val(guard->ranges, range);
	}
	*ret = g_steal_pointer(&guard);
	return 0;
}

void afs_output_guard_free(struct afs_output_guard *guard)
{
	if (!guard)
		return;
	afs_redactor_free(guard->keys);
	g_clear_pointer(&guard->names, g_regex_unref);
	g_regex_unref(guard->addresses);
	g_array_unref(guard->ranges);
	g_free(guard);
}

void afs_output_guard_learn(struct afs_output_guard *guard, const char *name, const char *value)
{
	afs_redactor_learn(guard->keys, name, value);
}

static bool is_internal(const struct afs_output_guard *guard, const GMatchInfo *match)
{
	g_autofree char *text = g_match_info_fetch(match, 0);
	struct afs_address address;

	if (!afs_address_parse(text, &address))
		return false;
	for (guint i = 0; i < guard->ranges->len; i++)
		if (afs_address_in_range(&address,
					 &g_array_index(guard->ranges, struct afs_address_range, i)))
			return true;
	return false;
}

static void mark(const struct afs_output_guard *guard, enum kind kind, const char *text, size_t size,
		 uint8_t *marks)
{
	const GRegex *regex = kind == KIND_NAME ? guard->names : guard->addresses;
	g_autoptr(GMatchInfo) match = NULL;
	int from, to;

	if (!regex)
		return;
	for (g_regex_match_full(regex, text, (gssize)size, 0, 0, &match, NULL);
	     g_match_info_matches(match) && g_match_info_fetch_pos(match, 0, &from, &to);
	     g_match_info_next(match, NULL))
		if (kind == KIND_NAME || is_internal(guard, match))
			memset(marks + from, (int)kind, (size_t)(to - from));
}

static GString *show(const struct afs_output_guard *guard, struct afs_bytes bytes, size_t from, size_t to,
		     int counts[KINDS])
{
	const char *text = (const char *)bytes.data;
	size_t size = bytes.size;
	g_autofree bool *is_key = afs_redactor_find_keys(guard->keys, text, size);
	g_autofree uint8_t *marks = g_malloc0(size);
	GString *shown = g_string_new(NULL);

	mark(guard, KIND_ADDRESS, text, size, marks);
	mark(guard, KIND_NAME, text, size, marks);
	for (size_t i = 0; i < to; i++) {
		/* A character is replaced whole, or not at all. */
		bool continues = i && ((uint8_t)text[i] & 0xc0) == 0x80;

		marks[i] = continues ? marks[i - 1] : is_key[i] ? KIND_KEY : marks[i];
		if (i < from)
			continue;
		if (marks[i] == KIND_NONE) {
			g_string_append_c(shown, text[i]);
		} else if (i == from || marks[i - 1] != marks[i]) {
			g_string_append(shown, kinds[marks[i]].placeholder);
			counts[marks[i]]++;
		}
	}
	return shown;
}

GString *afs_output_guard_excerpt(const struct afs_output_guard *guard, struct afs_bytes text, size_t from,
				  size_t to)
{
	return show(guard, text, from, to, (int[KINDS]){ 0 });
}

static void rewrite(const struct afs_output_guard *guard, json_t *string, int counts[KINDS])
{
	size_t size = json_string_length(string);
	g_autoptr(GString) shown =
		show(guard, afs_bytes_at(json_string_value(string), size), 0, size, counts);

	json_string_setn(string, shown->str, shown->len);
}

void afs_output_guard_apply(const struct afs_output_guard *guard, const char *field, json_t *value,
			    json_t *report)
{
	g_autoptr(GPtrArray) values = g_ptr_array_new();
	int counts[KINDS] = { 0 };

	g_ptr_array_add(values, value);
	for (guint i = 0; i < values->len; i++) {
		json_t *next = values->pdata[i];

		if (json_string_length(next))
			rewrite(guard, next, counts);
		for (size_t j = 0; j < json_array_size(next); j++)
			g_ptr_array_add(values, json_array_get(next, j));
		for (void *at = json_object_iter(next); at; at = json_object_iter_next(next, at))
			g_ptr_array_add(values, json_object_iter_value(at));
	}
	for (int kind = KIND_KEY; kind < KINDS; kind++)
		if (counts[kind])
			json_array_append_new(report,
					      json_pack("{s:s, s:s, s:s, s:i}", "field", field, "kind",
							kinds[kind].name, "placeholder",
							kinds[kind].placeholder, "count", counts[kind]));
}
