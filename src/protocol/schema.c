#include "protocol/schema.h"

#include <math.h>
#include <stdbool.h>

#include "base/json.h"

#define EXACT_INTEGER_MAX 0x1p53
#define KIND(type) (1U << (type))
#define NUMBERS (KIND(JSON_INTEGER) | KIND(JSON_REAL))
#define BOOLEANS (KIND(JSON_TRUE) | KIND(JSON_FALSE))

struct kinds {
	const char *name;
	unsigned kinds;
	const char *phrase;
};

static const struct kinds types[] = {
	{ "string", KIND(JSON_STRING), "a string" },
	{ "number", NUMBERS, "a number" },
	{ "integer", KIND(JSON_INTEGER), "a whole number" },
	{ "boolean", BOOLEANS, "true or false" },
	{ "array", KIND(JSON_ARRAY), "an array" },
	{ "object", KIND(JSON_OBJECT), "an object" },
	{ "null", KIND(JSON_NULL), "null" },
	{ 0 },
};

/* With what the value of each may be. */
static const struct kinds keywords[] = {
	{ "additionalProperties", KIND(JSON_OBJECT) | BOOLEANS, NULL },
	{ "contentMediaType", KIND(JSON_STRING), NULL },
	{ "default", ~0U, NULL },
	{ "description", KIND(JSON_STRING), NULL },
	{ "enum", KIND(JSON_ARRAY), NULL },
	{ "items", KIND(JSON_OBJECT), NULL },
	{ "maxItems", KIND(JSON_INTEGER), NULL },
	{ "maxLength", KIND(JSON_INTEGER), NULL },
	{ "maxProperties", KIND(JSON_INTEGER), NULL },
	{ "maximum", NUMBERS, NULL },
	{ "minItems", KIND(JSON_INTEGER), NULL },
	{ "minLength", KIND(JSON_INTEGER), NULL },
	{ "minProperties", KIND(JSON_INTEGER), NULL },
	{ "minimum", NUMBERS, NULL },
	{ "pattern", KIND(JSON_STRING), NULL },
	{ "properties", KIND(JSON_OBJECT), NULL },
	{ "propertyNames", KIND(JSON_OBJECT), NULL },
	{ "required", KIND(JSON_ARRAY), NULL },
	{ "title", KIND(JSON_STRING), NULL },
	{ "type", KIND(JSON_STRING), NULL },
	{ "uniqueItems", BOOLEANS, NULL },
	{ 0 },
};

static const struct kinds *find(const struct kinds *table, const char *name)
{
	while (table->name && g_strcmp0(table->name, name) != 0)
		table++;
	return table->name ? table : NULL;
}

static GRegex *compile(const char *pattern)
{
	return g_regex_new(pattern, G_REGEX_DOLLAR_ENDONLY, 0, NULL);
}

static int check(const json_t *schema, const char *where, json_t *value, struct afs_error *err);

static int check_type(const json_t *schema, const char *where, const json_t *value, struct afs_error *err)
{
	const struct kinds *wanted = find(types, afs_json_string(schema, "type")), *given = types;

	if (!wanted || wanted->kinds & KIND(json_typeof(value)))
		return 0;
	while (!(given->kinds & KIND(json_typeof(value))))
		given++;
	return afs_fail(err, EINVAL, "%s must be %s, not %s%s", where, wanted->phrase,
			json_is_boolean(value) ? "a boolean" : given->phrase,
			json_is_null(value) ? "; leave out what you do not need" : "");
}

static bool is_among(const json_t *array, size_t count, const json_t *value)
{
	for (size_t i = 0; i < count; i++)
		if (json_equal(json_array_get(array, i), value))
			return true;
	return false;
}

static int check_enum(const json_t *schema, const char *where, const json_t *value, struct afs_error *err)
{
	const json_t *choices = json_object_get(schema, "enum");

	if (!choices || is_among(choices, json_array_size(choices), value))
		return 0;

	g_autofree char *list = json_dumps(choices, 0);

	return afs_fail(err, EINVAL, "%s must be one of %s", where, list);
}

/* unit is NULL if amount is the value itself. */
static int check_bounds(const json_t *schema, const char *least, const char *most, const char *where,
			double amount, const char *unit, struct afs_error *err)
{
	const json_t *low = json_object_get(schema, least), *high = json_object_get(schema, most);
	bool is_low = low && amount < json_number_value(low);

	if (!is_low && !(high && amount > json_number_value(high)))
		return 0;
	return afs_fail(err, EINVAL, "%s must %s at %s %.16g%s, not %.16g", where, unit ? "have" : "be",
			is_low ? "least" : "most", json_number_value(is_low ? low : high), unit ?: "",
			amount);
}

static int check_string(const json_t *schema, const char *where, const json_t *value, struct afs_error *err)
{
	const char *text = json_string_value(value), *pattern = afs_json_string(schema, "pattern");
	size_t size = json_string_length(value), characters = 0;

	if (strlen(text) < size && !json_object_get(schema, "contentMediaType"))
		return afs_fail(err, EINVAL, "%s must not hold a NUL character", where);
	for (size_t i = 0; i < size; i++)
		characters += (text[i] & 0xc0) != 0x80;
	if (check_bounds(schema, "minLength", "maxLength", where, (double)characters, " characters", err) < 0)
		return afs_error_result(err);

	g_autoptr(GRegex) regex = pattern ? compile(pattern) : NULL;

	if (regex && !g_regex_match_full(regex, text, (gssize)size, 0, 0, NULL, NULL))
		return afs_fail(err, EINVAL, "%s must match %s%s%s", where, pattern,
				afs_json_string(schema, "description") ? ": " : "",
				afs_json_string(schema, "description") ?: "");
	return 0;
}

/* A new reference to value as the schema's type would have it. */
static json_t *normalised(const json_t *schema, json_t *value)
{
	double real = json_real_value(value);

	if (json_is_real(value) && g_strcmp0(afs_json_string(schema, "type"), "integer") == 0 &&
	    fabs(real) <= EXACT_INTEGER_MAX && (double)(json_int_t)real == real)
		return json_integer((json_int_t)real);
	return json_incref(value);
}

static int check_array(const json_t *schema, const char *where, json_t *array, struct afs_error *err)
{
	const json_t *items = json_object_get(schema, "items");
	size_t count = json_array_size(array);

	if (check_bounds(schema, "minItems", "maxItems", where, (double)count, " items", err) < 0)
		return afs_error_result(err);
	for (size_t i = 0; i < count; i++) {
		g_autofree char *place = g_strdup_printf("%s[%zu]", where, i);
		json_t *item = normalised(items, json_array_get(array, i));

		json_array_set_new(array, i, item);
		if (check(items, place, item, err) < 0)
			return afs_error_result(err);
		if (json_is_true(json_object_get(schema, "uniqueItems")) && is_among(array, i, item))
			return afs_fail(err, EINVAL, "%s repeats an earlier item", place);
	}
	return 0;
}

static int refuse_member(json_t *properties, const char *place, struct afs_error *err)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
		g_string_append_printf(known, "%s%s", known->len ? ", " : "", json_object_iter_key(at));
	return afs_fail(err, EINVAL, "there is no argument %s; it takes %s", place,
			known->len ? known->str : "none");
}

static char *place_of(const char *where, const char *name)
{
	return g_strdup_printf("%s%s%.64s", where, *where ? "." : "", name);
}

static int check_member(const json_t *schema, const char *where, json_t *object, void *at,
			struct afs_error *err)
{
	const char *name = json_object_iter_key(at);
	json_t *properties = json_object_get(schema, "properties");
	const json_t *own =
		json_object_get(properties, name) ?: json_object_get(schema, "additionalProperties");
	g_autofree char *place = place_of(where, name);
	g_autofree char *name_place = g_strconcat("the name of ", place, NULL);
	g_autoptr(json_t) name_value = json_string(name);

	if (json_is_false(own))
		return refuse_member(properties, place, err);
	json_object_iter_set_new(object, at, normalised(own, json_object_iter_value(at)));
	return check(json_object_get(schema, "propertyNames"), name_place, name_value, err)
		       ?: check(own, place, json_object_iter_value(at), err);
}

static int check_object(const json_t *schema, const char *where, json_t *object, struct afs_error *err)
{
	const json_t *required = json_object_get(schema, "required");
	json_t *properties = json_object_get(schema, "properties");

	if (check_bounds(schema, "minProperties", "maxProperties", *where ? where : "the arguments",
			 (double)json_object_size(object), " members", err) < 0)
		return afs_error_result(err);
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		if (check_member(schema, where, object, at, err) < 0)
			return afs_error_result(err);
	for (size_t i = 0; i < json_array_size(required); i++) {
		const char *name = json_string_value(json_array_get(required, i));
		const char *description = afs_json_string(json_object_get(properties, name), "description");

		if (!json_object_get(object, name))
			return afs_fail(err, EINVAL, "%s%s%s is required%s%s", where, *where ? "." : "", name,
					description ? ": " : "", description ?: "");
	}
	for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at)) {
		const json_t *preset = json_object_get(json_object_iter_value(at), "default");

		if (preset && !json_object_get(object, json_object_iter_key(at)))
			json_object_set_new(object, json_object_iter_key(at), json_deep_copy(preset));
	}
	return 0;
}

/* A schema that is not an object allows anything but NUL. */
static int check(const json_t *schema, const char *where, json_t *value, struct afs_error *err)
{
	if (check_type(schema, where, value, err) < 0 || check_enum(schema, where, value, err) < 0)
		return afs_error_result(err);
	if (json_is_number(value))
		return check_bounds(schema, "minimum", "maximum", where, json_number_value(value), NULL, err);
	if (json_is_string(value))
		return check_string(schema, where, value, err);
	if (json_is_array(value))
		return check_array(schema, where, value, err);
	return json_is_object(value) ? check_object(schema, where, value, err) : 0;
}

int afs_schema_apply(const json_t *schema, json_t *args, struct afs_error *err)
{
	return check(schema, "", args, err);
}

static int vet_keyword(const char *name, json_t *value, struct afs_error *err)
{
	const struct kinds *keyword = find(keywords, name);

	if (!keyword)
		return afs_fail(err, EINVAL, "the keyword %s is not supported", name);

	bool fits = keyword->kinds & KIND(json_typeof(value));

	if (fits && g_str_equal(name, "type"))
		fits = find(types, json_string_value(value));
	if (fits && g_str_equal(name, "pattern")) {
		g_autoptr(GRegex) regex = compile(json_string_value(value));

		fits = regex;
	}
	for (size_t i = 0; g_str_equal(name, "required") && i < json_array_size(value); i++)
		fits &= json_is_string(json_array_get(value, i));
	if (!fits)
		return afs_fail(err, EINVAL, "the value of %s is not supported", name);
	if (!json_is_object(value) || g_str_equal(name, "default"))
		return 0;
	if (!g_str_equal(name, "properties"))
		return afs_schema_vet(value, err);
	for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
		if (afs_schema_vet(json_object_iter_value(at), err) < 0)
			return afs_wrap(err, "%s", json_object_iter_key(at));
	return 0;
}

int afs_schema_vet(const json_t *schema, struct afs_error *err)
{
	json_t *object = (json_t *)schema;

	if (!json_is_object(schema))
		return afs_fail(err, EINVAL, "a schema must be an object");
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		if (vet_keyword(json_object_iter_key(at), json_object_iter_value(at), err) < 0)
			return afs_error_result(err);

	g_autoptr(json_t) preset = json_deep_copy(json_object_get(schema, "default"));

	return preset ? check(schema, "the default", preset, err) : 0;
}
