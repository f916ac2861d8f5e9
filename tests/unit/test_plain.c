/* Plain objects through the library alone, as the sweeper uses them. */
#include "transfer/plain.h"
#include "workspace_support.h"

static struct afs_object_info put(struct rig *rig, const char *key)
{
	struct afs_object_info info;

	assert_int_equal(afs_store_put(rig->store, key, afs_bytes_of_text(key), &(struct afs_put){ 0 }, &info,
				       &(struct afs_error){ 0 }),
			 0);
	return info;
}

static void test_inputs_are_those_taken_in_outside_output(void **state)
{
	struct rig *rig = *state;
	AFS_AUTO(afs_plain) *plain = afs_plain_new(rig->store, SESSION);
	struct afs_object_info taken_info = put(rig, SESSION "/dir/input");
	g_autoptr(GHashTable) inputs = NULL;
	struct afs_plain_taken taken;

	put(rig, SESSION "/output/old");
	put(rig, SESSION "2/neighbour");
	rig_open(rig);
	afs_plain_attach(plain, rig->ws);
	assert_int_equal(afs_plain_take_in(plain, CALL, NULL, &taken), 0);
	assert_int_equal(taken.files, 2);

	put(rig, SESSION "/dir/input");
	put(rig, SESSION "/late");
	rig_reopen(rig);
	afs_plain_attach(plain, rig->ws);
	assert_int_equal(afs_plain_inputs(plain, CALL, &inputs), 0);
	assert_int_equal(g_hash_table_size(inputs), 1);
	assert_string_equal(g_hash_table_lookup(inputs, SESSION "/dir/input"), taken_info.etag);
}

static void test_publishing_names_what_it_left(void **state)
{
	struct rig *rig = *state;
	AFS_AUTO(afs_plain) *plain = afs_plain_new(rig->store, SESSION);
	struct afs_object_info info;

	rig_open(rig);
	afs_plain_attach(plain, rig->ws);

	uint64_t output = rig_create(rig, CALL, AFS_ROOT_INO, "output", S_IFDIR);

	rig_create(rig, CALL, output, "bad\n", S_IFREG);
	rig_create(rig, CALL, output, "good", S_IFREG);
	assert_int_equal(afs_plain_publish(plain, CALL), 0);
	assert_int_equal(afs_store_head(rig->store, SESSION "/output/good", &info, &(struct afs_error){ 0 }),
			 0);

	g_autoptr(GPtrArray) problems = afs_plain_problems(plain, AFS_PLAIN_OUTPUT);

	assert_int_equal(problems->len, 1);
	assert_string_equal(((struct afs_plain_problem *)problems->pdata[0])->path, "output/bad\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_inputs_are_those_taken_in_outside_output),
		RIG_TEST(test_publishing_names_what_it_left),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
