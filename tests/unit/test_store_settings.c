/* From options, variables and AWS's files to an address and keys. Nothing here can make a request. */
#include "store_support.h"

#include <openssl/crypto.h>
#include <sys/wait.h>

#include "base/system.h"
#include "store/aws_keys.h"
#include "store/aws_profile.h"
#include "store/s3_address.h"

#define MINUTE_MS ((int64_t)60000)
#define ENV_KEYS "AWS_ACCESS_KEY_ID=env|AWS_SECRET_ACCESS_KEY=s1"
#define FILE_KEYS(name) "[" name "]\naws_access_key_id=" name "\naws_secret_access_key=s2\n"

static char *home;

struct setting_row {
	const char *name;
	struct afs_store_config config;
	const char *expected; /* the outcome, or part of the message */
	const char *env;      /* separated by '|' */
	const char *config_file, *credentials_file;
};

static char **prepare(const struct setting_row *row)
{
	write_file(home, ".aws/config", row->config_file ?: "");
	write_file(home, ".aws/credentials", row->credentials_file ?: "");
	return g_environ_setenv(g_strsplit(row->env ?: "", "|", -1), "HOME", home, TRUE);
}

static const struct setting_row address_rows[] = {
	{ "AWS by default",
	  { .url = "s3://b-1" },
	  "https://b-1.s3.us-east-1.amazonaws.com/ us-east-1 s3://amazonaws.com/b-1/",
	  .env = "" },
	{ "regions share an identity",
	  { .url = "S3://b-1//p//q/" },
	  "https://b-1.s3.eu-west-1.amazonaws.com/p/q/ eu-west-1 s3://amazonaws.com/b-1/p/q/",
	  .env = "AWS_REGION=eu-west-1|AWS_DEFAULT_REGION=x" },
	{ "China",
	  { .url = "s3://b", .region = "cn-north-1" },
	  "https://b.s3.cn-north-1.amazonaws.com.cn/ cn-north-1 s3://amazonaws.com.cn/b/",
	  .env = "AWS_REGION=x" },
	{ "a dotted bucket",
	  { .url = "s3://a.b" },
	  "https://s3.us-east-1.amazonaws.com/a.b/ ",
	  .env = "AWS_REGION=" },
	{ "own server",
	  { .url = "s3://b/p", .endpoint = "HTTP://Store.Test:80/" },
	  "http://store.test/b/p/ us-east-1 s3://store.test/b/p/",
	  .env = "AWS_ENDPOINT_URL_S3=http://x.test" },
	{ "IPv6 and a base path",
	  { .url = "s3://b" },
	  "http://[::1]:9000/s3/b/ us-east-1 s3://[::1]:9000/s3/b/",
	  .env = "AWS_ENDPOINT_URL_S3=http://[::1]:9000/s3|AWS_ENDPOINT_URL=http://x.test" },
	{ "style is not identity",
	  { .url = "s3://b", .addressing = "virtual" },
	  "https://b.store.test:9/ us-east-1 s3://store.test:9/b/",
	  .env = "AWS_ENDPOINT_URL=https://store.test:9" },
	{ "OSS",
	  { .url = "s3://b" },
	  "https://b.oss-x.aliyuncs.com/ ",
	  .env = "AWS_ENDPOINT_URL=https://oss-x.aliyuncs.com" },
	{ "a profile",
	  { .url = "s3://b" },
	  "http://b.p.test/ r1 ",
	  .env = "AWS_PROFILE=p",
	  .config_file = "[default]\nregion=r0\n[profile p]\ns3 =\n  addressing_style = virtual\n  region = "
			 "nested\nregion = r1\nendpoint_url = http://p.test\n" },
	{ "services",
	  { .url = "s3://b" },
	  "http://s3.test/b/ ",
	  .config_file = "[default]\nservices = s\nendpoint_url = http://p.test\n[services s]\nsts =\n "
			 "endpoint_url = http://sts.test\ns3 =\n endpoint_url = http://s3.test\n" },
	{ "endpoints ignored",
	  { .url = "s3://b" },
	  "amazonaws.com/ ",
	  .env = "AWS_ENDPOINT_URL=http://x.test|AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=TRUE" },
	{ "no services section",
	  { .url = "s3://b" },
	  "no [services s]",
	  .config_file = "[default]\nservices = s\n" },
	{ "no such profile",
	  { .url = "s3://b", .profile = "p" },
	  "no AWS profile p",
	  .config_file = "[p]\n" },
	{ "a broken file",
	  { .url = "s3://b" },
	  ".aws/credentials: line 2 is",
	  .credentials_file = "[default]\r\nhunter2\r\n" },
	{ "no bucket", { .url = "s3:///p" }, "must be s3://BUCKET", .env = "" },
	{ "keys in the URL", { .url = "s3://id:hunter2@host/b" }, "must be s3://BUCKET", .env = "" },
	{ "a prefix that climbs", { .url = "s3://b/../c" }, "no . or .. segment", .env = "" },
	{ "no scheme",
	  { .url = "s3://b" },
	  "must be https://HOST",
	  .env = "AWS_ENDPOINT_URL=localhost:9000" },
	{ "keys in the endpoint",
	  { .url = "s3://b" },
	  "no user, password",
	  .env = "AWS_ENDPOINT_URL=http://id:hunter2@x.test" },
	{ "a region that is a host", { .url = "s3://b" }, "region must be", .env = "AWS_REGION=x.test/" },
	{ "virtual on an address",
	  { .url = "s3://b", .addressing = "virtual" },
	  "use path",
	  .env = "AWS_ENDPOINT_URL=http://127.0.0.1" },
	{ "an unknown style", { .url = "s3://b", .addressing = "dns" }, "must be path, virtual", .env = "" },
};

static void test_address(void **state)
{
	const struct setting_row *row = *state;
	g_auto(GStrv) env = prepare(row);
	AFS_AUTO(afs_s3_address) *address = NULL;
	struct afs_error err;

	if (afs_s3_address_resolve(&row->config, env, &address, &err) == 0)
		g_snprintf(err.msg, sizeof(err.msg), "%s%s%s %s %s", address->origin, address->bucket_path,
			   address->prefix, address->region, address->identity);
	expect_text(err.msg, row->expected);
	assert_null(strstr(err.msg, "hunter2"));
}

static const struct setting_row key_rows[] = {
	{ "the environment is first", .expected = "env/s1/t",
	  .env = ENV_KEYS "|AWS_SESSION_TOKEN=t\n|AWS_PROFILE=p", .credentials_file = FILE_KEYS("p") },
	{ "unless an option names a profile",
	  { .profile = "p" },
	  "p/s2/-",
	  .env = ENV_KEYS,
	  .credentials_file = FILE_KEYS("default") FILE_KEYS("p") },
	{ "the config file", .expected = "default/s2/-", .config_file = FILE_KEYS("default") },
	{ "files are not mixed", .expected = "default/s2/-",
	  .config_file = "[default]\naws_access_key_id=c\naws_session_token=t",
	  .credentials_file = FILE_KEYS("default") },
	{ "as Notepad saves it", .expected = "id/a#b;c=/-",
	  .credentials_file = "\xef\xbb\xbf[ default ] # mine\r\n\r\n; old\r\n  AWS_Access_Key_ID = id  # "
			      "new\r\n\taws_secret_access_key=a#b;c= " },
	{ "in quotes", .expected = "id/s/-", .env = "AWS_ACCESS_KEY_ID=\"id\"|AWS_SECRET_ACCESS_KEY='s'" },
	{ "half a pair", .expected = "secret access key is missing from the environment",
	  .env = "AWS_ACCESS_KEY_ID=id", .credentials_file = FILE_KEYS("default") },
	{ "a line break in a token", .expected = "copy it again",
	  .env = ENV_KEYS "|AWS_SESSION_TOKEN=a\r\nb: c" },
	{ "a role", .expected = "role_arn needs one of", .config_file = "[default]\nrole_arn=r",
	  .credentials_file = FILE_KEYS("default") },
	{ "roles in a circle", .expected = "circle",
	  .config_file = "[default]\nrole_arn=r\nsource_profile=default" },
	{ "a source without keys", .expected = "has no credentials",
	  .config_file = "[default]\nrole_arn=r\ncredential_source=Environment" },
	{ "single sign-on", .expected = "export-credentials", .config_file = "[default]\nsso_session=s" },
	{ "a web identity without a role", .expected = "needs AWS_ROLE_ARN",
	  .env = "AWS_WEB_IDENTITY_TOKEN_FILE=t" },
	{ "the credentials file beats a process", .expected = "default/s2/-",
	  .config_file = "[default]\ncredential_process=false", .credentials_file = FILE_KEYS("default") },
	{ "none", .expected = "set AWS_ACCESS_KEY_ID", .env = "AWS_ACCESS_KEY_ID=" },
};

static void expect_keys(struct afs_credentials *credentials, const char *expected)
{
	AFS_AUTO(afs_keys) *keys = NULL;
	struct afs_error err;

	if (afs_credentials_get(credentials, &keys, &err) == 0)
		g_snprintf(err.msg, sizeof(err.msg), "%s/%s/%s", keys->id, keys->secret, keys->token ?: "-");
	expect_text(err.msg, expected);
}

static void test_keys(void **state)
{
	const struct setting_row *row = *state;
	g_auto(GStrv) env = prepare(row);
	AFS_AUTO(afs_credentials) *credentials = afs_credentials_new(
		afs_aws_key_sources, &(struct afs_key_query){ .env = env, .profile = row->config.profile });

	expect_keys(credentials, row->expected);
}

static void test_refused_keys_are_read_again(G_GNUC_UNUSED void **state)
{
	g_auto(GStrv) env = prepare(&(struct setting_row){ .credentials_file = FILE_KEYS("default") });
	AFS_AUTO(afs_credentials) *credentials =
		afs_credentials_new(afs_aws_key_sources, &(struct afs_key_query){ .env = env });
	AFS_AUTO(afs_keys) *first = NULL;
	struct afs_error err;

	expect_rc(afs_credentials_get(credentials, &first, &err), 0, &err);
	write_file(home, ".aws/credentials", "[defau");
	assert_false(afs_credentials_reload(credentials, first));
	expect_keys(credentials, "default/s2/-");
	write_file(home, ".aws/credentials", FILE_KEYS("default") "aws_session_token=new");
	assert_true(afs_credentials_reload(credentials, first));
	expect_keys(credentials, "default/s2/new");
}

static _Atomic int64_t minutes;
static bool source_is_down;

static struct timespec fake_time(void)
{
	return (struct timespec){ .tv_sec = minutes * 60 };
}

static int hourly_keys(G_GNUC_UNUSED const struct afs_key_query *query, struct afs_keys **ret,
		       struct afs_error *err)
{
	g_autofree char *id = g_strdup_printf("made-at-%d", (int)minutes);

	if (source_is_down)
		return afs_fail(err, EAGAIN, "down");
	return afs_keys_new(&(struct afs_keys){ id, "s", NULL, "a test", (minutes + 60) * MINUTE_MS }, ret,
			    err)
		       ?: 1;
}

static void test_keys_are_renewed_before_they_expire(G_GNUC_UNUSED void **state)
{
	static afs_key_source *const sources[] = { hourly_keys, NULL };
	static const struct {
		int minutes;
		bool is_down;
		const char *expected;
	} steps[] = {
		{ 0, false, "made-at-0/" },   { 44, false, "made-at-0/" }, { 46, false, "made-at-46/" },
		{ 100, true, "made-at-46/" }, { 107, true, "down" },       { 107, false, "made-at-107/" },
	};
	AFS_AUTO(afs_credentials) *credentials = afs_credentials_new(sources, &(struct afs_key_query){ 0 });

	afs_system.wall_time = fake_time;
	afs_system.threaded = false;
	for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
		minutes = steps[i].minutes;
		source_is_down = steps[i].is_down;
		expect_keys(credentials, steps[i].expected);
	}
}

static GAsyncQueue *permits;

static int slow_keys(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	assert_non_null(g_async_queue_timeout_pop(permits, (guint64)30 * G_USEC_PER_SEC));
	return hourly_keys(query, ret, err);
}

static void test_a_slow_renewal_holds_nobody_up(G_GNUC_UNUSED void **state)
{
	static afs_key_source *const sources[] = { slow_keys, NULL };
	g_autoptr(GAsyncQueue) queue = permits = g_async_queue_new();
	AFS_AUTO(afs_credentials) *credentials = afs_credentials_new(sources, &(struct afs_key_query){ 0 });

	afs_system.wall_time = fake_time;
	afs_system.threaded = true;
	minutes = 0;
	g_async_queue_push(queue, queue);
	expect_keys(credentials, "made-at-0/");
	minutes = 50;
	for (int i = 0; i < 3; i++)
		expect_keys(credentials, "made-at-0/");
	assert_int_equal(afs_credentials_expiry_ms(credentials), 60 * MINUTE_MS);

	/* One permit serves the renewal and whoever needs it. */
	minutes = 61;
	g_async_queue_push(queue, queue);
	expect_keys(credentials, "made-at-61/");
	assert_int_equal(afs_credentials_expiry_ms(credentials), 121 * MINUTE_MS);
}

#define FULL_URI "AWS_CONTAINER_CREDENTIALS_FULL_URI="
#define RELATIVE_URI "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI="

static const struct container_row {
	const char *name, *expected;
} container_rows[] = {
	{ RELATIVE_URI "/v2/x", "http://169.254.170.2/v2/x" },
	{ RELATIVE_URI "@x.test/", "must start with /" },
	{ FULL_URI "http://[fd00:ec2::23]/v1", "http://[fd00:ec2::23]/v1" },
	{ FULL_URI "https://x.test/", "https://x.test/" },
	{ FULL_URI "http://x.test/", "must use https" },
	{ FULL_URI "http://127.0.0.1.x.test/", "must use https" },
	{ FULL_URI "http://x.test@127.0.0.1/", "must use https" },
	{ FULL_URI "file://localhost/x", "must use https" },
};

static void test_container_url(void **state)
{
	const struct container_row *row = *state;
	g_autofree char *url = NULL;
	struct afs_error err;

	expect_text(afs_aws_container_url((char *[]){ (char *)row->name, NULL }, &url, &err) < 0 ? err.msg
												 : url,
		    row->expected);
}

static void test_moving_to_another_region(G_GNUC_UNUSED void **state)
{
	g_auto(GStrv) env = prepare(&(struct setting_row){ 0 });
	AFS_AUTO(afs_s3_address) *first = NULL;
	AFS_AUTO(afs_s3_address) *moved = NULL;
	struct afs_error err;

	expect_rc(afs_s3_address_resolve(&(struct afs_store_config){ .url = "s3://b/p" }, env, &first, &err),
		  0, &err);
	expect_rc(afs_s3_address_move(first, "x.test/", &moved, &err), -EINVAL, &err);
	expect_rc(afs_s3_address_move(first, "cn-north-1", &moved, &err), -EINVAL, &err);
	expect_rc(afs_s3_address_move(first, "eu-west-3", &moved, &err), 0, &err);
	g_assert(moved);
	assert_string_equal(moved->origin, "https://b.s3.eu-west-3.amazonaws.com");
	assert_string_equal(moved->prefix, "p/");
}

static void test_damaged_files_parse_or_are_refused(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	for (int i = 0; i < 5000; i++) {
		g_autoptr(GString) text =
			mutated(rand, "\xef\xbb\xbf[profile \"p\"] ; c\r\ns3 =\n  a = b # c\n[x]\ry: z");
		g_autoptr(GHashTable) settings =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
		struct afs_error err;
		int found = afs_aws_parse_section(afs_bytes_at(text->str, text->len), "profile p", settings,
						  &err);

		assert_true(found == -EINVAL || found == 1 ||
			    (found == 0 && g_hash_table_size(settings) == 0));
	}
}

static void exit_by_state_of_openssl(void)
{
	_exit(OPENSSL_init_crypto(OPENSSL_INIT_ADD_ALL_DIGESTS, NULL) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void test_openssl_lasts_for_threads_that_end_during_exit(G_GNUC_UNUSED void **state)
{
	int status = -1;

	fflush(NULL);

	pid_t child = fork();

	if (child == 0) {
		struct afs_store_config config = { .url = "s3://bucket", .endpoint = "http://127.0.0.1:1" };
		struct afs_store *store = NULL;

		g_setenv("HOME", home, TRUE);
		if (atexit(exit_by_state_of_openssl) != 0 ||
		    afs_store_open(&config, &store, &(struct afs_error){ 0 }) < 0 ||
		    !OPENSSL_init_crypto(OPENSSL_INIT_ADD_ALL_DIGESTS, NULL))
			_exit(EXIT_FAILURE);
		exit(EXIT_FAILURE);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

int main(void)
{
	/* Before anything else has started OpenSSL. */
	const struct CMUnitTest first[] = { cmocka_unit_test(
		test_openssl_lasts_for_threads_that_end_during_exit) };
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_refused_keys_are_read_again),
		cmocka_unit_test(test_keys_are_renewed_before_they_expire),
		cmocka_unit_test(test_a_slow_renewal_holds_nobody_up),
		cmocka_unit_test(test_moving_to_another_region),
		cmocka_unit_test(test_damaged_files_parse_or_are_refused),
	};

	home = g_dir_make_tmp("agentfs-home-XXXXXX", NULL);

	int failed = cmocka_run_group_tests(first, NULL, NULL);

	failed += RUN_ROWS(address_rows, test_address) + RUN_ROWS(key_rows, test_keys) +
		  RUN_ROWS(container_rows, test_container_url) + cmocka_run_group_tests(tests, NULL, NULL);
	return remove_tree(home) || failed;
}
