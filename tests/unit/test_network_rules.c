/* Addresses, names and rules, as pure functions: nothing here opens a socket. */
#include "base/json.h"
#include "sandbox/egress/network.h"
#include "sandbox/egress/rules.h"
#include "store_support.h"

#define PUBLIC "8.0.0.1"

static const struct class_case {
	const char *name; /* addresses, at the edges of their ranges */
	enum afs_address_class class;
} class_cases[] = {
	{ "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0",
	  AFS_ADDRESS_PUBLIC },
	{ "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255",
	  AFS_ADDRESS_PUBLIC },
	{ "192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 168.63.129.17", AFS_ADDRESS_PUBLIC },
	{ "2000:: 2001:200:: 2001:db9:: 2003:: 3fff:1000::", AFS_ADDRESS_PUBLIC },
	{ "10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.0 127.255.255.255",
	  AFS_ADDRESS_PRIVATE },
	{ "172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255",
	  AFS_ADDRESS_PRIVATE },
	{ "192.0.2.1 198.51.100.1 203.0.113.1 ::1 fc00:: fdff::1 2001:db8::1 3fff::1", AFS_ADDRESS_PRIVATE },
	{ "0.0.0.0 0.255.255.255 169.254.0.0 169.254.255.255 192.0.0.192 224.0.0.0 255.255.255.255",
	  AFS_ADDRESS_FORBIDDEN },
	{ "100.100.100.200 168.63.129.16 169.254.169.254 fd00:ec2::254 fd20:ce::254", AFS_ADDRESS_FORBIDDEN },
	{ ":: ::ffff:8.0.0.1 ::8.0.0.1 64:ff9b::800:1 2002:800:1:: 2001::1 fe80::1 ff02::1 4000::",
	  AFS_ADDRESS_FORBIDDEN },
};

static void test_class(void **state)
{
	const struct class_case *c = *state;
	g_auto(GStrv) texts = g_strsplit(c->name, " ", -1);

	for (char **text = texts; *text; text++) {
		struct afs_address address;

		assert_true(afs_address_parse(*text, &address));
		if (afs_address_classify(&address) != c->class)
			fail_msg("%s is in class %d", *text, afs_address_classify(&address));
	}
}

static const struct target_case {
	const char *name; /* the text */
	const char *host; /* NULL: refused */
	uint16_t port;
} target_cases[] = {
	{ "A.Test.:443", "a.test", 443 },
	{ "_a-1.test", "_a-1.test", 0 },
	{ "1.a:65535", "1.a", 65535 },
	{ "8.0.0.1:1", "8.0.0.1", 1 },
	{ "[2001:DB8:0::1]:80", "[2001:db8::1]", 80 },
	{ "[::1]", "[::1]", 0 },
	{ "", NULL, 0 },
	{ ".", NULL, 0 },
	{ ":80", NULL, 0 },
	{ "a.test..", NULL, 0 },
	{ ".a.test", NULL, 0 },
	{ "a.test:", NULL, 0 },
	{ "a.test:0", NULL, 0 },
	{ "a.test:080", NULL, 0 },
	{ "a.test:+80", NULL, 0 },
	{ "a.test:65536", NULL, 0 },
	{ "a.test:80:80", NULL, 0 },
	{ "user@a.test", NULL, 0 },
	{ "a%2etest", NULL, 0 },
	{ "a.test ", NULL, 0 },
	{ "\xc3\xa9.test", NULL, 0 },
	{ "[a.test]", NULL, 0 },
	{ "[8.0.0.1]", NULL, 0 },
	{ "[fe80::1%lo]", NULL, 0 },
	{ "::1:80", NULL, 0 },
	{ "[", NULL, 0 },
	{ "0177.0.0.1", NULL, 0 },
	{ "127.1", NULL, 0 },
	{ "2130706433", NULL, 0 },
	{ "0x7f000001", NULL, 0 },
	{ "127.0.0.0X1", NULL, 0 },
};

static void test_target(void **state)
{
	const struct target_case *c = *state;
	struct afs_target target = { 0 };

	assert_int_equal(afs_target_parse(afs_bytes_of_text(c->name), &target), c->host != NULL);
	assert_string_equal(target.host, c->host ?: "");
	assert_int_equal(target.port, c->port);
}

static void test_name_lengths(void **state G_GNUC_UNUSED)
{
	char name[AFS_HOST_LENGTH_MAX + 1];
	struct afs_target target;

	memset(name, 'a', sizeof(name));
	assert_true(afs_target_parse(afs_bytes_at(name, 63), &target));
	assert_false(afs_target_parse(afs_bytes_at(name, 64), &target));
	name[63] = name[127] = name[191] = '.';
	assert_true(afs_target_parse(afs_bytes_at(name, AFS_HOST_LENGTH_MAX), &target));
	assert_false(afs_target_parse(afs_bytes_at(name, AFS_HOST_LENGTH_MAX + 1), &target));
	assert_false(afs_target_parse(afs_bytes_at("a.test\0.b.test", 14), &target));
}

static const char config[] = "deny_addresses = 8.1.0.0/16, 10.1.9.0/24\n"
			     "upstream_proxy = http://me:s%40cret@proxy.test:8080\n"
			     "[Preset PyPI]\r\nallow = mirror.test:81@10.1.0.0/16, go\r\n"
			     "env.PIP_INDEX_URL = \"http://mirror.test:81/s\"\r\n"
			     "[preset broken]\nallow = pipy\n";

static int resolve(const char *allow, const char *deny, json_t **ret, struct afs_error *err)
{
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	g_autoptr(GPtrArray) allows = g_ptr_array_new(), denies = g_ptr_array_new();
	const struct afs_network_request request = { &settings, allows, denies, "https://store.test" };

	assert_int_equal(afs_settings_read_config(&settings, config, strlen(config), err), 0);
	g_ptr_array_add(allows, (char *)allow);
	g_ptr_array_add(denies, (char *)deny);
	return afs_network_resolve(&request, ret, err);
}

static const struct verdict_case {
	const char *name, *allow, *deny, *target, *address;
	const char *reason; /* NULL: allowed */
} verdict_cases[] = {
	{ "no rules", "", "", "a.test:443", PUBLIC, "not_allowed" },
	{ "any spelling", "b.test, A.TEST.", "", "a.test:80", PUBLIC, NULL },
	{ "another port", "a.test", "", "a.test:22", PUBLIC, "not_allowed" },
	{ "a port replaces the usual", "a.test:22", "", "a.test:443", PUBLIC, "not_allowed" },
	{ "a host is no domain", "a.test", "", "x.a.test:443", PUBLIC, "not_allowed" },
	{ "wildcard", "*.a.test", "", "y.x.a.test:443", PUBLIC, NULL },
	{ "wildcard's apex", "*.a.test", "", "a.test:443", PUBLIC, "not_allowed" },
	{ "wildcard's boundary", "*.a.test", "", "xa.test:443", PUBLIC, "not_allowed" },
	{ "any name", "*:22", "", "a.test:22", PUBLIC, NULL },
	{ "any name is no literal", "*", "", PUBLIC ":443", PUBLIC, "not_allowed" },
	{ "literal", PUBLIC, "", PUBLIC ":443", PUBLIC, NULL },
	{ "deny wins, on all ports", "x.a.test:22", "*.a.test", "x.a.test:22", PUBLIC, "denied" },
	{ "deny of one port", "a.test", "*:80", "a.test:443", PUBLIC, NULL },
	{ "deny of all covers literals", PUBLIC, "*", PUBLIC ":443", PUBLIC, "denied" },
	{ "the store", "*", "", "store.test:443", PUBLIC, "denied" },
	{ "private", "a.test", "", "a.test:443", "10.1.0.1", "private_address" },
	{ "this host's own", "a.test", "", "a.test:443", "8.2.0.1", "private_address" },
	{ "metadata", "a.test", "", "a.test:80", "169.254.169.254", "forbidden_address" },
	{ "the operator's range", "a.test", "", "a.test:80", "8.1.2.3", "forbidden_address" },
	{ "mirror", "*:81 pypi", "", "mirror.test:81", "10.1.2.3", NULL },
	{ "mirror's range", "pypi", "", "mirror.test:81", "10.2.0.1", "outside_range" },
	{ "mirror's port", "pypi,*", "", "mirror.test:80", "10.1.2.3", "private_address" },
	{ "mirror's host", "pypi,*:81", "", "a.test:81", "10.1.2.3", "private_address" },
	{ "mirror in a denied range", "pypi", "", "mirror.test:81", "10.1.9.1", "forbidden_address" },
	{ "mirror around metadata", "a.test:80@100.64.0.0/10", "", "a.test:80", "100.100.100.200",
	  "forbidden_address" },
	{ "built-in preset", "NPM", "", "registry.npmjs.org:443", PUBLIC, NULL },
	{ "hidden preset", "pypi", "", "pypi.org:443", PUBLIC, "not_allowed" },
	{ "preset in a preset", "pypi", "", "sum.golang.org:443", PUBLIC, NULL },
};

static void test_verdict(void **state)
{
	const struct verdict_case *c = *state;
	g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(struct afs_address_range));
	g_autoptr(json_t) network = NULL;
	AFS_AUTO(afs_rules) *rules = NULL;
	struct afs_refusal refusal = { .reason = "allowed" };
	struct afs_address_range own_range;
	struct afs_address address;
	struct afs_target target;
	struct afs_error err;

	assert_true(afs_address_range_parse("8.2.0.1", &own_range));
	g_array_append_val(own, own_range);
	assert_true(afs_target_parse(afs_bytes_of_text(c->target), &target));
	assert_true(afs_address_parse(c->address, &address));
	expect_rc(resolve(c->allow, c->deny, &network, &err), 0, &err);
	expect_rc(afs_rules_new(network, &rules, &err), 0, &err);
	assert_int_equal(afs_rules_judge_address(rules, &target, &address, own, &refusal) != NULL,
			 !c->reason);
	assert_string_equal(refusal.reason, c->reason ?: "allowed");
}

static const struct mistake_case {
	const char *name; /* the rule */
	const char *advice;
} mistake_cases[] = {
	{ "pipy", "pypi" },
	{ "broken", "[preset broken]" },
	{ "https://a.test/", "not a URL" },
	{ "\xc3\xa9.test", "xn--" },
	{ "*a.test", "*.DOMAIN" },
	{ "a.*.test", "*.DOMAIN" },
	{ "10.0.0.1:80", "10.0.0.1:PORT@10.0.0.1" },
	{ "169.254.169.254", "no rule can" },
	{ "a.test:80@169.254.0.0/16", "no rule can" },
	{ "a.test:80@0.0.0.0/0", "no rule can" },
	{ "a.test@10.0.0.0/8", "one port" },
	{ "*.a.test:80@10.0.0.0/8", "one host" },
	{ "a.test:80@10.0.0.1/8", "a range such as" },
	{ "a.test:80@10.0.0.0/33", "a range such as" },
	{ "a.test:80@10.0.0.0/", "a range such as" },
	{ "10.0.0.1:80@10.0.0.2", "outside the range" },
};

static void test_mistake(void **state)
{
	const struct mistake_case *c = *state;
	g_autoptr(json_t) network = NULL;
	struct afs_error err;

	expect_rc(resolve(c->name, "", &network, &err), -EINVAL, &err);
	if (!strstr(err.msg, c->advice))
		fail_msg("%s", err.msg);
}

static void test_environment_and_description(void **state G_GNUC_UNUSED)
{
	g_autoptr(json_t) network = NULL;
	struct afs_error err;

	expect_rc(resolve("pypi", "", &network, &err), 0, &err);

	g_auto(GStrv) env = afs_network_environment(network, 99, NULL);
	g_autoptr(json_t) shown = afs_network_describe(network);
	g_autofree char *text = json_dumps(shown, 0), *all = g_strjoinv("\n", env);

	assert_string_equal(g_environ_getenv(env, "https_proxy"), "http://127.0.0.1:99");
	assert_string_equal(g_environ_getenv(env, "PIP_INDEX_URL"), "http://mirror.test:81/s");
	assert_null(strstr(all, "cret"));
	assert_null(strstr(text, "cret"));
	assert_non_null(strstr(text, "http://proxy.test:8080"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_name_lengths),
		cmocka_unit_test(test_environment_and_description),
	};

	return RUN_ROWS(class_cases, test_class) + RUN_ROWS(target_cases, test_target) +
	       RUN_ROWS(verdict_cases, test_verdict) + RUN_ROWS(mistake_cases, test_mistake) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
