#include "control/wire.h"
#include "store_support.h"

static char *top;
static struct afs_control *control;

static int run_echo(G_GNUC_UNUSED void *arg, const json_t *request, json_t *reply,
		    G_GNUC_UNUSED struct afs_error *err)
{
	json_object_set(reply, "text", json_object_get(request, "text"));
	return 0;
}

static int run_fail(G_GNUC_UNUSED void *arg, G_GNUC_UNUSED const json_t *request, G_GNUC_UNUSED json_t *reply,
		    struct afs_error *err)
{
	return afs_fail(err, EBUSY, "not UTF-8: \xff");
}

static const struct afs_control_command commands[] = { { "echo", run_echo }, { "fail", run_fail }, { 0 } };

static int call(const char *dir, const char *command, const char *text, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s, s:s}", "command", command, "text", text);
	g_autoptr(json_t) reply = NULL;
	int rc = afs_control_call(dir, request, false, &reply, err);

	if (rc == 0)
		assert_string_equal(json_string_value(json_object_get(reply, "text")), text);
	return rc;
}

static void test_replies_and_failures_arrive(G_GNUC_UNUSED void **state)
{
	const char *dir = afs_control_dir(control);
	g_autofree char *lines = g_strnfill(100000, '\n');
	struct afs_error err;

	expect_rc(call(dir, "echo", lines, &err), 0, &err);
	expect_rc(call(dir, "fail", "", &err), -EBUSY, &err);
	expect_text(err.msg, "not UTF-8");
	expect_rc(call(dir, "frobnicate", "", &err), -EOPNOTSUPP, &err);
	expect_text(err.msg, "frobnicate");
}

static void test_the_directory_is_private_and_goes_with_the_daemon(G_GNUC_UNUSED void **state)
{
	struct afs_control *other = NULL;
	struct afs_error err;
	struct stat st;

	expect_rc(afs_control_open(top, "work", &other, &err), 0, &err);

	g_autofree char *dir = g_strdup(afs_control_dir(other));

	assert_int_equal(stat(dir, &st), 0);
	assert_int_equal(st.st_mode & ALLPERMS, 0700);
	assert_true(afs_control_is_listening(dir));
	afs_control_free(other);
	assert_int_equal(stat(dir, &st), -1);
	expect_rc(call(dir, "echo", "", &err), -ECONNREFUSED, &err);
}

static const struct request_case {
	const char *name;
	const char *line; /* NULL: one that never ends */
	int code;
} request_cases[] = {
	{ "not JSON", "sync\n", EBADMSG },
	{ "not an object", "[]\n", EBADMSG },
	{ "no command", "{\"command\": 1}\n", EOPNOTSUPP },
	{ "endless", NULL, EBADMSG },
};

static void test_a_bad_request_is_refused(void **state)
{
	const struct request_case *c = *state;
	AFS_AUTO_FD int fd = afs_control_socket(afs_control_dir(control), false);
	g_autofree char *line = c->line ? g_strdup(c->line) : g_strnfill(AFS_MIB + 1, ' ');
	g_autoptr(json_t) greeting = NULL;
	g_autoptr(json_t) reply = NULL;
	struct afs_error err;

	expect_rc(afs_control_receive(fd, &greeting, &err), 0, &err);
	assert_int_equal(send(fd, line, strlen(line), MSG_NOSIGNAL), strlen(line));
	expect_rc(afs_control_receive(fd, &reply, &err), 0, &err);
	assert_int_equal(json_integer_value(json_object_get(reply, "errno")), c->code);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_replies_and_failures_arrive),
		cmocka_unit_test(test_the_directory_is_private_and_goes_with_the_daemon),
	};
	struct afs_error err;

	top = g_dir_make_tmp(NULL, NULL);

	/* Far too long for a socket's address. */
	g_autofree char *label = g_strnfill(200, 'n');
	g_autofree char *state_dir = g_build_filename(top, label, NULL);

	expect_rc(afs_control_open(state_dir, label, &control, &err), 0, &err);
	afs_control_serve(control, commands, NULL);

	int failed = cmocka_run_group_tests(tests, NULL, NULL) +
		     RUN_ROWS(request_cases, test_a_bad_request_is_refused);

	afs_control_free(control);
	return failed || remove_tree(top) != 0;
}
