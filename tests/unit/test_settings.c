#include "base/settings.h"
#include "store_support.h"

#define TEXT(literal) literal, sizeof(literal) - 1

static const struct config_case {
	const char *name;
	const char *text;
	size_t size;
	const char *complaint; /* NULL: the store is /s */
} config_cases[] = {
	{ "plain", TEXT("[agentfs]\nstore=/s\n"), NULL },
	{ "no heading or last newline", TEXT("store=/s"), NULL },
	{ "BOM and CRLF", TEXT("\xef\xbb\xbf[agentfs]\r\n\r\nstore=/s\r\n"), NULL },
	{ "CR alone", TEXT("[agentfs]\rstore=/s\r"), NULL },
	{ "UTF-16", TEXT("\xff\xfes\0t\0o\0r\0e\0=\0/\0s\0"), NULL },
	{ "case, spaces and comments", TEXT("# note\n [AgentFS] \n\tSTORE = /s/  \nCache-Size=1G\n"), NULL },
	{ "quotes", TEXT("store = \"/s\"\n"), NULL },
	{ "unknown key", TEXT("stroe=/s\n"), "unknown setting 'stroe'" },
	{ "key with a locale", TEXT("store[xx]=/s\n"), "unknown setting" },
	{ "unknown section", TEXT("[default]\nstore=/s\n"), "[default]" },
	{ "twice", TEXT("store=/s\nstore=/t\n"), "twice" },
	{ "twice in two spellings", TEXT("cache_dir=/s\ncache-dir=/t\n"), "twice" },
	{ "comment after a value", TEXT("store=/s # mine\n"), "own line" },
	{ "relative path", TEXT("store=bucket/prefix\n"), "absolute" },
	{ "bad value", TEXT("cache_size=big\n"), "cache_size: 'big'" },
	{ "flag", TEXT("ro=true\n"), "give it as an option" },
	{ "not a key file", TEXT("store /s\n"), "store /s" },
	{ "binary", TEXT("store=/s\0\n"), "UTF-8" },
};

static void test_config(void **state)
{
	const struct config_case *c = *state;
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	struct afs_error err;

	expect_rc(afs_settings_read_config(&settings, c->text, c->size, &err), c->complaint ? -EINVAL : 0,
		  &err);
	if (c->complaint)
		expect_text(err.msg, c->complaint);
	else
		assert_string_equal(settings.store, "/s");
}

static const struct refusal_case {
	const char *name; /* the options */
	const char *complaint;
} refusal_cases[] = {
	{ "frobnicate=secret", "unknown option 'frobnicate'" },
	{ "sync", "unknown option 'sync'" },
	{ "uid=-1", "uid: '-1'" },
	{ "uid=4294967295", "uid: '4294967295'" },
	{ "gid=1x", "gid: '1x'" },
	{ "idmap=maybe", "user|none" },
	{ "store", "store: needs a value" },
	{ "store=", "store: needs a value" },
	{ "ro=0", "ro: takes no value" },
};

static void test_refusal(void **state)
{
	const struct refusal_case *c = *state;
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	struct afs_error err;

	expect_rc(afs_settings_set_mount_options(&settings, c->name, false, &err), -EINVAL, &err);
	expect_text(err.msg, c->complaint);
}

static void set(struct afs_settings *settings, const char *list, bool sloppy)
{
	struct afs_error err;

	expect_rc(afs_settings_set_mount_options(settings, list, sloppy, &err), 0, &err);
}

static void test_mount_options(G_GNUC_UNUSED void **state)
{
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	g_autofree char *state_dir = g_canonicalize_filename("state", NULL);

	set(&settings, "ro,_netdev,x-systemd.after=a,,uid=1,uid=0,state-dir=state,store=s3://b/a=b,noexec,rw",
	    false);
	set(&settings, "frobnicate,idmap=None", true);
	assert_false(settings.read_only);
	assert_true(settings.noexec);
	assert_int_equal(settings.uid, 0);
	assert_int_equal(settings.gid, AFS_NO_ID);
	assert_string_equal(settings.state_dir, state_dir);
	assert_string_equal(settings.store, "s3://b/a=b");
	assert_string_equal(settings.idmap, "none");
}

static void test_precedence(G_GNUC_UNUSED void **state)
{
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	char *dir = g_dir_make_tmp(NULL, NULL);
	g_autofree char *path = g_build_filename(dir, "conf", NULL);
	struct afs_error err;

	write_file(dir, "conf",
		   "store=/file\nstate_dir=/file\ncache_dir=/file\nregion=file\nendpoint=file\n");
	clearenv();
	g_setenv("AGENTFS_CONFIG", path, TRUE);
	g_setenv("AGENTFS_STORE", "/environment", TRUE);
	g_setenv("AGENTFS_STATE_DIR", "/environment", TRUE);
	g_setenv("AGENTFS_CACHE_DIR", "", TRUE);
	g_setenv("AWS_DEFAULT_REGION", "environment", TRUE);
	set(&settings, "store=/option", false);

	expect_rc(afs_settings_complete(&settings, &err), 0, &err);
	assert_string_equal(settings.store, "/option");
	assert_string_equal(settings.state_dir, "/environment");
	assert_string_equal(settings.cache_dir, "/file");
	assert_string_equal(settings.endpoint, "file");
	assert_null(settings.region);
	assert_int_equal(settings.cache_size, 10 * AFS_GIB);

	assert_int_equal(remove_tree(dir), 0);
	expect_rc(afs_settings_complete(&settings, &err), -ENOENT, &err);
	g_setenv("AGENTFS_CONFIG", "/dev/zero", TRUE);
	expect_rc(afs_settings_complete(&settings, &err), -EFBIG, &err);
}

/* Seeded splices of the cases above. The sanitizers watch; every outcome must be success or a message. */
static void test_mangled_text(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 5000; round++) {
		AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
		g_autoptr(GString) text = g_string_new(NULL);
		struct afs_error err = { 0 };

		for (int piece = 0; piece < 3; piece++) {
			const struct config_case *c =
				&config_cases[g_rand_int(random) % G_N_ELEMENTS(config_cases)];
			size_t start = g_rand_boolean(random) ? 0 : g_rand_int(random) % c->size;

			g_string_append_len(text, c->text + start,
					    (gssize)(g_rand_int(random) % (c->size - start + 1)));
			g_string_append_c(text, "\n,=\"[] "[g_rand_int(random) % 7]);
		}

		int rc = round % 2 ? afs_settings_read_config(&settings, text->str, text->len, &err)
				   : afs_settings_set_mount_options(&settings, text->str, true, &err);

		assert_true(rc == 0 || (rc == -EINVAL && *err.msg));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_mount_options),
		cmocka_unit_test(test_mangled_text),
		cmocka_unit_test(test_precedence),
	};
	int failed = RUN_ROWS(config_cases, test_config);

	failed += RUN_ROWS(refusal_cases, test_refusal);
	return failed + cmocka_run_group_tests(tests, NULL, NULL);
}
