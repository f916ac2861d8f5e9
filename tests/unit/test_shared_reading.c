/* Listings and reads, on a bucket in memory that can hold what a local store cannot. */
#include <ftw.h>
#include <stdatomic.h>

#include "base/system.h"
#include "shared/contents.h"
#include "store_support.h"

#define TTL_MS 60000
#define PAGE 1000

static struct {
	struct afs_store store;
	GMutex lock;
	GTree *objects; /* lock; from key to GBytes */
	atomic_int lists, gets;
	void (*after_list_read)(void); /* runs once, while a reply is on its way */
} bucket;

static char *dir;
static struct afs_cache *cache;
static struct afs_listings *listings;
static struct afs_contents *contents;
static struct afs_call call;
static _Atomic time_t skew_s;

static struct timespec skewed_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	now.tv_sec += skew_s;
	return now;
}

static struct afs_object_info info_of(GBytes *body)
{
	struct afs_object_info info = { .size = g_bytes_get_size(body) };

	g_snprintf(info.etag, sizeof(info.etag), "a tag %x", g_bytes_hash(body));
	return info;
}

static int bucket_list(G_GNUC_UNUSED struct afs_store *store, const struct afs_list *list,
		       struct afs_error *err)
{
	g_autofree char *last = g_strdup(list->start_after ?: "");

	for (guint count = PAGE; count == PAGE;) {
		g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
		g_autofree struct afs_object_info *infos = g_new0(struct afs_object_info, PAGE);

		bucket.lists++;
		g_mutex_lock(&bucket.lock);
		for (GTreeNode *node = g_tree_lower_bound(
			     bucket.objects, strcmp(last, list->prefix) > 0 ? last : list->prefix);
		     node && keys->len < PAGE && g_str_has_prefix(g_tree_node_key(node), list->prefix);
		     node = g_tree_node_next(node)) {
			g_autofree char *key = g_strdup(g_tree_node_key(node));
			char *slash = list->directories ? strchr(key + strlen(list->prefix), '/') : NULL;

			if (slash)
				slash[1] = '\0';
			if (strcmp(key, last) <= 0)
				continue;
			g_free(last);
			last = g_strdup(key);
			if (!slash)
				infos[keys->len] = info_of(g_tree_node_value(node));
			g_ptr_array_add(keys, g_steal_pointer(&key));
		}
		g_mutex_unlock(&bucket.lock);
		if (bucket.after_list_read)
			__atomic_exchange_n(&bucket.after_list_read, NULL, __ATOMIC_SEQ_CST)();
		for (count = 0; count < keys->len; count++)
			if (list->visit(list->arg, keys->pdata[count],
					*infos[count].etag ? &infos[count] : NULL, err) < 0)
				return afs_error_result(err);
	}
	return 0;
}

/* Ignores If-Match, as the worst servers do. */
static int bucket_get(G_GNUC_UNUSED struct afs_store *store, const char *key, const struct afs_get *get,
		      GBytes **ret, struct afs_object_info *ret_info, struct afs_error *err)
{
	AFS_LOCKED(&bucket.lock);
	GBytes *body = g_tree_lookup(bucket.objects, key);

	bucket.gets++;
	if (!body)
		return afs_fail(err, ENOENT, "no such key");
	*ret_info = info_of(body);
	*ret = g_bytes_new_from_bytes(body, get->offset, get->length);
	return 0;
}

static struct afs_object_info put(const char *key, const void *data, size_t size)
{
	GBytes *body = g_bytes_new(data, size);
	AFS_LOCKED(&bucket.lock);

	g_tree_insert(bucket.objects, g_strdup(key), body);
	return info_of(body);
}

static void put_many(int directories, int files)
{
	for (int i = 0; i < directories * files; i++) {
		g_autofree char *key = g_strdup_printf("top/d%04d/f%05d", i / files, i % files);

		put(key, key, strlen(key));
	}
}

static void delete_key(const char *key)
{
	AFS_LOCKED(&bucket.lock);

	g_tree_remove(bucket.objects, key);
}

static void unmount(void)
{
	g_clear_pointer(&contents, afs_contents_free);
	g_clear_pointer(&listings, afs_listings_free);
	g_clear_pointer(&cache, afs_cache_free);
}

static void remount(int64_t ttl_ms)
{
	struct afs_error err;

	unmount();
	expect_rc(afs_cache_open(dir, "memory", AFS_GIB, &cache, &err), 0, &err);
	expect_rc(afs_listings_open(&(struct afs_listings_config){ &bucket.store, dir, ttl_ms, 10000 },
				    &listings, &err),
		  0, &err);
	contents = afs_contents_new(&bucket.store, cache, listings, 10000);
}

static int compare_keys(const void *a, const void *b, G_GNUC_UNUSED void *arg)
{
	return strcmp(a, b);
}

static int setup(G_GNUC_UNUSED void **state)
{
	static const struct afs_store_ops ops = { .list = bucket_list, .get = bucket_get };

	bucket.store = (struct afs_store){ .ops = &ops, .url = "s3://memory", .identity = "memory/" };
	bucket.objects = g_tree_new_full(compare_keys, NULL, g_free, (GDestroyNotify)g_bytes_unref);
	bucket.lists = bucket.gets = 0;
	call = (struct afs_call){ .may_wait = true };
	dir = g_dir_make_tmp("agentfs-shared-XXXXXX", NULL);
	remount(TTL_MS);
	return 0;
}

static int teardown(G_GNUC_UNUSED void **state)
{
	unmount();
	g_tree_unref(bucket.objects);
	afs_remove_tree(dir);
	g_free(dir);
	return 0;
}

static bool collect(void *names, const char *name, const struct afs_listed *entry)
{
	g_string_append_printf(names, "%s%s ", name, entry->is_directory ? "/" : "");
	return true;
}

static char *names_in(const char *path)
{
	g_autoptr(GString) cursor = g_string_new("");
	GString *names = g_string_new("");
	int rc;

	while ((rc = afs_listings_read(listings, &call, path, cursor, collect, names)) > 0)
		continue;
	expect_rc(rc, 0, &call.err);
	return g_strchomp(g_string_free(names, FALSE));
}

static void expect_names(const char *path, const char *expected)
{
	g_autofree char *names = names_in(path);

	assert_string_equal(names, expected);
}

static int count_files(const char *path)
{
	g_autofree char *text = names_in(path);
	g_auto(GStrv) names = g_strsplit(text, " ", -1);
	int count = 0;

	for (char **name = names; *name; name++) {
		g_autofree char *child = g_strconcat(path, *path ? "/" : "", *name, NULL);
		bool is_directory = g_str_has_suffix(child, "/");

		child[strlen(child) - 1] = '\0';
		count += is_directory ? count_files(child) : 1;
	}
	return count;
}

static int look_up(const char *path)
{
	struct afs_listed entry;

	return afs_listings_lookup(listings, &call, path, &entry);
}

static void test_odd_keys_are_hidden(G_GNUC_UNUSED void **state)
{
	const char *keys[] = { "/x",   "../x",  "_agentfs/x",   "a",     "a.txt", "a/b", "e/",
			       "f//x", "f/./x", "f/_agentfs/x", "g\xff", "中" };

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		put(keys[i], "x", 1);
	expect_names("", "a.txt a/ e/ f/ 中");
	expect_names("e", "");
	expect_names("f", "");
	assert_int_equal(look_up("_agentfs/x"), -ENOENT);
	assert_int_equal(look_up("a/missing"), -ENOENT);
	assert_int_equal(bucket.lists, 1);
}

static void test_a_walk_is_listed_once(G_GNUC_UNUSED void **state)
{
	put_many(900, 20);
	assert_int_equal(count_files(""), 18000);
	remount(TTL_MS);
	assert_in_range(bucket.lists, 18, 25);
	call.may_wait = false;
	assert_int_equal(count_files(""), 18000);
	skew_s += TTL_MS / 1000;
	assert_int_equal(look_up("top"), -EWOULDBLOCK);
}

static void test_one_directory_does_not_list_the_bucket(G_GNUC_UNUSED void **state)
{
	put_many(3, 10000);
	expect_names("", "top/");
	expect_names("top", "d0000/ d0001/ d0002/");
	assert_int_equal(look_up("top/d0002/f09000"), 0);
	unmount();
	assert_in_range(bucket.lists, 1, 4);
}

static void change_during_listing(void)
{
	struct afs_object_info info = put("new", "x", 1);

	afs_listings_note_put(listings, "new", &info);
	delete_key("old");
	afs_listings_note_removal(listings, "old");
}

static void drop_during_listing(void)
{
	put("other", "x", 1);
	afs_listings_drop(listings, "");
}

static void test_a_late_page_undoes_nothing(G_GNUC_UNUSED void **state)
{
	put("old", "x", 1);
	bucket.after_list_read = change_during_listing;
	expect_names("", "new");
	afs_listings_drop(listings, "");
	bucket.after_list_read = drop_during_listing;
	expect_names("", "new other");
}

static char *random_path(GRand *random, int depth)
{
	static const char *const tails[] = { "", ".x", "0", "中" };
	GString *path = g_string_new("");

	for (int level = 0; level < depth; level++)
		g_string_append_printf(path, "%s%d%s", level ? "/" : "",
				       g_rand_int_range(random, 0, level ? 12 : 1),
				       tails[g_rand_int_range(random, 0, 4)]);
	return g_string_free(path, FALSE);
}

static bool has_keys_under(const char *path)
{
	g_autofree char *prefix = g_strconcat(path, "/", NULL);
	GTreeNode *node = g_tree_lower_bound(bucket.objects, prefix);

	return node && g_str_has_prefix(g_tree_node_key(node), prefix);
}

static char *true_names_in(const char *path)
{
	g_autofree char *prefix = g_strconcat(path, *path ? "/" : "", NULL);
	g_autofree char *last = NULL;
	GString *names = g_string_new("");

	for (GTreeNode *node = g_tree_lower_bound(bucket.objects, prefix);
	     node && g_str_has_prefix(g_tree_node_key(node), prefix); node = g_tree_node_next(node)) {
		const char *key = g_tree_node_key(node), *rest = key + strlen(prefix);
		char *name = g_strndup(rest, strcspn(rest, "/") + 1);

		if (g_strcmp0(name, last) != 0 && (strchr(name, '/') || !has_keys_under(key)))
			g_string_append_printf(names, "%s ", name);
		g_free(last);
		last = name;
	}
	return g_strchomp(g_string_free(names, FALSE));
}

static void change_at_random(GRand *random, int count)
{
	for (int i = 0; i < count; i++) {
		g_autofree char *key = random_path(random, i % 200 ? 3 : 2);

		if (g_rand_boolean(random))
			put(key, "x", 1);
		else
			delete_key(key);
	}
}

static void test_answers_match_the_bucket(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(8);

	for (int round = 0; round < 12; round++) {
		remount(round % 4 == 3 ? 0 : TTL_MS);
		change_at_random(random, 6000);
		if (round % 2)
			skew_s += TTL_MS / 1000;
		else
			afs_listings_drop(listings, "");
		for (int step = 0; step < 40; step++) {
			g_autofree char *path = random_path(random, g_rand_int_range(random, 0, 4));
			g_autofree char *expected = true_names_in(path);
			bool exists = !*path || has_keys_under(path) || g_tree_lookup(bucket.objects, path);

			if (g_rand_boolean(random))
				expect_names(path, expected);
			else
				assert_int_equal(look_up(path), exists ? 0 : -ENOENT);
		}
	}
}

static int scribble(const char *path, const struct stat *st, int type, G_GNUC_UNUSED struct FTW *position)
{
	FILE *file = type == FTW_F && !strstr(path, "index.db") ? fopen(path, "r+e") : NULL;

	for (off_t at = 0; file && at < st->st_size; at += 4096) {
		fseeko(file, at, SEEK_SET);
		fputs("scribble", file);
	}
	return file ? fclose(file) : 0;
}

static void expect_file(const char *path, const void *data, size_t size)
{
	struct afs_listed entry;

	expect_rc(afs_listings_lookup(listings, &call, path, &entry), 0, &call.err);

	AFS_AUTO(afs_reading) *reading = afs_reading_open(contents, path, &entry.info);

	for (size_t offset = 0, step = 300000; offset < size; offset += step) {
		g_autoptr(GBytes) bytes = NULL;

		expect_rc(afs_reading_read(reading, &call, offset, step, &bytes), 0, &call.err);
		assert_int_equal(
			afs_bytes_compare(afs_bytes_of(bytes), afs_bytes_at((const char *)data + offset,
									    MIN(step, size - offset))),
			0);
	}
}

static void test_copies_are_used_unless_damaged(G_GNUC_UNUSED void **state)
{
	size_t size = 9 * AFS_MIB + 5;
	g_autofree char *data = g_malloc(size);

	for (size_t i = 0; i < size; i++)
		data[i] = (char)(i % 251);
	put("large", data, size);
	expect_file("large", data, size);
	remount(TTL_MS);
	bucket.gets = 0;
	expect_file("large", data, size);
	unmount();
	assert_int_equal(bucket.gets, 0);
	assert_int_equal(nftw(dir, scribble, 16, FTW_PHYS), 0);
	remount(TTL_MS);
	expect_file("large", data, size);
	assert_true(bucket.gets > 0);
}

static void test_versions_never_mix(G_GNUC_UNUSED void **state)
{
	g_autofree char *data = g_malloc0(3 * AFS_MIB);
	struct afs_object_info old = put("file", data, 3 * AFS_MIB);
	AFS_AUTO(afs_reading) *reading = afs_reading_open(contents, "file", &old);
	g_autoptr(GBytes) bytes = NULL;

	assert_int_equal(look_up("file"), 0);
	assert_int_equal(afs_reading_read(reading, &call, 0, 10, &bytes), 0);
	memset(data, 1, 3 * AFS_MIB);
	put("file", data, 3 * AFS_MIB);
	assert_int_equal(afs_reading_read(reading, &call, 2 * AFS_MIB, 10, &bytes), -ESTALE);
	expect_file("file", data, 3 * AFS_MIB);
}

static int requests_for_reading(int files, int stride)
{
	bucket.gets = 0;
	for (int i = 0; i < files; i++) {
		g_autofree char *key = g_strdup_printf("top/d0000/f%05d", 1000 + i * stride);

		expect_file(key, key, strlen(key));
	}
	remount(TTL_MS);
	return bucket.gets;
}

static void test_only_a_scan_fetches_neighbours(G_GNUC_UNUSED void **state)
{
	put_many(1, 6000);
	assert_int_equal(requests_for_reading(20, 200), 20);
	assert_in_range(requests_for_reading(20, 1), 40, 90);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_odd_keys_are_hidden, setup, teardown),
		cmocka_unit_test_setup_teardown(test_a_walk_is_listed_once, setup, teardown),
		cmocka_unit_test_setup_teardown(test_one_directory_does_not_list_the_bucket, setup, teardown),
		cmocka_unit_test_setup_teardown(test_a_late_page_undoes_nothing, setup, teardown),
		cmocka_unit_test_setup_teardown(test_answers_match_the_bucket, setup, teardown),
		cmocka_unit_test_setup_teardown(test_copies_are_used_unless_damaged, setup, teardown),
		cmocka_unit_test_setup_teardown(test_versions_never_mix, setup, teardown),
		cmocka_unit_test_setup_teardown(test_only_a_scan_fetches_neighbours, setup, teardown),
	};

	afs_system.wall_time = skewed_time;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
