/* The cache in one process on a sound disk: what it stores, what it evicts, and where it agrees to live. */
#include <sys/stat.h>

#include "test_cache_support.h"

static void null_cache_misses(G_GNUC_UNUSED void **state)
{
	struct afs_cache *cache = open_cache(0);

	assert_null(cache);
	put_block(cache, 1, 0, BLOCK);
	put_records(cache, 1, 1);
	assert_false(hit_block(cache, 1, 0, BLOCK));
	assert_false(afs_cache_has_range(cache, "1", 0, BLOCK));
	assert_false(hit_record(cache, 1));
	afs_cache_drop_object(cache, "1");
	afs_cache_tidy(cache);
	afs_cache_free(cache);
	assert_false(g_file_test(CACHE_DIR, G_FILE_TEST_EXISTS));
}

static void bulk_writes_keep_their_ragged_ends(G_GNUC_UNUSED void **state)
{
	static const size_t sizes[] = { 10, 4096, AFS_MIB + 5000 };
	AFS_AUTO(afs_cache) *cache = open_cache(4 * LIMIT);
	g_autofree uint8_t *written = g_malloc(2 * AFS_MIB), *read = g_malloc(2 * AFS_MIB);

	for (size_t i = 0; i < 2 * AFS_MIB; i++)
		written[i] = (uint8_t)(i % 251 + 1);
	for (size_t i = 0; i < 2 * G_N_ELEMENTS(sizes); i++) {
		uint64_t offset = i * 2 * AFS_MIB + i % 2 * 4090;

		afs_cache_write_bulk(cache, "1", offset, afs_bytes_at(written + i, sizes[i / 2]));
		assert_true(afs_cache_read_range(cache, "1", offset, read, sizes[i / 2]));
		assert_memory_equal(read, written + i, sizes[i / 2]);
	}
}

static const struct range_case {
	const char *name;
	uint64_t offset;
	size_t size;
	bool hit;
} range_cases[] = {
	{ "range: as written", AFS_MIB + 7, BLOCK, true },
	{ "range: inside one write", AFS_MIB + 5000, 100, true },
	{ "range: across two writes", AFS_MIB + BLOCK - 50, 100, true },
	{ "range: beyond 4 GiB", 5 * AFS_GIB, BLOCK, true },
	{ "range: in a hole", 0, BLOCK, false },
	{ "range: starts in a hole", AFS_MIB / 2, AFS_MIB / 2 + 100, false },
	{ "range: ends in a hole", AFS_MIB + 7, AFS_MIB, false },
	{ "range: one byte past the end", 5 * AFS_GIB, BLOCK + 1, false },
	{ "range: wraps around", UINT64_MAX - 10, 100, false },
};

static void range_lookup(void **state)
{
	const struct range_case *c = *state;
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_block(cache, 1, 5 * AFS_GIB, BLOCK);
	put_block(cache, 1, AFS_MIB + 7, BLOCK);
	put_block(cache, 1, AFS_MIB + 7 + BLOCK, BLOCK);
	put_block(cache, 1, UINT64_MAX - 10, 100);
	assert_int_equal(afs_cache_has_range(cache, "1", c->offset, c->size), c->hit);
	assert_int_equal(hit_block(cache, 1, c->offset, c->size), c->hit);
}

static void dropped_object_frees_its_room(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_block(cache, 1, 0, AFS_MIB);
	put_block(cache, 2, 0, 2 * AFS_MIB);
	put_records(cache, 2, 1);
	afs_cache_drop_object(cache, "2");
	assert_false(hit_block(cache, 2, 0, 1));
	put_block(cache, 3, 0, 2 * AFS_MIB);
	assert_true(hit_block(cache, 1, 0, AFS_MIB));
	assert_true(hit_record(cache, 2));
}

static void records_are_replaced_and_may_be_empty(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_records(cache, 1, 2);
	afs_cache_put_records(cache, &(struct afs_cache_record){ .name = "1" }, 1);

	g_autoptr(GBytes) value = afs_cache_get_record(cache, "1");

	assert_non_null(value);
	assert_int_equal(g_bytes_get_size(value), 0);
	assert_true(hit_record(cache, 2));
	assert_false(hit_record(cache, 3));
}

static void stores_do_not_share_names(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);
	AFS_AUTO(afs_cache) *other = NULL;
	struct afs_error err;

	assert_int_equal(afs_cache_open(CACHE_DIR, STORE "1", LIMIT, &other, &err), 0);
	put_block(cache, 11, 0, BLOCK);
	put_records(cache, 11, 1);
	assert_false(hit_block(other, 11, 0, BLOCK));
	assert_false(hit_record(other, 11));
	/* Store and key run together to the same text. */
	assert_false(afs_cache_has_range(other, "1", 0, BLOCK));
}

static void keys_are_not_paths(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	afs_cache_write_range(cache, "../../outside", 0, afs_bytes_of_text("text"));
	assert_true(afs_cache_has_range(cache, "../../outside", 0, 4));
	assert_false(g_file_test("outside", G_FILE_TEST_EXISTS));
}

static void least_recently_used_go_first(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	for (int i = 0; i < 100; i++) {
		put_block(cache, i, 0, BLOCK);
		put_records(cache, i, 1);
		assert_true(hit_block(cache, 0, 0, BLOCK));
		assert_true(hit_record(cache, 0));
	}
	for (int i = 1; i < 60; i++)
		assert_false(hit_block(cache, i, 0, BLOCK) || hit_record(cache, i));
	for (int i = 80; i < 100; i++)
		assert_true(hit_block(cache, i, 0, BLOCK) && hit_record(cache, i));
}

static void entries_and_their_order_outlive_the_process(G_GNUC_UNUSED void **state)
{
	struct afs_cache *cache = open_cache(LIMIT);

	put_records(cache, 1, 1);
	for (int i = 1; i <= 3; i++)
		put_block(cache, i, 0, AFS_MIB);
	assert_true(hit_block(cache, 1, 0, AFS_MIB) && hit_record(cache, 1));
	afs_cache_free(cache);

	cache = open_cache(LIMIT);
	put_block(cache, 4, 0, AFS_MIB);
	assert_true(hit_block(cache, 1, 0, AFS_MIB) && hit_record(cache, 1));
	assert_false(hit_block(cache, 2, 0, AFS_MIB));
	afs_cache_free(cache);
}

static void rewriting_a_range_takes_no_more_room(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_block(cache, 1, 0, BLOCK);
	for (int i = 0; i < 100; i++)
		put_block(cache, 2, 0, BLOCK);
	assert_true(hit_block(cache, 1, 0, BLOCK));
}

static void what_cannot_fit_evicts_nothing(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_block(cache, 1, 0, BLOCK);
	put_block(cache, 2, 0, LIMIT);
	put_records(cache, 2, LIMIT / RECORD);
	assert_true(hit_block(cache, 1, 0, BLOCK));
	assert_false(hit_block(cache, 2, 0, 1) || hit_record(cache, 2));
}

static void database_gives_way_to_blocks(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	for (int i = 0; i < 500; i += 50)
		put_records(cache, i, 50);
	assert_in_range(disk_usage(), LIMIT * 3 / 4, LIMIT);
	assert_accounts_for_everything(cache);
}

static void lower_limit_applies_at_once(G_GNUC_UNUSED void **state)
{
	struct afs_cache *cache = open_cache(8 * LIMIT);

	put_records(cache, 0, 1000);
	assert_true(disk_usage() > 4 * LIMIT);
	afs_cache_free(cache);

	cache = open_cache(LIMIT);
	assert_true(disk_usage() <= LIMIT);
	assert_true(hit_record(cache, 999));
	afs_cache_free(cache);
}

static const struct limit_case {
	const char *name;
	uint64_t limit;
} limit_cases[] = {
	{ "limit: the smallest", 128 * AFS_KIB },
	{ "limit: 1 MiB", AFS_MIB },
	{ "limit: 16 MiB", 16 * AFS_MIB },
};

static void limit_holds_after_every_call(void **state)
{
	const struct limit_case *c = *state;
	AFS_AUTO(afs_cache) *cache = open_cache(c->limit);
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);

	for (int i = 0; i < 300; i++) {
		int number = g_rand_int_range(dice, 0, 100);
		int size = g_rand_int_range(dice, 1, 1 << g_rand_int_range(dice, 8, 21));

		if (i % 3 == 0)
			put_records(cache, number * 20, 1 + size % 20);
		else
			put_block(cache, number, (uint64_t)g_rand_int_range(dice, 0, 9 << 20), (size_t)size);
		assert_in_range(disk_usage(), 1, c->limit);
	}
}

static int count_descriptors(void)
{
	g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
	int count = 0;

	while (g_dir_read_name(listing))
		count++;
	return count;
}

static void keeps_no_descriptor_per_file(G_GNUC_UNUSED void **state)
{
	int before = count_descriptors();
	struct afs_cache *cache = open_cache(LIMIT);

	for (int i = 0; i < 100; i++)
		assert_works(cache);
	assert_in_range(count_descriptors(), before, before + 8);
	afs_cache_free(cache);
	assert_int_equal(count_descriptors(), before);
}

static void new_directory_is_private(G_GNUC_UNUSED void **state)
{
	G_GNUC_UNUSED AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);
	struct stat st;

	assert_int_equal(stat(CACHE_DIR, &st), 0);
	assert_int_equal(st.st_mode & 07777, 0700);
	assert_int_equal(stat(DATABASE, &st), 0);
	assert_int_equal(st.st_mode & 07777, 0600);
}

static void survives_a_change_of_working_directory(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_block(cache, 1, 0, BLOCK);
	assert_int_equal(chdir(CACHE_DIR), 0);
	assert_true(hit_block(cache, 1, 0, BLOCK));
}

static void assert_refused(const char *dir, int code, const char *reason)
{
	struct afs_cache *cache = NULL;
	struct afs_error err;

	assert_int_equal(afs_cache_open(dir, STORE, LIMIT, &cache, &err), -code);
	assert_non_null(strstr(err.msg, dir));
	assert_non_null(strstr(err.msg, reason));
}

static const struct refusal_case {
	const char *name, *path;
	mode_t mode;
	bool foreign;
	const char *reason;
} refusal_cases[] = {
	{ "refused: writable by all", CACHE_DIR, 01777, false, "writable by other users" },
	{ "refused: writable by the group", CACHE_DIR, 0770, false, "writable by other users" },
	{ "refused: folder writable by all", FOLDER, 0707, false, "writable by other users" },
	{ "refused: another user's", CACHE_DIR, 0755, true, "belongs to another user" },
	{ "refused: another user's folder", FOLDER, 0755, true, "belongs to another user" },
};

static void unsafe_directory(void **state)
{
	const struct refusal_case *c = *state;

	assert_int_equal(g_mkdir_with_parents(FOLDER, 0700), 0);
	assert_int_equal(chmod(c->path, c->mode), 0);
	if (c->foreign && chown(c->path, geteuid() + 1, (gid_t)-1) < 0)
		skip();
	assert_refused(CACHE_DIR, EPERM, c->reason);
	assert_false(g_file_test(DATABASE, G_FILE_TEST_EXISTS));
}

static void refuses_what_is_no_directory(G_GNUC_UNUSED void **state)
{
	assert_true(g_file_set_contents("file", "", 0, NULL));
	assert_refused("file", ENOTDIR, "cache directory");
	assert_refused("", EINVAL, "empty");
}

int main(void)
{
	const struct CMUnitTest plain[] = {
		CACHE_TEST(null_cache_misses),
		CACHE_TEST(bulk_writes_keep_their_ragged_ends),
		CACHE_TEST(dropped_object_frees_its_room),
		CACHE_TEST(records_are_replaced_and_may_be_empty),
		CACHE_TEST(stores_do_not_share_names),
		CACHE_TEST(keys_are_not_paths),
		CACHE_TEST(least_recently_used_go_first),
		CACHE_TEST(entries_and_their_order_outlive_the_process),
		CACHE_TEST(rewriting_a_range_takes_no_more_room),
		CACHE_TEST(what_cannot_fit_evicts_nothing),
		CACHE_TEST(database_gives_way_to_blocks),
		CACHE_TEST(lower_limit_applies_at_once),
		CACHE_TEST(keeps_no_descriptor_per_file),
		CACHE_TEST(new_directory_is_private),
		CACHE_TEST(survives_a_change_of_working_directory),
		CACHE_TEST(refuses_what_is_no_directory),
	};
	struct CMUnitTest
		rows[G_N_ELEMENTS(range_cases) + G_N_ELEMENTS(limit_cases) + G_N_ELEMENTS(refusal_cases)];
	struct CMUnitTest *row = rows;

	for (size_t i = 0; i < G_N_ELEMENTS(range_cases); i++)
		*row++ = CACHE_ROW(range_cases[i].name, range_lookup, &range_cases[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(limit_cases); i++)
		*row++ = CACHE_ROW(limit_cases[i].name, limit_holds_after_every_call, &limit_cases[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(refusal_cases); i++)
		*row++ = CACHE_ROW(refusal_cases[i].name, unsafe_directory, &refusal_cases[i]);
	return cmocka_run_group_tests(plain, NULL, NULL) + cmocka_run_group_tests(rows, NULL, NULL);
}
