/* What the store's tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "store/store.h"

/* Runs test once for each element of rows, whose name member names the case. Yields the number that failed.
 */
#define RUN_ROWS(rows, test)                                                                                 \
	({                                                                                                   \
		struct CMUnitTest test##_rows[G_N_ELEMENTS(rows)];                                           \
		for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)                                              \
			test##_rows[i] = (struct CMUnitTest){ .name = (rows)[i].name,                        \
							      .test_func = (test),                           \
							      .initial_state = (void *)&(rows)[i] };         \
		cmocka_run_group_tests(test##_rows, NULL, NULL);                                             \
	})

static inline void expect_rc(int rc, int expected, const struct afs_error *err)
{
	if (rc != expected)
		fail_msg("got %d, not %d: %s", rc, expected, rc < 0 ? err->msg : "");
}

static inline void expect_text(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

/* Takes path. */
static inline int remove_tree(char *path)
{
	int rc = afs_remove_tree(path);

	g_free(path);
	return rc;
}

static inline void write_file(const char *directory, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autofree char *parent = g_path_get_dirname(path);

	assert_int_equal(g_mkdir_with_parents(parent, 0700), 0);

	FILE *file = fopen(path, "we");
	g_assert(file);
	assert_true(fputs(text, file) >= 0);
	assert_int_equal(fclose(file), 0);
}

static inline int append_key(void *text, const char *key, const struct afs_object_info *info,
			     G_GNUC_UNUSED struct afs_error *err)
{
	assert_int_equal(info == NULL, g_str_has_suffix(key, "/"));
	g_string_append_printf(text, "%s%s", ((GString *)text)->len ? " " : "", key);
	return 0;
}

/* expected is the keys with a space between them. */
static inline void expect_listing(struct afs_store *store, struct afs_list list, const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct afs_error err;

	list.visit = append_key;
	list.arg = text;
	expect_rc(afs_store_list(store, &list, &err), 0, &err);
	assert_string_equal(text->str, expected);
}

static inline struct afs_store *open_store(const char *url)
{
	struct afs_store *store = NULL;
	struct afs_error err;

	expect_rc(afs_store_open(&(struct afs_store_config){ .url = url }, &store, &err), 0, &err);
	g_assert(store);
	return store;
}

static inline void expect_put(struct afs_store *store, const char *key, const char *text, struct afs_put put,
			      int expected)
{
	struct afs_error err;

	expect_rc(afs_store_put(store, key, afs_bytes_of_text(text), &put, NULL, &err), expected, &err);
}

static inline void put_text(struct afs_store *store, const char *key, const char *text)
{
	expect_put(store, key, text, (struct afs_put){ 0 }, 0);
}

static inline void expect_get(struct afs_store *store, const char *key, struct afs_get get, int expected,
			      const char *text)
{
	g_autoptr(GBytes) bytes = NULL;
	struct afs_error err;

	expect_rc(afs_store_get(store, key, &get, &bytes, NULL, &err), expected, &err);
	if (expected < 0)
		assert_null(bytes);
	else
		assert_int_equal(afs_bytes_compare(afs_bytes_of(bytes), afs_bytes_of_text(text)), 0);
}

static inline void expect_content(struct afs_store *store, const char *key, const char *text)
{
	expect_get(store, key, (struct afs_get){ 0 }, text ? 0 : -ENOENT, text);
}

static inline struct afs_object_info head_of(struct afs_store *store, const char *key)
{
	struct afs_object_info info;
	struct afs_error err;

	expect_rc(afs_store_head(store, key, &info, &err), 0, &err);
	return info;
}

/* A copy of seed with a few bytes changed, dropped or repeated. */
static inline GString *mutated(GRand *rand, const char *seed)
{
	GString *text = g_string_new(seed);

	for (int edits = g_rand_int_range(rand, 1, 4); edits > 0 && text->len > 1; edits--) {
		int at = g_rand_int_range(rand, 0, (int)text->len);
		int length = g_rand_int_range(rand, 1, MIN((int)text->len - at, 80) + 1);
		g_autofree char *piece = g_memdup2(text->str + at, length);

		if (g_rand_boolean(rand))
			text->str[at] = (char)g_rand_int(rand);
		else if (g_rand_boolean(rand))
			g_string_erase(text, at, length);
		else
			g_string_insert_len(text, at, piece, length);
	}
	return text;
}
