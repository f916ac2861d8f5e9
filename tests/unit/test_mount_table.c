#include "base/mount_table.h"
#include "store_support.h"

static char mounts[] = "/dev/vda / ext4 rw 0 0\n"
		       "/state/a /w/a fuse.agentfs rw 0 0\n"
		       "tmpfs /w/a/tmp tmpfs rw 0 0\n"
		       "/state/covered /w/b fuse.agentfs rw 0 0\n"
		       "/state/b /w/b fuse.agentfs rw 0 0\n"
		       "/state/\\043odd\\040one /w/a\\040b\\012\\134 fuse.agentfs rw 0 0\n";

static const struct holding_case {
	const char *name; /* the path */
	const char *source;
	bool is_ours;
} holding_cases[] = {
	{ "/", "/dev/vda", false },
	{ "/w/a", "/state/a", true },
	{ "/w/a/deep/file", "/state/a", true },
	{ "/w/ab", "/dev/vda", false },
	{ "/w/a/tmp/file", "tmpfs", false },
	{ "/w/b", "/state/b", true },
	{ "/w/a b\n\\", "/state/#odd one", true },
};

static GPtrArray *parse(void)
{
	FILE *stream = fmemopen(mounts, strlen(mounts), "r");
	GPtrArray *table = afs_mount_table_parse(stream);

	fclose(stream);
	return table;
}

static void test_holding(void **state)
{
	const struct holding_case *c = *state;
	g_autoptr(GPtrArray) table = parse();
	const struct afs_mount *mount = afs_mount_table_holding(table, c->name);

	assert_string_equal(mount->source, c->source);
	assert_int_equal(afs_mount_is_ours(mount), c->is_ours);
	assert_ptr_equal(afs_mount_table_of_source(table, c->source), c->is_ours ? mount : NULL);
}

/* Unmounting its path would remove the mount on top. */
static void test_a_covered_mount_is_out_of_reach(G_GNUC_UNUSED void **state)
{
	g_autoptr(GPtrArray) table = parse();

	assert_null(afs_mount_table_of_source(table, "/state/covered"));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_a_covered_mount_is_out_of_reach) };

	return RUN_ROWS(holding_cases, test_holding) + cmocka_run_group_tests(tests, NULL, NULL);
}
