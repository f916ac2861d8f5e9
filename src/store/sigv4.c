#include "store/sigv4.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define HEX_SIZE (2 * SHA256_DIGEST_LENGTH + 1)

static void field_clear(void *element)
{
	struct afs_field *field = element;

	g_free(field->name);
	g_free(field->value);
}

GArray *afs_fields_new(void)
{
	GArray *fields = g_array_new(FALSE, FALSE, sizeof(struct afs_field));

	g_array_set_clear_func(fields, field_clear);
	return fields;
}

void afs_fields_add(GArray *fields, const char *name, const char *value)
{
	if (value)
		g_array_append_vals(fields, &(struct afs_field){ g_strdup(name), g_strdup(value) }, 1);
}

void afs_fields_add_all(GArray *fields, const GArray *more)
{
	for (guint i = 0; more && i < more->len; i++) {
		const struct afs_field *field = &g_array_index(more, struct afs_field, i);

		afs_fields_add(fields, field->name, field->value);
	}
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct afs_field *)a)->name, ((const struct afs_field *)b)->name);
}

/* The sort is stable, so that repeated headers keep their order. */
static GArray *convert_and_sort(const GArray *fields, struct afs_field (*convert)(struct afs_field))
{
	GArray *sorted = afs_fields_new();

	for (guint i = 0; fields && i < fields->len; i++) {
		struct afs_field field = convert(g_array_index(fields, struct afs_field, i));

		g_array_append_val(sorted, field);
	}
	g_array_sort(sorted, compare_names);
	return sorted;
}

static struct afs_field encode_parameter(struct afs_field field)
{
	return (struct afs_field){ g_uri_escape_string(field.name, NULL, FALSE),
				   g_uri_escape_string(field.value, NULL, FALSE) };
}

static struct afs_field normalise_header(struct afs_field field)
{
	GString *value = g_string_new(NULL);

	for (const char *c = field.value; *c; c++) {
		if (g_ascii_isspace(*c))
			continue;
		if (value->len && g_ascii_isspace(c[-1]))
			g_string_append_c(value, ' ');
		g_string_append_c(value, *c);
	}
	return (struct afs_field){ g_ascii_strdown(field.name, -1), g_string_free(value, FALSE) };
}

char *afs_sigv4_encode_path(const char *path)
{
	return g_uri_escape_string(path, "/", FALSE);
}

char *afs_sigv4_encode_query(const GArray *query)
{
	g_autoptr(GArray) sorted = convert_and_sort(query, encode_parameter);
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < sorted->len; i++) {
		const struct afs_field *field = &g_array_index(sorted, struct afs_field, i);

		g_string_append_printf(text, "%s%s=%s", i ? "&" : "", field->name, field->value);
	}
	return g_string_free(text, FALSE);
}

static void to_hex(const uint8_t digest[SHA256_DIGEST_LENGTH], char ret[HEX_SIZE])
{
	for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
		g_snprintf(ret + 2 * i, 3, "%02x", digest[i]);
}

/* Also appends the names of the signed headers to names. */
static char *canonicalise(const struct afs_sigv4_request *request, GString *names)
{
	g_autoptr(GArray) headers = convert_and_sort(request->headers, normalise_header);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s\n%s\n%s", request->method, request->path, request->query);
	for (guint i = 0; i < headers->len; i++) {
		const struct afs_field *field = &g_array_index(headers, struct afs_field, i);

		if (i && compare_names(field - 1, field) == 0) {
			g_string_append_printf(text, ",%s", field->value);
		} else {
			g_string_append_printf(text, "\n%s:%s", field->name, field->value);
			g_string_append_printf(names, "%s%s", i ? ";" : "", field->name);
		}
	}
	g_string_append_printf(text, "\n\n%s\n%s", names->str, request->payload_hash);
	return g_string_free(text, FALSE);
}

char *afs_sigv4_canonical_request(const struct afs_sigv4_request *request)
{
	g_autoptr(GString) names = g_string_new(NULL);

	return canonicalise(request, names);
}

static void hmac(struct afs_bytes key, const char *text, uint8_t ret[SHA256_DIGEST_LENGTH])
{
	uint8_t digest[SHA256_DIGEST_LENGTH] = { 0 }; /* ret may be the key */

	HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)text, strlen(text), digest, NULL);
	memcpy(ret, digest, sizeof(digest));
}

char *afs_sigv4_authorization(const struct afs_sigv4_request *request, const char *key_id, const char *secret)
{
	g_autoptr(GString) names = g_string_new(NULL);
	g_autofree char *canonical = canonicalise(request, names);
	g_autofree char *date = g_strndup(request->timestamp, strlen("YYYYMMDD"));
	g_autofree char *scope =
		g_strjoin("/", date, request->region, request->service, "aws4_request", NULL);
	uint8_t digest[SHA256_DIGEST_LENGTH] = { 0 };
	char hex[HEX_SIZE];

	SHA256((const uint8_t *)canonical, strlen(canonical), digest);
	to_hex(digest, hex);

	g_autofree char *to_sign = g_strjoin("\n", ALGORITHM, request->timestamp, scope, hex, NULL);
	g_autofree char *seed = g_strconcat("AWS4", secret, NULL);
	const char *chain[] = { request->region, request->service, "aws4_request", to_sign };
	uint8_t key[SHA256_DIGEST_LENGTH];

	hmac(afs_bytes_of_text(seed), date, key);
	for (size_t i = 0; i < G_N_ELEMENTS(chain); i++)
		hmac(afs_bytes_at(key, sizeof(key)), chain[i], key);
	to_hex(key, hex);
	return g_strdup_printf(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", key_id, scope,
			       names->str, hex);
}

char *afs_sigv4_timestamp(int64_t time_ms)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(time_ms / 1000);

	return time ? g_date_time_format(time, "%Y%m%dT%H%M%SZ") : g_strdup("19700101T000000Z");
}
