/* The signer against AWS's test vectors (awslabs/aws-c-auth), a folder a case. They are not distributed here:
 * AGENTFS_SIGV4_VECTORS names their folder, and without one the test is skipped. */
#include "store_support.h"

#include "base/json.h"
#include "store/sigv4.h"

#define EXIT_SKIPPED 77

static char *read_vector(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);
	char *text = NULL;

	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	return text;
}

static void add_fields(GArray *fields, const char *text, const char *between, const char *within)
{
	g_auto(GStrv) items = g_strsplit(text ?: "", between, -1);

	for (char **item = items; *item && **item; item++) {
		g_auto(GStrv) parts = g_strsplit(*item, within, 2);
		g_autofree char *name = g_uri_unescape_string(parts[0], NULL);

		afs_fields_add(fields, name, parts[1] ?: "");
	}
}

static const char *text_of(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static void expect_signature(const char *folder, const struct afs_sigv4_request *request, const json_t *keys)
{
	g_autofree char *expected = read_vector(folder, "header-canonical-request.txt");
	g_autofree char *signature = read_vector(folder, "header-signature.txt");
	g_autofree char *canonical = afs_sigv4_canonical_request(request);
	g_autofree char *header = afs_sigv4_authorization(request, text_of(keys, "access_key_id"),
							  text_of(keys, "secret_access_key"));

	assert_string_equal(canonical, expected);
	assert_string_equal(strrchr(header, '=') + 1, signature);
}

static void test_vector(void **state)
{
	g_autofree char *settings = read_vector(*state, "context.json");
	g_autoptr(json_t) context = json_loads(settings, 0, NULL);
	const json_t *keys = json_object_get(context, "credentials");
	g_autofree char *raw = read_vector(*state, "request.txt");
	g_autoptr(GString) unfolded = g_string_new(raw);

	g_string_replace(unfolded, "\n ", " ", 0);

	g_auto(GStrv) head_and_body = g_strsplit(unfolded->str, "\n\n", 2);
	g_auto(GStrv) line_and_headers = g_strsplit(head_and_body[0], " HTTP/1.1\n", 2);
	g_auto(GStrv) method_and_target = g_strsplit(line_and_headers[0], " ", 2);
	g_auto(GStrv) path_and_query = g_strsplit(method_and_target[1], "?", 2);
	g_auto(GStrv) time_parts = g_strsplit_set(text_of(context, "timestamp"), "-:", -1);
	g_autofree char *timestamp = g_strjoinv("", time_parts);
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, head_and_body[1] ?: "", -1);
	g_autoptr(GArray) headers = afs_fields_new();
	g_autoptr(GArray) parameters = afs_fields_new();

	add_fields(parameters, path_and_query[1], "&", "=");
	add_fields(headers, line_and_headers[1], "\n", ":");
	afs_fields_add(headers, "X-Amz-Date", timestamp);
	if (json_is_true(json_object_get(context, "sign_body")))
		afs_fields_add(headers, "X-Amz-Content-Sha256", hash);
	if (!json_is_true(json_object_get(context, "omit_session_token")))
		afs_fields_add(headers, "X-Amz-Security-Token", text_of(keys, "token"));

	g_autofree char *path = afs_sigv4_encode_path(path_and_query[0]);
	g_autofree char *query = afs_sigv4_encode_query(parameters);
	const struct afs_sigv4_request request = {
		method_and_target[0],
		path,
		query,
		headers,
		hash,
		timestamp,
		text_of(context, "region"),
		text_of(context, "service"),
	};
	expect_signature(*state, &request, keys);
}

int main(void)
{
	const char *root = getenv("AGENTFS_SIGV4_VECTORS");
	g_autoptr(GDir) cases = root ? g_dir_open(root, 0, NULL) : NULL;
	g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) tests = g_array_new(FALSE, FALSE, sizeof(struct CMUnitTest));

	if (!cases)
		return EXIT_SKIPPED;
	for (const char *name; (name = g_dir_read_name(cases));) {
		char *folder = g_build_filename(root, name, NULL);
		struct CMUnitTest test = { .name = folder,
					   .test_func = test_vector,
					   .initial_state = folder };

		g_ptr_array_add(folders, folder);
		if (g_file_test(folder, G_FILE_TEST_IS_DIR))
			g_array_append_val(tests, test);
	}
	return !tests->len || _cmocka_run_group_tests("vectors", (void *)tests->data, tests->len, NULL, NULL);
}
