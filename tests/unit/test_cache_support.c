#include "test_cache_support.h"

#include <stdio.h>

#include <sys/stat.h>

#include "base/io.h"
#include "cache/id.h"

static char *scratch;

int enter_scratch(G_GNUC_UNUSED void **state)
{
	scratch = g_dir_make_tmp("agentfs-cache-XXXXXX", NULL);
	return scratch ? chdir(scratch) : -1;
}

int leave_scratch(G_GNUC_UNUSED void **state)
{
	remove_tree(scratch);
	g_free(scratch);
	return chdir("/");
}

void remove_tree(const char *path)
{
	assert_int_equal(afs_remove_tree(path), 0);
}

struct afs_cache *open_cache(uint64_t limit_bytes)
{
	struct afs_cache *cache = NULL;
	struct afs_error err;

	if (afs_cache_open(CACHE_DIR, STORE, limit_bytes, &cache, &err) < 0)
		fail_msg("%s", err.msg);
	return cache;
}

sqlite3 *open_outsider(const char *sql)
{
	sqlite3 *db = NULL;

	assert_int_equal(sqlite3_open(DATABASE, &db), SQLITE_OK);
	sqlite3_busy_timeout(db, 10000);
	assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
	return db;
}

uint64_t disk_usage(void)
{
	g_autoptr(GDir) listing = g_dir_open(FOLDER, 0, NULL);
	uint64_t bytes = 0;

	assert_non_null(listing);
	for (const char *name; (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(FOLDER, name, NULL);
		struct stat st;

		if (lstat(path, &st) == 0 && S_ISREG(st.st_mode))
			bytes += (uint64_t)st.st_blocks * 512;
	}
	return bytes;
}

static char *name_of(int number)
{
	return g_strdup_printf("%d", number);
}

char *block_path(int number)
{
	g_autofree char *key = name_of(number);
	struct afs_cache_id id = afs_cache_id_of_object(STORE, key);

	return g_build_filename(FOLDER, id.text, NULL);
}

/* Never a zero byte, so that a hole cannot pass for content. */
static uint8_t *content(int number, uint64_t offset, size_t size)
{
	uint8_t *bytes = g_malloc(size);

	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)(1 + (offset + i + (uint64_t)number) % 251);
	return bytes;
}

void put_block(struct afs_cache *cache, int number, uint64_t offset, size_t size)
{
	g_autofree char *key = name_of(number);
	g_autofree uint8_t *bytes = content(number, offset, size);

	afs_cache_write_range(cache, key, offset, afs_bytes_at(bytes, size));
}

bool hit_block(struct afs_cache *cache, int number, uint64_t offset, size_t size)
{
	g_autofree char *key = name_of(number);
	g_autofree uint8_t *expected = content(number, offset, size);
	g_autofree uint8_t *actual = g_malloc(size);

	if (!afs_cache_read_range(cache, key, offset, actual, size))
		return false;
	assert_int_equal(memcmp(actual, expected, size), 0);
	return true;
}

void put_records(struct afs_cache *cache, int first, int count)
{
	g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
	g_autofree struct afs_cache_record *records = g_new(struct afs_cache_record, count);

	for (int i = 0; i < count; i++) {
		char *name = name_of(first + i);
		uint8_t *value = content(first + i, 0, RECORD);

		g_ptr_array_add(owned, name);
		g_ptr_array_add(owned, value);
		records[i] = (struct afs_cache_record){ name, afs_bytes_at(value, RECORD) };
	}
	afs_cache_put_records(cache, records, (size_t)count);
}

bool hit_record(struct afs_cache *cache, int number)
{
	g_autofree char *name = name_of(number);
	g_autofree uint8_t *expected = content(number, 0, RECORD);
	g_autoptr(GBytes) value = afs_cache_get_record(cache, name);

	if (!value)
		return false;
	assert_int_equal(afs_bytes_compare(afs_bytes_of(value), afs_bytes_at(expected, RECORD)), 0);
	return true;
}

void assert_works(struct afs_cache *cache)
{
	static int number = 1000000;

	number++;
	put_block(cache, number, 0, BLOCK);
	put_records(cache, number, 1);
	assert_true(hit_block(cache, number, 0, BLOCK));
	assert_true(hit_record(cache, number));
}

void assert_accounts_for_everything(struct afs_cache *cache)
{
	const int first = 2000000, count = LIMIT / BLOCK + 1;
	g_autoptr(GDir) listing = NULL;
	struct afs_cache_id id;
	int files = 0, hits = 0;

	for (int i = 0; i < count; i++)
		put_block(cache, first + i, 0, BLOCK);
	for (int i = 0; i < count; i++)
		hits += hit_block(cache, first + i, 0, BLOCK);
	listing = g_dir_open(FOLDER, 0, NULL);
	for (const char *name; (name = g_dir_read_name(listing));)
		files += afs_cache_id_parse(name, &id);
	assert_int_equal(files, hits);
	assert_in_range(disk_usage(), LIMIT * 3 / 4, LIMIT);
}
