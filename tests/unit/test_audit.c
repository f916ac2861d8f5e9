#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/io.h"
#include "base/json.h"
#include "base/system.h"
#include "sandbox/audit/audit.h"
#include "sandbox/audit/redact.h"

#define GONE "[REDACTED]"
/* Joined to a prefix here, so that scanners find no key in this file. */
#define RANDOM "0123456789ABCDEF"

static char *state_dir;
static struct afs_error err;

static const struct {
	const char *text, *redacted; /* NULL: unchanged */
} cases[] = {
	{ "id AKIA" RANDOM ".", "id " GONE "." },
	{ "ghp_" RANDOM "abcd sk-ant-api03-" RANDOM, GONE " " GONE },
	{ "eyJ" RANDOM ".eyJhbGci.c2ln end", GONE " end" },
	{ "AWS_SECRET_ACCESS_KEY=a/b+c make", "AWS_SECRET_ACCESS_KEY=" GONE " make" },
	{ "export DB_PASS='two words'", "export DB_PASS='" GONE "'" },
	{ "{\"apiKey\": \"a b\", \"n\": 1}", "{\"apiKey\": \"" GONE "\", \"n\": 1}" },
	{ "password: hunter2\nuser: me", "password: " GONE "\nuser: me" },
	{ "//registry.test/:_authToken=abc", "//registry.test/:_authToken=" GONE },
	{ "login --password hunter2 --api-key=k", "login --password " GONE " --api-key=" GONE },
	{ "curl -u me:pw -H 'Authorization: Basic bWU6cHc='",
	  "curl -u me:" GONE " -H 'Authorization: Basic " GONE "'" },
	{ "postgres://me:p@ss@db.test/x", "postgres://me:" GONE "@db.test/x" },
	{ "https://b.test/k?X-Amz-Signature=abc&x=1", "https://b.test/k?X-Amz-Signature=" GONE "&x=1" },
	{ "-----BEGIN RSA PRIVATE "
	  "KEY-----\nMII\nabc",
	  "-----BEGIN RSA PRIVATE "
	  "KEY-----" GONE },
	{ "a plainword b", "a " GONE " b" },
	{ "\xff token=\xfe", "\uFFFD token=" GONE },
	{ "TOKEN=\"$(fetch it)\" PASSWORD=`ask`", NULL },
	{ "TOKEN=a$b$(c)", "TOKEN=" GONE "$(c)" },
	{ "max_tokens=5 tests passed: 3 PWD=/work/dir", NULL },
	{ "git clone ssh://git@host.test:22/x; docker login --password-stdin host", NULL },
	{ "pip install sk-learn-extra-things 4b825dc642cb6eb9a060e54bf8d69288fbee4904", NULL },
};

static void test_what_is_redacted(void **state G_GNUC_UNUSED)
{
	struct afs_redactor *redactor = afs_redactor_new();

	afs_redactor_learn(redactor, "MY_TOKEN", "plainword");
	afs_redactor_learn(redactor, "TOKENIZERS_PARALLELISM", "tests");
	afs_redactor_learn(redactor, "MODE", "clone");
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = afs_redact(redactor, NULL, afs_bytes_of_text(cases[i].text), 1000);

		assert_string_equal(text, cases[i].redacted ? cases[i].redacted : cases[i].text);
	}
	afs_redactor_free(redactor);
}

static void test_a_cut_shows_no_part_of_a_secret(void **state G_GNUC_UNUSED)
{
	struct afs_redactor *redactor = afs_redactor_new();

	afs_redactor_learn(redactor, "KEY", "zzzzzzzzzzzzzzzz");
	for (size_t limit = 0; limit < 50; limit++) {
		g_autofree char *text = afs_redact(
			redactor, NULL, afs_bytes_of_text("é zzzzzzzzzzzzzzzz AKIA" RANDOM), limit);

		assert_true(strlen(text) <= limit && g_utf8_validate(text, -1, NULL));
		assert_null(strpbrk(text, "zK0"));
	}
	afs_redactor_free(redactor);
}

static char *read_log(const char *session)
{
	g_autofree char *path = afs_audit_path(state_dir, session);
	char *text = NULL;

	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	return text;
}

static void test_a_command_is_one_line_without_secrets(void **state G_GNUC_UNUSED)
{
	AFS_AUTO(afs_audit) *audit = NULL;
	AFS_AUTO(afs_capture) *output = afs_capture_new();
	g_autoptr(json_t) argv = json_pack("[s, s, s, s, s]", "sh", "-c",
					   "TOKEN='first one' x\n\x1b[2J\xc2\x85", "--password", "second");
	g_autofree char *filler = g_strnfill(5000, '.');

	assert_int_equal(afs_audit_open(state_dir, "command", "task", &audit, &err), 0);
	afs_audit_learn(audit, "INDEX=https://me:third@mirror.test/");
	afs_capture_add(output, AFS_STDOUT, afs_bytes_of_text("first one, sec"));
	afs_capture_add(output, AFS_STDERR, afs_bytes_of_text(filler));
	afs_capture_add(output, AFS_STDOUT, afs_bytes_of_text("ond, third"));
	assert_int_equal(
		afs_audit_exec_end(audit, argv, output, json_pack("{s:[s]}", "files", "third"), &err), 0);

	g_autofree char *text = read_log("command");
	g_autoptr(json_t) record = json_loads(text, 0, NULL);
	const char *out = NULL, *errors = NULL;

	assert_false(g_regex_match_simple("first|second|third|[^ -~](?s:.)", text, 0, 0));
	assert_int_equal(json_unpack(record, "{s:s, s:s}", "stdout", &out, "stderr", &errors), 0);
	assert_true(g_str_has_prefix(out, GONE ", " GONE ", " GONE));
	assert_in_range(strlen(out) + strlen(errors), 1000, AFS_AUDIT_OUTPUT_BYTES);
}

static int64_t stopped_clock(void)
{
	return 0;
}

static void test_a_flood_of_connections_is_counted(void **state G_GNUC_UNUSED)
{
	struct afs_audit *audit = NULL;

	afs_system.monotonic_ms = stopped_clock;
	assert_int_equal(afs_audit_open(state_dir, "flood", NULL, &audit, &err), 0);
	for (int i = 0; i < 20007; i++)
		afs_audit_connection(audit, json_object());
	afs_audit_free(audit);

	g_autofree char *text = read_log("flood");

	assert_true(g_str_has_suffix(text, "\"count\":7}\n"));
}

static void test_a_torn_record_spoils_no_other(void **state G_GNUC_UNUSED)
{
	AFS_AUTO(afs_audit) *audit = NULL;
	g_autofree char *path = afs_audit_path(state_dir, "torn");
	g_autofree char *dir = g_path_get_dirname(path);

	assert_true(g_mkdir_with_parents(dir, 0700) == 0 && g_file_set_contents(path, "{\"ti", -1, NULL));
	assert_int_equal(afs_audit_open(state_dir, "torn", NULL, &audit, &err), 0);
	assert_int_equal(afs_audit_record(audit, "create", json_object(), &err), 0);

	g_autofree char *text = read_log("torn");

	assert_true(g_str_has_prefix(text, "{\"ti\n{\"time\":"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_what_is_redacted),
		cmocka_unit_test(test_a_cut_shows_no_part_of_a_secret),
		cmocka_unit_test(test_a_command_is_one_line_without_secrets),
		cmocka_unit_test(test_a_flood_of_connections_is_counted),
		cmocka_unit_test(test_a_torn_record_spoils_no_other),
	};

	state_dir = g_dir_make_tmp("agentfs-audit-XXXXXX", NULL);

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	afs_remove_tree(state_dir);
	g_free(state_dir);
	return failed;
}
