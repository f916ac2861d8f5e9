/* Which URIs a session may name, and what is hidden in its output. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "protocol/output_guard.h"
#include "protocol/uri.h"

static const struct uri_case {
	const char *store, *text;
	int rc;
	const char *bucket_url, *key, *path;
} uris[] = {
	{ "s3://b/p", "s3://b/p/job/in.csv", 0, NULL, "job/in.csv", "in.csv" },
	{ "s3://b/p", "S3://b/p/job/", 0, NULL, "job/", "" },
	{ "s3://b/p", "output/a b", 0, NULL, "job/output/a b", "output/a b" },
	{ "s3://b/p", "%2e%2e/other/x", 0, NULL, "job/%2e%2e/other/x", "%2e%2e/other/x" },
	{ "s3://b/p", "s3://b/p2/x", 0, "s3://b", "p2/x", NULL },
	{ "s3://b/p", "s3://data/in/...", 0, "s3://data", "in/...", NULL },
	{ "s3://b", "s3://b/job/x", 0, NULL, "job/x", "x" },
	{ "/store", "in.csv", 0, NULL, "job/in.csv", "in.csv" },
	{ "/store", "/store/job/in.csv", .rc = -EINVAL },
	{ "s3://b", "s3://b/other/x", .rc = -EPERM },
	{ "s3://b/p", "s3://b/p/job2/x", .rc = -EPERM },
	{ "s3://b/p", "s3://b/p/job", .rc = -EPERM },
	{ "s3://b/p", "s3://b/p/JOB/x", .rc = -EPERM },
	{ "s3://b/p", "s3://b/P/other/x", .rc = -EPERM },
	{ "s3://b/p", "s3://b/_agentfs/locks/x", .rc = -EPERM },
	{ "s3://b/p", "s3://data/in/store/_AGENTFS/x", .rc = -EPERM },
	{ "s3://b/p", "_agentfs/x", .rc = -EPERM },
	{ "s3://b/p", "s3://data/input/x", .rc = -EPERM },
	{ "s3://b/p", "s3://b2/x", .rc = -EPERM },
	{ "s3://b/p", "s3://b/p/job/../other/x", .rc = -EINVAL },
	{ "s3://b/p", "s3://b/./p/other/x", .rc = -EINVAL },
	{ "s3://b/p", "s3://b//p/other/x", .rc = -EINVAL },
	{ "s3://b/p", "s3://b/p\\other/x", .rc = -EINVAL },
	{ "s3://b/p", "../other/x", .rc = -EINVAL },
	{ "s3://b/p", "a/..", .rc = -EINVAL },
	{ "s3://b/p", "a\nb", .rc = -EINVAL },
	{ "s3://b/p", "file:x", .rc = -EINVAL },
	{ "s3://b/p", "s3://key@b/p/job/x", .rc = -EINVAL },
	{ "s3://b/p", "s3://b", .rc = -EINVAL },
	{ "s3://b/p", "", .rc = -EINVAL },
};

static void test_uri(void **state)
{
	const struct uri_case *c = *state;
	char *prefixes[] = { "s3://b", "s3://data/in/", "s3://", NULL };
	__attribute__((cleanup(afs_uri_clear))) struct afs_uri uri = { 0 };
	struct afs_error err;

	assert_int_equal(
		afs_uri_judge(&(struct afs_uri_scope){ c->store, "job", prefixes }, c->text, &uri, &err),
		c->rc);
	assert_int_equal(g_strcmp0(uri.bucket_url, c->bucket_url), 0);
	assert_int_equal(g_strcmp0(uri.key, c->key), 0);
	assert_int_equal(g_strcmp0(uri.path, c->path), 0);
}

static const struct text_case {
	const char *text, *shown; /* NULL: the same */
} texts[] = {
	{ "id AKIA"
	  "AAAABBBBCCCCDDDD.",
	  "id [ACCESS_KEY]." },
	{ "aws_secret_access_key = abcd/efgh+ijkl0123", "aws_secret_access_key = [ACCESS_KEY]" },
	{ "it is sésame", "it is [ACCESS_KEY]" },
	{ "sort_key: name, token = 7", NULL },
	{ "https://DB.eu.Corp.Example:5/", "https://[INTERNAL_NAME]:5/" },
	{ "notcorp.example corp.examples corpxexample", NULL },
	{ "at 10.1.2.3:80, ip_10.1.0.9.", "at [INTERNAL_ADDRESS]:80, ip_[INTERNAL_ADDRESS]." },
	{ "10.2.0.1 110.1.2.3 10.1.2.3.4 12:30:45 std::map", NULL },
	{ "[fd00::1]:80 addr:FD00:1:2:3:4:5:6:7: ::ffff:10.1.2.3",
	  "[[INTERNAL_ADDRESS]]:80 addr:[INTERNAL_ADDRESS]: ::ffff:[INTERNAL_ADDRESS]" },
};

static void test_text(void **state)
{
	const struct text_case *c = *state;
	char *names[] = { "*.corp.example", NULL };
	char *ranges[] = { "10.1.0.0/16", "fd00::/8", NULL };
	AFS_AUTO(afs_output_guard) *guard = NULL;
	g_autoptr(json_t) value = json_string(c->text);
	g_autoptr(json_t) report = json_array();
	struct afs_error err;

	assert_int_equal(afs_output_guard_new(names, ranges, &guard, &err), 0);
	afs_output_guard_learn(guard, "DB_PASSWORD", "sésame");
	afs_output_guard_apply(guard, "stdout", value, report);
	assert_string_equal(json_string_value(value), c->shown ?: c->text);
	assert_int_equal(json_array_size(report), c->shown != NULL);
}

int main(void)
{
	struct CMUnitTest tests[G_N_ELEMENTS(uris) + G_N_ELEMENTS(texts)];
	struct CMUnitTest *next = tests;

	for (size_t i = 0; i < G_N_ELEMENTS(uris); i++)
		*next++ = (struct CMUnitTest){ uris[i].text, test_uri, .initial_state = (void *)&uris[i] };
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		*next++ = (struct CMUnitTest){ texts[i].text, test_text, .initial_state = (void *)&texts[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
