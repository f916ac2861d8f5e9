/* The cache heals itself, whether it was open or closed when its files were harmed. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "test_cache_support.h"

static void cut_to_nothing(const char *path)
{
	assert_int_equal(truncate(path, 0), 0);
}

static void cut_short(const char *path)
{
	assert_int_equal(truncate(path, 5000), 0);
}

static void scribble(const char *path, uint64_t offset, size_t size)
{
	AFS_AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
	g_autofree char *junk = g_strnfill(size, 'x');

	assert_int_equal(afs_pwrite_all(fd, afs_bytes_at(junk, size), offset), 0);
}

static void overwrite(const char *path)
{
	scribble(path, 0, 32 * AFS_KIB);
}

static void overwrite_tables(const char *path)
{
	scribble(path, 8 * AFS_KIB, 24 * AFS_KIB);
}

static void run_sql(const char *sql)
{
	sqlite3_close(open_outsider(sql));
}

static const struct damage_case {
	const char *name;
	void (*harm)(const char *what);
	const char *what;
} cases[] = {
	{ "directory deleted", remove_tree, CACHE_DIR },
	{ "folder deleted", remove_tree, FOLDER },
	{ "database deleted", remove_tree, DATABASE },
	{ "database emptied", cut_to_nothing, DATABASE },
	{ "database cut short", cut_short, DATABASE },
	{ "database overwritten", overwrite, DATABASE },
	{ "tables overwritten", overwrite_tables, DATABASE },
	{ "log deleted", remove_tree, DATABASE "-wal" },
	{ "log emptied", cut_to_nothing, DATABASE "-wal" },
	{ "log overwritten", overwrite, DATABASE "-wal" },
	{ "log index deleted", remove_tree, DATABASE "-shm" },
	{ "log index emptied", cut_to_nothing, DATABASE "-shm" },
	{ "log index overwritten", overwrite, DATABASE "-shm" },
	{ "another schema", run_sql, "DROP TABLE entries; PRAGMA user_version = 99" },
	{ "table missing", run_sql, "DROP TABLE records" },
	{ "total negative", run_sql, "UPDATE total SET bytes = -1" },
	{ "total too high", run_sql, "UPDATE total SET bytes = 1e15" },
	{ "counter at its end", run_sql, "UPDATE entries SET used = 9223372036854775807" },
	{ "ids garbled", run_sql, "UPDATE entries SET id = '../' || id" },
};

/* Leaves some of the index in the database file and some in the log. */
static struct afs_cache *open_filled(void)
{
	struct afs_cache *cache = open_cache(LIMIT);

	put_records(cache, 0, 40);
	for (int i = 0; i < 20; i++)
		put_block(cache, i, 0, BLOCK);
	return cache;
}

/* Damage shows only when something touches it, so this makes the cache use all of its index. */
static void assert_heals(struct afs_cache *cache)
{
	for (int i = 0; i < 40; i++) {
		g_autofree char *name = g_strdup_printf("%d", i);

		g_bytes_unref(afs_cache_get_record(cache, name));
	}
	afs_cache_tidy(cache);
	for (int i = 100; i < 150; i++) {
		put_block(cache, i, 0, BLOCK);
		put_records(cache, i, 1);
	}
	assert_works(cache);
	assert_accounts_for_everything(cache);
}

static void harmed_while_open(void **state)
{
	const struct damage_case *c = *state;
	AFS_AUTO(afs_cache) *cache = open_filled();

	c->harm(c->what);
	assert_heals(cache);
}

static void harmed_while_closed(void **state)
{
	const struct damage_case *c = *state;

	afs_cache_free(open_filled());
	c->harm(c->what);

	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	assert_heals(cache);
}

static void another_version_loses_records_but_not_blocks(G_GNUC_UNUSED void **state)
{
	afs_cache_free(open_filled());
	run_sql("PRAGMA user_version = 99");

	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	assert_false(hit_record(cache, 1));
	assert_true(hit_block(cache, 1, 0, BLOCK));
}

/* What a power cut does to a database that is never synced. */
static void files_the_index_forgot_are_counted_again(G_GNUC_UNUSED void **state)
{
	afs_cache_free(open_filled());
	run_sql("DELETE FROM entries");

	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	assert_accounts_for_everything(cache);
}

static void harmed_blocks_are_misses(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_filled();
	g_autofree char *cut = block_path(1), *deleted = block_path(2);

	cut_short(cut);
	remove_tree(deleted);
	for (int i = 1; i <= 2; i++) {
		assert_false(hit_block(cache, i, 0, BLOCK));
		put_block(cache, i, 0, BLOCK);
		assert_true(hit_block(cache, i, 0, BLOCK));
	}
}

static void follows_a_directory_made_anew_by_another(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_filled();

	remove_tree(CACHE_DIR);

	AFS_AUTO(afs_cache) *other = open_cache(LIMIT);

	put_block(other, 100, 0, BLOCK);
	put_records(other, 100, 1);
	assert_true(hit_block(cache, 100, 0, BLOCK));
	/* With no write, it is the cache's own thread that has to notice. */
	for (int tries = 0; tries < 3000 && !hit_record(cache, 100); tries++)
		g_usleep(10000);
	assert_true(hit_record(cache, 100));
}

static void shuns_a_directory_made_anew_by_another_user(G_GNUC_UNUSED void **state)
{
	if (geteuid() != 0)
		skip();

	AFS_AUTO(afs_cache) *cache = open_filled();
	g_autofree char *planted = block_path(1), *wanted = block_path(2);

	remove_tree(CACHE_DIR);
	assert_int_equal(g_mkdir_with_parents(FOLDER, 0755), 0);
	assert_true(g_file_set_contents(planted, "planted", -1, NULL));
	assert_int_equal(chown(FOLDER, 1, 1) + chown(planted, 1, 1), 0);
	assert_false(hit_block(cache, 1, 0, 1));
	put_block(cache, 2, 0, BLOCK);
	assert_false(g_file_test(wanted, G_FILE_TEST_EXISTS));
}

static void closing_does_not_bring_the_directory_back(G_GNUC_UNUSED void **state)
{
	struct afs_cache *cache = open_filled();

	assert_true(hit_record(cache, 1));
	remove_tree(CACHE_DIR);
	afs_cache_free(cache);
	assert_false(g_file_test(CACHE_DIR, G_FILE_TEST_EXISTS));
}

static void other_files_are_left_alone(G_GNUC_UNUSED void **state)
{
	g_autofree char *digest = g_strnfill(64, 'a');
	g_autofree char *beside = g_build_filename(CACHE_DIR, digest, NULL);
	g_autofree char *inside = g_strconcat(FOLDER "/", digest, ".txt", NULL);
	const char *paths[] = { CACHE_DIR "/index.db", FOLDER "/notes", beside, inside };

	assert_int_equal(g_mkdir_with_parents(FOLDER, 0755), 0);
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
		assert_true(g_file_set_contents(paths[i], "mine", -1, NULL));

	AFS_AUTO(afs_cache) *cache = open_filled();

	remove_tree(DATABASE);
	assert_heals(cache);
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		g_autofree char *text = NULL;

		assert_true(g_file_get_contents(paths[i], &text, NULL, NULL));
		assert_string_equal(text, "mine");
	}
}

int main(void)
{
	const struct CMUnitTest plain[] = {
		CACHE_TEST(another_version_loses_records_but_not_blocks),
		CACHE_TEST(files_the_index_forgot_are_counted_again),
		CACHE_TEST(harmed_blocks_are_misses),
		CACHE_TEST(follows_a_directory_made_anew_by_another),
		CACHE_TEST(shuns_a_directory_made_anew_by_another_user),
		CACHE_TEST(closing_does_not_bring_the_directory_back),
		CACHE_TEST(other_files_are_left_alone),
	};
	struct CMUnitTest while_open[G_N_ELEMENTS(cases)], while_closed[G_N_ELEMENTS(cases)];

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		while_open[i] = CACHE_ROW(cases[i].name, harmed_while_open, &cases[i]);
		while_closed[i] = CACHE_ROW(cases[i].name, harmed_while_closed, &cases[i]);
	}
	return cmocka_run_group_tests(plain, NULL, NULL) + cmocka_run_group_tests(while_open, NULL, NULL) +
	       cmocka_run_group_tests(while_closed, NULL, NULL);
}
