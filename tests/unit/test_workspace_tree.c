/* The structures under a workspace, each against a plain array. */
#include "workspace_support.h"

#include <errno.h>

#include "workspace/checkpoint.h"
#include "workspace/cursor.h"
#include "workspace/history.h"
#include "workspace/ranges.h"

#define KEYS 1500
#define KEYS_PER_INODE 25

static struct afs_bytes key_of(struct afs_key *key, unsigned index)
{
	return afs_key_numbered(key, index / KEYS_PER_INODE, AFS_KEY_EXTENT, index);
}

/* values holds 0 for a key that is absent. A prefix of 0 bytes walks to the end. */
static void check_walk(struct afs_view *view, const uint32_t *values, unsigned from, size_t prefix_size)
{
	unsigned end = prefix_size ? (from / KEYS_PER_INODE + 1) * KEYS_PER_INODE : KEYS;
	AFS_AUTO_CURSOR cursor;
	struct afs_bytes value;
	struct afs_key key;

	afs_cursor_init(&cursor, view, key_of(&key, from), prefix_size);
	for (unsigned i = from; i < end; i++) {
		if (prefix_size)
			assert_int_equal(afs_view_get(view, key_of(&key, i), &value), values[i] != 0);
		if (!values[i])
			continue;
		assert_int_equal(afs_cursor_next(&cursor), 1);
		assert_int_equal(afs_bytes_compare(cursor.record.key, key_of(&key, i)), 0);
		assert_memory_equal(cursor.record.value.data, &values[i], sizeof(values[i]));
	}
	assert_int_equal(afs_cursor_next(&cursor), 0);
}

static void set_run(struct afs_table *table, uint32_t *values, unsigned start, unsigned count, uint32_t value)
{
	struct afs_key key;

	for (unsigned i = start; i < MIN(start + count, KEYS); i++) {
		values[i] = value;
		afs_table_set(table, &(struct afs_record){ key_of(&key, i),
							   afs_bytes_at(&value, value ? sizeof(value) : 0),
							   !value });
	}
}

static void test_checkpoints_match_a_sorted_map(void **state)
{
	const int rounds = 40;
	struct rig *rig = *state;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	AFS_AUTO(afs_reader) *reader = afs_reader_new(rig->store, NULL, 0, 0);
	struct afs_uplink uplink = { .reader = reader, .session = SESSION, .epoch = 1 };
	struct afs_state tree = { .usage.next_ino = KEYS };
	uint32_t values[KEYS] = { 0 };
	unsigned deepest = 0;

	for (int round = 0; round <= rounds; round++) {
		AFS_AUTO(afs_table) *older = afs_table_new();
		AFS_AUTO(afs_table) *newer = afs_table_new();
		AFS_AUTO(afs_pack) *pack = afs_pack_new(&uplink);
		AFS_AUTO(afs_page) *root = NULL;
		AFS_AUTO_VIEW view = {
			.reader = reader, .state = &tree, .tables = { newer, older }, .call = CALL
		};

		for (int run = 0; run < 6; run++) {
			unsigned start = g_rand_int_range(random, 0, KEYS);
			unsigned count = g_rand_int_range(random, 1, round % 2 ? 4 : 400);

			set_run(run < 3 ? older : newer, values, start, count,
				g_rand_int_range(random, 0, 3) * (round + 1));
		}
		if (round == rounds)
			set_run(newer, values, 0, KEYS, 0);
		check_walk(&view, values, 0, 0);
		assert_int_equal(afs_checkpoint(&view, pack, &tree), 0);
		assert_int_equal(afs_pack_flush(pack, &view.call->err), 0);
		view.tables[0] = view.tables[1] = NULL;
		check_walk(&view, values, 0, 0);
		for (int i = 0; i < 5; i++)
			check_walk(&view, values, g_rand_int_range(random, 0, KEYS), AFS_KEY_PREFIX_SIZE);
		if (afs_state_has_root(&tree) && afs_view_page(&view, NULL, 0, &root) == 0)
			deepest = MAX(deepest, root->level);
	}
	assert_in_range(deepest, 3, 6);
	assert_false(afs_state_has_root(&tree));
}

/* Stores a page whose keys are first and, unless it is 0, second. children is NULL for a leaf. */
static struct afs_ref forge_page(struct afs_pack *pack, unsigned level, unsigned first, unsigned second,
				 const struct afs_ref *children)
{
	g_autoptr(GByteArray) content = g_byte_array_new();
	struct afs_value value;
	struct afs_error err;
	struct afs_key key;
	struct afs_ref ref;

	afs_put_varint(content, level);
	for (int i = 0; i < (second ? 2 : 1); i++) {
		size_t size = children ? afs_ref_store(value.data, &children[i]) - value.data : 0;

		afs_record_put(content, &(struct afs_record){ .key = key_of(&key, i ? second : first),
							      .value = { value.data, size } });
	}
	assert_int_equal(afs_pack_add_page(pack, afs_bytes_of_array(content), &ref, &err), 0);
	return ref;
}

static void test_leaf_that_overlaps_its_cousin_is_refused(void **state)
{
	struct rig *rig = *state;
	AFS_AUTO(afs_reader) *reader = afs_reader_new(rig->store, NULL, 0, 0);
	struct afs_uplink uplink = { .reader = reader, .session = SESSION, .epoch = 1 };
	AFS_AUTO(afs_pack) *pack = afs_pack_new(&uplink);
	AFS_AUTO(afs_table) *changes = afs_table_new();
	struct afs_ref leaves[] = { forge_page(pack, 0, 1, 9, NULL), forge_page(pack, 0, 5, 0, NULL) };
	struct afs_ref branches[] = { forge_page(pack, 1, 1, 0, &leaves[0]),
				      forge_page(pack, 1, 5, 0, &leaves[1]) };
	struct afs_state tree = { .root = forge_page(pack, 2, 1, 5, branches), .usage.next_ino = KEYS };
	AFS_AUTO_VIEW view = { .reader = reader, .state = &tree, .tables = { changes }, .call = CALL };
	AFS_AUTO_CURSOR cursor;
	uint32_t values[KEYS];

	set_run(changes, values, 2, 1, 1);
	afs_cursor_init_kind(&cursor, &view, 0, AFS_KEY_EXTENT);
	assert_int_equal(afs_pack_flush(pack, &view.call->err), 0);
	assert_int_equal(afs_cursor_next(&cursor), -EIO);
	assert_int_equal(afs_checkpoint(&view, pack, &tree), -EIO);
}

static void test_ranges_match_an_array(G_GNUC_UNUSED void **state)
{
	enum {
		INODES = 3,
		BYTES = 100
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GTree) ranges = afs_ranges_new();
	uint64_t positions[INODES][BYTES] = { 0 }; /* 0: untouched */

	for (uint64_t round = 1; round < 300; round++) {
		struct afs_range range = { .position = round % 4 ? round * BYTES : AFS_HOLE };

		range.ino = g_rand_int_range(random, 0, INODES);
		range.start = g_rand_int_range(random, 0, BYTES - 20);
		range.end = range.start + g_rand_int_range(random, 1, 21);
		afs_ranges_set(ranges, &range);
		for (uint64_t at = range.start; at < range.end; at++)
			positions[range.ino][at] = round % 4 ? range.position + at - range.start : AFS_HOLE;
		for (uint64_t at = 0; at < BYTES; at++) {
			const struct afs_range *found = afs_ranges_find(ranges, range.ino, at);

			assert_int_equal(
				found && found->start <= at ? afs_range_clip(found, at, at + 1).position : 0,
				positions[range.ino][at]);
		}
	}
}

static void append_commits(struct afs_entry *entry, unsigned count, const char *label)
{
	for (unsigned i = 0; i < count; i++) {
		entry->self.number++;
		afs_history_append(entry);
		afs_history_label(entry, label);
	}
}

static void test_history_is_bounded(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_entry) *entry = afs_entry_new(NULL);

	append_commits(entry, 2, "");
	g_array_append_vals(entry->snapshots, &(struct afs_snapshot){ "first", 1 }, 1);
	afs_history_newest(entry)->displaced_ms = entry->time_ms = 1;
	append_commits(entry, 2 * AFS_HISTORY_LABELLED, "sync");
	append_commits(entry, 2 * AFS_HISTORY_RECENT, "");
	assert_int_equal(entry->retained->len, 2 + AFS_HISTORY_LABELLED + AFS_HISTORY_RECENT);
	assert_non_null(afs_history_find(entry, "2"));
	assert_null(afs_history_find_number(entry, 2 + AFS_HISTORY_LABELLED));
	assert_non_null(afs_history_find_number(entry, 3 + AFS_HISTORY_LABELLED));
	assert_null(afs_history_find_number(entry, entry->self.number - AFS_HISTORY_RECENT));
	entry->time_ms += AFS_HISTORY_DISPLACED_MS;
	append_commits(entry, 1, "");
	assert_null(afs_history_find(entry, "2"));
	assert_ptr_equal(afs_history_find(entry, "first"), entry->retained->data);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_checkpoints_match_a_sorted_map),
		RIG_TEST(test_leaf_that_overlaps_its_cousin_is_refused),
		cmocka_unit_test(test_ranges_match_an_array),
		cmocka_unit_test(test_history_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
