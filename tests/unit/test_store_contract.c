/* What store.h promises of every store. Runs on a new directory, or under the URL in AGENTFS_TEST_STORE. */
#include "store_support.h"

#include "base/parallel.h"

#define RACERS 8
#define PATIENCE_MS 60000

static char *base_url;

static int setup(void **state)
{
	g_autofree char *name = g_uuid_string_random();
	g_autofree char *url = g_strconcat(base_url, "/", name, NULL);
	struct afs_store *store = open_store(url);

	store->patience_ms = PATIENCE_MS;
	*state = store;
	return 0;
}

static int teardown(void **state)
{
	afs_store_free(*state);
	return 0;
}

/* A refused write may have met its own first attempt, so it is read back, as callers must do. */
static int put_conditionally(struct afs_store *store, const char *key, const char *text, struct afs_put put)
{
	g_autoptr(GBytes) stored = NULL;
	struct afs_error err;
	int rc = afs_store_put(store, key, afs_bytes_of_text(text), &put, NULL, &err);

	if (rc < 0 && afs_store_read_stats(store).retries &&
	    afs_store_get(store, key, &(struct afs_get){ 0 }, &stored, NULL, &err) == 0 &&
	    afs_bytes_compare(afs_bytes_of(stored), afs_bytes_of_text(text)) == 0)
		return 0;
	return rc;
}

static void test_put_get_head_agree(void **state)
{
	struct afs_object_info put, got;
	g_autoptr(GBytes) bytes = NULL;
	struct afs_error err;

	expect_rc(afs_store_put(*state, "a/b", afs_bytes_of_text("hello"),
				&(struct afs_put){ .content_type = "text/plain" }, &put, &err),
		  0, &err);
	expect_rc(afs_store_get(*state, "a/b", &(struct afs_get){ 1, 2, NULL }, &bytes, &got, &err), 0, &err);

	const struct afs_object_info all[] = { put, got, head_of(*state, "a/b") };
	for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
		assert_int_equal(all[i].size, 5);
		assert_string_equal(all[i].etag, put.etag);
		assert_string_equal(all[i].storage_class, "STANDARD");
		assert_true(llabs(all[i].modified_ms - afs_store_now_ms(*state)) < PATIENCE_MS);
	}
	assert_true(*put.etag && !strchr(put.etag, '"'));
}

static int check_info(void *store, const char *key, const struct afs_object_info *info, struct afs_error *err)
{
	struct afs_object_info head = head_of(store, key);

	assert_int_equal(info->size, head.size);
	assert_string_equal(info->etag, head.etag);
	assert_string_equal(info->storage_class, head.storage_class);
	assert_int_equal(info->modified_ms / 1000, head.modified_ms / 1000);
	return afs_fail(err, EAGAIN, "saw %s", key);
}

static void test_a_visitor_sees_info_and_can_stop(void **state)
{
	struct afs_error err;

	put_text(*state, "a", "one");
	put_text(*state, "b", "two");
	expect_rc(afs_store_list(*state, &(struct afs_list){ .visit = check_info, .arg = *state }, &err),
		  -EAGAIN, &err);
	assert_string_equal(err.msg, "saw a");
}

static void test_missing_keys(void **state)
{
	const char *const keys[] = { "nothing", "dir", "dir/nothing", "dir/file/below" };
	struct afs_object_info info;
	struct afs_error err;

	expect_rc(afs_store_head(*state, "first", &info, &err), -ENOENT, &err);
	put_text(*state, "dir/file", "x");
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		expect_content(*state, keys[i], NULL);
		expect_rc(afs_store_head(*state, keys[i], &info, &err), -ENOENT, &err);
	}
	expect_rc(afs_store_remove(*state, keys, G_N_ELEMENTS(keys), &err), 0, &err);
	expect_rc(afs_store_remove(*state, keys, 1, &err), 0, &err);
	expect_rc(afs_store_remove(*state, NULL, 0, &err), 0, &err);
	expect_content(*state, "dir/file", "x");
}

static void test_ranges(void **state)
{
	static const struct {
		const char *key;
		uint64_t offset, length;
		const char *text;
	} rows[] = {
		{ "digits", 0, 0, "0123456789" },
		{ "digits", 0, 1, "0" },
		{ "digits", 3, 4, "3456" },
		{ "digits", 7, 0, "789" },
		{ "digits", 9, 5, "9" },
		{ "digits", 0, 99, "0123456789" },
		{ "digits", 8, UINT64_MAX, "89" },
		{ "digits", 10, 0, NULL },
		{ "digits", 11, 1, NULL },
		{ "digits", UINT64_MAX, 2, NULL },
		{ "empty", 0, 0, "" },
		{ "empty", 0, 4, "" },
		{ "empty", 1, 0, NULL },
	};

	put_text(*state, "digits", "0123456789");
	put_text(*state, "empty", "");
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		expect_get(*state, rows[i].key, (struct afs_get){ rows[i].offset, rows[i].length, NULL },
			   rows[i].text ? 0 : -ERANGE, rows[i].text);
}

static void test_a_large_object(void **state)
{
	const size_t size = 8 * AFS_MIB + 1;
	g_autofree char *text = g_malloc0(size + 1);

	for (size_t i = 0; i < size; i++)
		text[i] = (char)(1 + i % 251);
	put_text(*state, "large", text);
	expect_put(*state, "large", text + 1, (struct afs_put){ .create_only = true }, -EEXIST);
	expect_content(*state, "large", text);
	expect_get(*state, "large", (struct afs_get){ .offset = 4 * AFS_MIB + 1, .length = 4 * AFS_MIB }, 0,
		   text + 4 * AFS_MIB + 1);
}

static void test_conditions(void **state)
{
	const struct afs_put create = { .create_only = true };

	assert_int_equal(put_conditionally(*state, "key", "one", create), 0);
	expect_put(*state, "key", "two", create, -EEXIST);

	struct afs_object_info first = head_of(*state, "key");
	expect_get(*state, "key", (struct afs_get){ .if_match = first.etag }, 0, "one");
	assert_int_equal(put_conditionally(*state, "key", "two", (struct afs_put){ .if_match = first.etag }),
			 0);
	expect_put(*state, "key", "six", (struct afs_put){ .if_match = first.etag }, -ESTALE);
	expect_get(*state, "key", (struct afs_get){ .offset = 1, .if_match = first.etag }, -ESTALE, NULL);
	expect_content(*state, "key", "two");
}

struct racer {
	const char *url;
	struct afs_put put;
	char text[16];
	int rc;
};

static void *race(void *arg)
{
	struct racer *racer = arg;
	AFS_AUTO(afs_store) *store = open_store(racer->url);

	store->patience_ms = PATIENCE_MS;
	racer->rc = put_conditionally(store, "prize/key", racer->text, racer->put);
	return NULL;
}

static void expect_one_winner(struct afs_store *store, struct afs_put put, int round, int refusal)
{
	struct racer racers[RACERS];
	GThread *threads[RACERS];
	int winners = 0;

	for (int i = 0; i < RACERS; i++) {
		racers[i] = (struct racer){ .url = store->url, .put = put };
		g_snprintf(racers[i].text, sizeof(racers[i].text), "%d.%d", round, i);
		threads[i] = afs_thread_start("racer", race, &racers[i]);
	}
	for (int i = 0; i < RACERS; i++)
		g_thread_join(threads[i]);
	for (int i = 0; i < RACERS; i++) {
		winners += racers[i].rc == 0;
		if (racers[i].rc == 0)
			expect_content(store, "prize/key", racers[i].text);
		else
			assert_int_equal(racers[i].rc, refusal);
	}
	assert_int_equal(winners, 1);
}

static void test_races_have_one_winner(void **state)
{
	expect_one_winner(*state, (struct afs_put){ .create_only = true }, 0, -EEXIST);
	for (int round = 1; round < 4; round++) {
		struct afs_object_info info = head_of(*state, "prize/key");

		expect_one_winner(*state, (struct afs_put){ .if_match = info.etag }, round, -ESTALE);
	}
}

static void test_listings(void **state)
{
	static const char *const keys[] = { "b", "a/x/2", "a-", "a0", "a/y", "a/x/1", "B", "a.d/z" };
	static const struct {
		struct afs_list list;
		const char *expected;
	} rows[] = {
		{ { 0 }, "B a- a.d/z a/x/1 a/x/2 a/y a0 b" },
		{ { .prefix = "a" }, "a- a.d/z a/x/1 a/x/2 a/y a0" },
		{ { .prefix = "a/" }, "a/x/1 a/x/2 a/y" },
		{ { .prefix = "a/x/1" }, "a/x/1" },
		{ { .prefix = "b/" }, "" },
		{ { .prefix = "none/" }, "" },
		{ { .limit = 4 }, "B a- a.d/z a/x/1" },
		{ { .start_after = "a/x/1" }, "a/x/2 a/y a0 b" },
		{ { .start_after = "a/x/", .limit = 1 }, "a/x/1" },
		{ { .prefix = "a/", .start_after = "B" }, "a/x/1 a/x/2 a/y" },
		{ { .prefix = "a/", .start_after = "a0" }, "" },
		{ { .directories = true }, "B a- a.d/ a/ a0 b" },
		{ { .directories = true, .prefix = "a/" }, "a/x/ a/y" },
		{ { .directories = true, .prefix = "a", .limit = 3 }, "a- a.d/ a/" },
		{ { .directories = true, .start_after = "a.d/", .limit = 2 }, "a/ a0" },
		{ { .directories = true, .start_after = "a/x/1" }, "a0 b" },
	};

	expect_listing(*state, (struct afs_list){ 0 }, "");
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		put_text(*state, keys[i], "x");
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		expect_listing(*state, rows[i].list, rows[i].expected);
}

static void test_keys_stay_text(void **state)
{
	static const char *const keys[] = {
		"%2F%", "<a>&\"'", "?x=1#y", "a b+c", "é日本", "line\r\nbreak\x01"
	};
	struct afs_error err;

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		put_text(*state, keys[i], keys[i]);
		expect_content(*state, keys[i], keys[i]);
		expect_listing(*state, (struct afs_list){ .prefix = keys[i] }, keys[i]);
	}
	expect_rc(afs_store_remove(*state, keys, 5, &err), 0, &err);
	expect_listing(*state, (struct afs_list){ 0 }, keys[5]);
	expect_rc(afs_store_remove(*state, keys, 6, &err), 0, &err);
	expect_listing(*state, (struct afs_list){ 0 }, "");
}

static void test_keys_cannot_leave_the_store(void **state)
{
	g_autofree char *too_long = g_strnfill(AFS_KEY_MAX + 1, 'k');
	const char *const keys[] = { "", "..", "../x", "a/../../x", "./a", "a/.", too_long };
	struct afs_error err;

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		int expected = keys[i] == too_long ? -ENAMETOOLONG : -EINVAL;

		expect_put(*state, keys[i], "x", (struct afs_put){ 0 }, expected);
		expect_get(*state, keys[i], (struct afs_get){ 0 }, expected, NULL);
		expect_rc(afs_store_remove(*state, (const char *[]){ "fine", keys[i] }, 2, &err), expected,
			  &err);
	}
}

struct crowd {
	struct afs_store *store;
	_Atomic int failures;
};

static void put_one(void *key, void *arg)
{
	struct crowd *crowd = arg;
	struct afs_error err;

	crowd->failures += afs_store_put(crowd->store, key, afs_bytes_of_text(key), &(struct afs_put){ 0 },
					 NULL, &err) < 0;
}

static void test_more_keys_than_a_page(void **state)
{
	const int count = 1003;
	struct crowd crowd = { .store = *state };
	GThreadPool *pool = g_thread_pool_new(put_one, &crowd, 32, FALSE, NULL);
	g_auto(GStrv) keys = g_new0(char *, count + 1);
	struct afs_error err;

	for (int i = 0; i < count; i++) {
		keys[i] = g_strdup_printf("many/%04d", i);
		afs_pool_push(pool, keys[i]);
	}
	g_thread_pool_free(pool, FALSE, TRUE);
	assert_int_equal(crowd.failures, 0);

	g_autofree char *all = g_strjoinv(" ", keys);
	expect_listing(*state, (struct afs_list){ .prefix = "many/" }, all);
	*strrchr(all, ' ') = '\0';
	expect_listing(*state, (struct afs_list){ .limit = count - 1 }, all);
	expect_rc(afs_store_remove(*state, (const char *const *)keys, count, &err), 0, &err);
	expect_listing(*state, (struct afs_list){ .directories = true }, "");
}

static void test_requests_are_counted(void **state)
{
	struct afs_error err;

	put_text(*state, "key", "12345");
	expect_get(*state, "key", (struct afs_get){ .length = 2 }, 0, "12");
	head_of(*state, "key");
	expect_listing(*state, (struct afs_list){ 0 }, "key");
	expect_rc(afs_store_remove(*state, (const char *[]){ "key", "other" }, 2, &err), 0, &err);

	struct afs_store_stats stats = afs_store_read_stats(*state);
	assert_true(stats.gets && stats.heads && stats.puts && stats.lists && stats.deletes);
	assert_int_equal(stats.gets + stats.heads + stats.puts + stats.lists + stats.deletes,
			 5 + stats.retries);
	assert_int_equal(stats.bytes_written, 5 * stats.puts);
	assert_int_equal(stats.bytes_read, 2);
}

static void test_abort_ends_every_call(void **state)
{
	struct afs_object_info info;
	struct afs_error err;

	afs_store_abort(*state);
	expect_put(*state, "key", "x", (struct afs_put){ 0 }, -ECANCELED);
	expect_get(*state, "key", (struct afs_get){ 0 }, -ECANCELED, NULL);
	expect_rc(afs_store_head(*state, "key", &info, &err), -ECANCELED, &err);
	expect_rc(afs_store_remove(*state, (const char *[]){ "key" }, 1, &err), -ECANCELED, &err);
	expect_rc(afs_store_list(*state, &(struct afs_list){ .visit = append_key }, &err), -ECANCELED, &err);
}

/* Gives size bytes that tell their own position, in odd pieces. */
struct pattern {
	uint64_t size, offset;
	bool fails_at_end;
	struct afs_store *aborts_from; /* at the end, sweeps this store's uploads */
	unsigned swept;
};

static uint8_t pattern_byte(uint64_t offset)
{
	return (uint8_t)(offset / 4099);
}

static int sweep_upload(void *arg, const struct afs_open_upload *upload, struct afs_error *err)
{
	struct pattern *pattern = arg;

	assert_string_equal(upload->key, "out/a b+c");
	assert_true(ABS(upload->started_ms - afs_store_now_ms(pattern->aborts_from)) < 600000);
	pattern->swept++;
	return afs_store_abort_upload(pattern->aborts_from, upload, err)
		       ?: afs_store_abort_upload(pattern->aborts_from, upload, err);
}

static unsigned sweep_uploads(struct afs_store *store, const char *prefix)
{
	struct pattern counter = { .aborts_from = store };
	struct afs_error err;

	expect_rc(afs_store_list_uploads(store, prefix, sweep_upload, &counter, &err), 0, &err);
	return counter.swept;
}

static ssize_t read_pattern(void *arg, void *buffer, size_t size, struct afs_error *err)
{
	struct pattern *pattern = arg;

	assert_true(size <= 8 * AFS_MIB);
	size = MIN(MIN(size, 4099 - pattern->offset % 4099), pattern->size - pattern->offset);
	memset(buffer, pattern_byte(pattern->offset), size);
	pattern->offset += size;
	if (!size && pattern->aborts_from) {
		assert_int_equal(sweep_uploads(pattern->aborts_from, "other/"), 0);
		pattern->swept = sweep_uploads(pattern->aborts_from, "out/");
	}
	return !size && pattern->fails_at_end ? afs_fail(err, EBADMSG, "the source failed") : (ssize_t)size;
}

static struct afs_object_info expect_upload(struct afs_store *store, struct pattern *pattern,
					    struct afs_put put, int expected)
{
	struct afs_object_info info = { 0 };
	struct afs_error err;

	expect_rc(afs_store_upload(store, "out/a b+c", &(struct afs_source){ read_pattern, pattern, 0, 0 },
				   &put, &info, &err),
		  expected, &err);
	return info;
}

static void test_an_upload_in_parts(void **state)
{
	const uint64_t size = 16 * AFS_MIB + 5;
	struct afs_object_info info = expect_upload(*state, &(struct pattern){ .size = size },
						    (struct afs_put){ .create_only = true }, 0);
	g_autoptr(GBytes) stored = NULL;
	struct afs_error err;

	assert_int_equal(info.size, size);
	expect_rc(afs_store_get(*state, "out/a b+c", &(struct afs_get){ .if_match = info.etag }, &stored,
				NULL, &err),
		  0, &err);

	struct afs_bytes bytes = afs_bytes_of(stored);
	assert_int_equal(bytes.size, size);
	for (uint64_t offset = 0; offset < size; offset += 997)
		assert_int_equal(bytes.data[offset], pattern_byte(offset));
}

static void test_an_upload_keeps_its_conditions(void **state)
{
	const uint64_t size = 8 * AFS_MIB;

	put_text(*state, "out/a b+c", "old");
	expect_upload(*state, &(struct pattern){ .size = size }, (struct afs_put){ .create_only = true },
		      -EEXIST);
	expect_upload(*state, &(struct pattern){ .size = size }, (struct afs_put){ .if_match = "0123" },
		      -ESTALE);
	expect_upload(*state, &(struct pattern){ .size = size, .fails_at_end = true }, (struct afs_put){ 0 },
		      -EBADMSG);
	expect_content(*state, "out/a b+c", "old");
	if (!afs_store_read_stats(*state).retries) /* a lost answer may leave an empty upload */
		assert_int_equal(sweep_uploads(*state, ""), 0);

	struct afs_object_info old = head_of(*state, "out/a b+c");
	expect_upload(*state, &(struct pattern){ .size = size }, (struct afs_put){ .if_match = old.etag }, 0);
	assert_int_equal(head_of(*state, "out/a b+c").size, size);
}

static void test_open_uploads_can_be_listed_and_aborted(void **state)
{
	struct afs_store *store = *state;
	struct pattern pattern = { .size = 8 * AFS_MIB + 1, .aborts_from = store };

	expect_upload(store, &pattern, (struct afs_put){ 0 }, store->is_local ? 0 : -EAGAIN);
	assert_int_equal(pattern.swept > 0, !store->is_local);
	assert_int_equal(sweep_uploads(store, ""), 0);
}

static void test_a_small_upload_of_unknown_size(void **state)
{
	expect_upload(*state, &(struct pattern){ .size = 5 }, (struct afs_put){ 0 }, 0);
	assert_int_equal(head_of(*state, "out/a b+c").size, 5);
}

static void test_a_change_of_class(void **state)
{
	struct afs_store *store = *state;
	struct afs_error err;

	expect_rc(afs_store_set_class(store, "a b+c", "REDUCED_REDUNDANCY", &err), -ENOENT, &err);
	put_text(store, "a b+c", "pack");
	for (int i = 0; i < 2; i++)
		expect_rc(afs_store_set_class(store, "a b+c", "REDUCED_REDUNDANCY", &err), 0, &err);
	expect_content(store, "a b+c", "pack");

	struct afs_object_info info = head_of(store, "a b+c");
	assert_string_equal(info.storage_class, store->is_local ? "STANDARD" : "REDUCED_REDUNDANCY");
}

/* Repeated writes may leave repeated versions, so this gathers a set. */
static int note_version(void *seen, const struct afs_version *version, G_GNUC_UNUSED struct afs_error *err)
{
	if (version->is_current || !version->is_delete_marker)
		g_hash_table_add(seen,
				 g_strdup_printf("%s=%d%s", version->key,
						 version->is_delete_marker ? -1 : (int)version->info.size,
						 version->is_current ? "" : " old"));
	return 0;
}

static void test_surviving_versions(void **state)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct afs_error err;
	int is_versioned = afs_store_is_versioned(*state, &err);

	expect_rc(is_versioned, getenv("AGENTFS_TEST_VERSIONED") != NULL, &err);
	put_text(*state, "s/a b+c", "1");
	put_text(*state, "s/a b+c", "22");
	put_text(*state, "s/gone", "333");
	put_text(*state, "t", "4444");
	expect_rc(afs_store_remove(*state, (const char *[]){ "s/gone" }, 1, &err), 0, &err);
	expect_rc(afs_store_list_versions(*state, "s/", note_version, seen, &err), 0, &err);

	assert_true(g_hash_table_contains(seen, "s/a b+c=2"));
	assert_int_equal(g_hash_table_contains(seen, "s/a b+c=1 old"), is_versioned);
	assert_int_equal(g_hash_table_contains(seen, "s/gone=3 old"), is_versioned);
	assert_int_equal(g_hash_table_contains(seen, "s/gone=-1"), is_versioned);
	assert_false(g_hash_table_contains(seen, "t=4"));
}

#define ON_NEW_STORE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

/* An argument is a pattern for the names of the tests to run. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ON_NEW_STORE(test_put_get_head_agree),
		ON_NEW_STORE(test_a_visitor_sees_info_and_can_stop),
		ON_NEW_STORE(test_missing_keys),
		ON_NEW_STORE(test_ranges),
		ON_NEW_STORE(test_a_large_object),
		ON_NEW_STORE(test_conditions),
		ON_NEW_STORE(test_races_have_one_winner),
		ON_NEW_STORE(test_listings),
		ON_NEW_STORE(test_keys_stay_text),
		ON_NEW_STORE(test_keys_cannot_leave_the_store),
		ON_NEW_STORE(test_more_keys_than_a_page),
		ON_NEW_STORE(test_requests_are_counted),
		ON_NEW_STORE(test_abort_ends_every_call),
		ON_NEW_STORE(test_an_upload_in_parts),
		ON_NEW_STORE(test_an_upload_keeps_its_conditions),
		ON_NEW_STORE(test_open_uploads_can_be_listed_and_aborted),
		ON_NEW_STORE(test_a_small_upload_of_unknown_size),
		ON_NEW_STORE(test_a_change_of_class),
		ON_NEW_STORE(test_surviving_versions),
	};
	char *given = getenv("AGENTFS_TEST_STORE");

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	base_url = given ?: g_dir_make_tmp("agentfs-store-XXXXXX", NULL);

	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	return (!given && remove_tree(base_url)) || failed;
}
