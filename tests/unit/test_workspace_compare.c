/* afs_compare() against a comparison of every record, for all pairs of a random session's commits. */
#include "model.h"

#include "workspace/checkpoint.h"
#include "workspace/commit.h"
#include "workspace/commits.h"
#include "workspace/compare.h"
#include "workspace/cursor.h"

#define COMMITS 24

static const struct shape {
	const char *name;
	size_t leaf_bytes, delta_bytes;
	int steps_max;
} shapes[] = {
	{ "every commit is a checkpoint", 100, 0, 40 },
	{ "small commits", 100, 0, 6 },
	{ "deltas and checkpoints", 200, 2500, 40 },
	{ "only deltas", 32 * AFS_KIB, AFS_MIB, 30 },
};

static GHashTable *records_of(struct afs_workspace *ws)
{
	GHashTable *records = g_hash_table_new_full(
		g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, (GDestroyNotify)g_bytes_unref);
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW view = afs_workspace_view(ws, &call);
	AFS_AUTO_CURSOR cursor;
	struct afs_key key;
	int rc;

	afs_cursor_init(&cursor, &view, afs_key(&key, 0, 0), 0);
	while ((rc = afs_cursor_next(&cursor)) > 0)
		g_hash_table_insert(records, g_bytes_new(cursor.record.key.data, cursor.record.key.size),
				    g_bytes_new(cursor.record.value.data, cursor.record.value.size));
	assert_int_equal(rc, 0);
	return records;
}

static bool holds(GBytes *stored, const struct afs_bytes *value)
{
	return stored && value ? afs_bytes_compare(afs_bytes_of(stored), *value) == 0 : !stored && !value;
}

/* Applying each difference to the first commit's records must change them, and end in the second's. */
static int apply(void *records, struct afs_bytes key, const struct afs_bytes *before,
		 const struct afs_bytes *after)
{
	g_autoptr(GBytes) name = g_bytes_new(key.data, key.size);

	assert_true(holds(g_hash_table_lookup(records, name), before));
	assert_false(holds(g_hash_table_lookup(records, name), after));
	if (after)
		g_hash_table_insert(records, g_bytes_ref(name), g_bytes_new(after->data, after->size));
	else
		g_hash_table_remove(records, name);
	return 0;
}

static void assert_in(void *key, void *value, void *records)
{
	struct afs_bytes bytes = afs_bytes_of(value);

	assert_true(holds(g_hash_table_lookup(records, key), &bytes));
}

static void check_pair(struct afs_workspace *before, struct afs_workspace *after)
{
	struct afs_call call = { .may_wait = true };
	AFS_AUTO_VIEW old = afs_workspace_view(before, &call);
	AFS_AUTO_VIEW new = afs_workspace_view(after, &call);
	g_autoptr(GHashTable) records = records_of(before), expected = records_of(after);

	assert_int_equal(afs_compare(&old, &new, apply, records), 0);
	assert_int_equal(g_hash_table_size(records), g_hash_table_size(expected));
	g_hash_table_foreach(expected, assert_in, records);
}

static void test_matches_brute_force(void **state)
{
	struct rig *rig = *state;
	const struct shape *shape = rig->row;
	guint32 seed = (guint32)g_ascii_strtoull(g_getenv("AGENTFS_SEED") ?: "1", NULL, 10);
	g_autoptr(GRand) random = g_rand_new_with_seed(seed * G_N_ELEMENTS(shapes) + (shape - shapes));
	g_autoptr(GPtrArray) commits = g_ptr_array_new_with_free_func((GDestroyNotify)afs_workspace_free);

	print_message("AGENTFS_SEED=%u\n", seed);
	afs_leaf_bytes = shape->leaf_bytes;
	afs_delta_bytes = shape->delta_bytes;
	rig_open(rig);

	AFS_AUTO(model) *model = model_new(rig->ws);

	while (commits->len < COMMITS) {
		uint64_t number = 0;
		g_autofree char *name = g_strdup_printf("kept-%u", commits->len);

		assert_int_equal(
			afs_workspace_snapshot(rig->ws, CALL, name, NULL, AFS_SNAPSHOT_CREATE, &number), 0);
		g_ptr_array_add(commits, afs_workspace_committed(rig->ws));
		for (int steps = g_rand_int_range(random, 0, shape->steps_max); steps > 0; steps--)
			model_step(model, rig->ws, random);
	}
	for (guint i = 0; i < COMMITS * COMMITS; i++)
		check_pair(commits->pdata[i / COMMITS], commits->pdata[i % COMMITS]);
}

int main(void)
{
	struct CMUnitTest tests[G_N_ELEMENTS(shapes)];

	for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
		tests[i] = RIG_ROW(shapes[i].name, test_matches_brute_force, &shapes[i]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
