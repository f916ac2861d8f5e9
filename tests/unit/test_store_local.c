/* How a local store lives with other programs in its directory. */
#include "store_support.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#define WORKERS 4
#define ROUNDS 25

/* Tests run in a new directory, and their store is "store" inside it. */
static int setup(void **state)
{
	g_autofree char *directory = g_dir_make_tmp("agentfs-local-XXXXXX", NULL);

	assert_int_equal(chdir(directory), 0);
	*state = open_store("store");
	return 0;
}

static int teardown(void **state)
{
	afs_store_free(*state);
	return remove_tree(g_get_current_dir());
}

static void test_spellings_and_mode(void **state)
{
	struct afs_store *store = *state;
	struct stat st;

	assert_int_equal(symlink("store", "link"), 0);

	AFS_AUTO(afs_store) *same = open_store("./link//");
	assert_string_equal(same->identity, store->identity);
	assert_true(store->is_local && g_path_is_absolute(store->url));
	assert_int_equal(stat("store", &st), 0);
	assert_int_equal(st.st_mode & 07777, 0700);
}

static void test_a_mistyped_url_makes_no_directory(G_GNUC_UNUSED void **state)
{
	const char *const urls[] = {
		"", "s3:/bucket", "s3:bucket", "gs://bucket", "http://key:hunter2@127.0.0.1/b", " s3://bucket"
	};
	struct afs_store *store = NULL;
	struct afs_error err;

	for (size_t i = 0; i < G_N_ELEMENTS(urls); i++) {
		expect_rc(afs_store_open(&(struct afs_store_config){ .url = urls[i] }, &store, &err), -EINVAL,
			  &err);
		expect_text(err.msg, "s3://BUCKET");
		assert_null(strstr(err.msg, "hunter2"));
		assert_false(g_file_test(urls[i], G_FILE_TEST_EXISTS));
	}
}

static void test_plain_files_are_objects(void **state)
{
	g_autofree char *text = NULL;

	write_file("store", "id/input.txt", "dropped in");
	expect_content(*state, "id/input.txt", "dropped in");

	struct afs_object_info before = head_of(*state, "id/input.txt");
	write_file("store", "id/input.txt", "edited");
	expect_put(*state, "id/input.txt", "x", (struct afs_put){ .if_match = before.etag }, -ESTALE);

	put_text(*state, "id/output/result", "made");
	assert_true(g_file_get_contents("store/id/output/result", &text, NULL, NULL));
	assert_string_equal(text, "made");
	assert_int_equal(unlink("store/id/output/result"), 0);
	assert_int_equal(rmdir("store/id/output"), 0); /* so nothing else was in it */
}

static void test_links_and_special_files_are_not_objects(void **state)
{
	const char *const keys[] = { "file", "folder/secret", "fifo" };
	struct afs_error err;

	write_file("outside", "secret", "kept");
	assert_int_equal(symlink("../outside/secret", "store/file"), 0);
	assert_int_equal(symlink("../outside", "store/folder"), 0);
	assert_int_equal(mkfifo("store/fifo", 0600), 0);

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		expect_content(*state, keys[i], NULL);
	expect_listing(*state, (struct afs_list){ 0 }, "");
	expect_listing(*state, (struct afs_list){ .prefix = "folder/" }, "");
	expect_rc(afs_store_list(*state, &(struct afs_list){ .prefix = "../outside/" }, &err), -EINVAL, &err);
	expect_put(*state, "folder/secret", "x", (struct afs_put){ 0 }, -ENOTDIR);
	expect_put(*state, "file", "x", (struct afs_put){ .create_only = true }, -EISDIR);
	expect_put(*state, "/outside", "x", (struct afs_put){ 0 }, -EINVAL);
	expect_rc(afs_store_remove(*state, keys, G_N_ELEMENTS(keys), &err), 0, &err);
	put_text(*state, "file", "replaces the link");

	AFS_AUTO(afs_store) *outside = open_store("outside");
	expect_content(outside, "secret", "kept");
}

static void test_empty_folders_are_not_in_the_way(void **state)
{
	struct afs_error err;

	assert_int_equal(g_mkdir_with_parents("store/empty/inside", 0700), 0);
	expect_listing(*state, (struct afs_list){ .directories = true }, "");
	expect_put(*state, "empty/inside", "x", (struct afs_put){ .create_only = true }, 0);
	expect_put(*state, "empty", "x", (struct afs_put){ 0 }, -EISDIR);
	expect_rc(afs_store_remove(*state, (const char *[]){ "empty/inside" }, 1, &err), 0, &err);
	assert_false(g_file_test("store/empty", G_FILE_TEST_EXISTS));
	expect_put(*state, "empty/inside", "x", (struct afs_put){ .if_match = "gone" }, -ESTALE);
}

static void test_drafts_are_hidden_and_old_ones_discarded(void **state)
{
	write_file("store", "_agentfs/tmp/old", "x");
	write_file("store", "_agentfs/tmp/new", "x");
	assert_int_equal(utimensat(AT_FDCWD, "store/_agentfs/tmp/old", (struct timespec[2]){ 0 }, 0), 0);
	expect_listing(*state, (struct afs_list){ .directories = true }, "");
	expect_listing(*state, (struct afs_list){ .prefix = "_agentfs/tmp/" }, "");

	afs_store_free(open_store("store"));
	assert_false(g_file_test("store/_agentfs/tmp/old", G_FILE_TEST_EXISTS));
	assert_true(g_file_test("store/_agentfs/tmp/new", G_FILE_TEST_EXISTS));
}

static void test_a_deleted_store_is_not_an_empty_one(void **state)
{
	struct afs_error err;

	assert_int_equal(rmdir("store"), 0);
	expect_get(*state, "key", (struct afs_get){ 0 }, -ENXIO, NULL);
	expect_put(*state, "key", "x", (struct afs_put){ 0 }, -ENXIO);
	expect_rc(afs_store_list(*state, &(struct afs_list){ .prefix = "a/" }, &err), -ENXIO, &err);
}

static void test_a_stuck_lock_holder_delays_only_overwrites(void **state)
{
	struct afs_store *store = *state;
	AFS_AUTO_FD int fd = open("store", O_RDONLY | O_CLOEXEC);

	store->patience_ms = 0;
	assert_int_equal(flock(fd, LOCK_EX), 0);
	expect_put(store, "key", "one", (struct afs_put){ .create_only = true }, 0);
	expect_put(store, "key", "two", (struct afs_put){ 0 }, -EAGAIN);
	expect_content(store, "key", "one");
}

/* The counter is the object's size. */
static bool increment(struct afs_store *store, G_GNUC_UNUSED int worker)
{
	static const char zeros[WORKERS * ROUNDS];
	struct afs_object_info info;
	struct afs_error err;
	int rc = -ESTALE;

	while (rc == -ESTALE && afs_store_head(store, "counter", &info, &err) == 0)
		rc = afs_store_put(store, "counter", afs_bytes_at(zeros, info.size + 1),
				   &(struct afs_put){ .if_match = info.etag }, NULL, &err);
	return rc == 0;
}

static bool put_and_remove(struct afs_store *store, int worker)
{
	g_autofree char *key = g_strdup_printf("a/b/c/%d", worker);
	struct afs_object_info info;
	struct afs_error err;

	return afs_store_put(store, key, afs_bytes_of_text("x"),
			     &(struct afs_put){ .create_only = worker % 2 }, NULL, &err) == 0 &&
	       afs_store_head(store, key, &info, &err) == 0 &&
	       afs_store_remove(store, (const char *[]){ key }, 1, &err) == 0;
}

static void run_in_processes(struct afs_store *store, bool (*step)(struct afs_store *store, int worker))
{
	int status;

	for (int worker = 0; worker < WORKERS; worker++)
		if (fork() == 0) {
			for (int round = 0; round < ROUNDS; round++)
				if (!step(store, worker))
					_exit(1);
			_exit(0);
		}
	for (int worker = 0; worker < WORKERS; worker++) {
		assert_true(wait(&status) > 0);
		assert_int_equal(status, 0);
	}
}

static void test_if_match_loses_no_update_across_processes(void **state)
{
	put_text(*state, "counter", "");
	run_in_processes(*state, increment);
	assert_int_equal(head_of(*state, "counter").size, WORKERS * ROUNDS);
}

static void test_pruning_fails_no_put(void **state)
{
	run_in_processes(*state, put_and_remove);
	expect_listing(*state, (struct afs_list){ 0 }, "");
}

#define IN_NEW_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_NEW_DIRECTORY(test_spellings_and_mode),
		IN_NEW_DIRECTORY(test_a_mistyped_url_makes_no_directory),
		IN_NEW_DIRECTORY(test_plain_files_are_objects),
		IN_NEW_DIRECTORY(test_links_and_special_files_are_not_objects),
		IN_NEW_DIRECTORY(test_empty_folders_are_not_in_the_way),
		IN_NEW_DIRECTORY(test_drafts_are_hidden_and_old_ones_discarded),
		IN_NEW_DIRECTORY(test_a_deleted_store_is_not_an_empty_one),
		IN_NEW_DIRECTORY(test_a_stuck_lock_holder_delays_only_overwrites),
		IN_NEW_DIRECTORY(test_if_match_loses_no_update_across_processes),
		IN_NEW_DIRECTORY(test_pruning_fails_no_put),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
