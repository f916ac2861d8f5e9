/* Random operations, syncs, collections, reopenings and crashes. AGENTFS_SEED picks other runs. */
#include "model.h"

#include "base/system.h"
#include "workspace/checkpoint.h"
#include "workspace/commit.h"
#include "workspace/tidy.h"

#define STEPS 1500

static const struct shape {
	const char *name;
	size_t leaf_bytes, delta_bytes;
	int steps_per_event;
	bool threaded; /* commits then overlap operations, and a run does not repeat exactly */
} shapes[] = {
	{ "every commit is a checkpoint", 100, 0, 25, false },
	{ "deltas and checkpoints", 200, 2500, 8, false },
	{ "large commits", 400, 8000, 80, false },
	{ "only deltas", 32 * AFS_KIB, AFS_MIB, 15, false },
	{ "saving in the background", 200, 2500, 40, true },
};

static uint64_t collected_objects;

/* Orphans whose pages were not at hand are freed by the next commit to begin; one may be under way. */
static void check_totals(struct rig *rig, const struct model *model)
{
	struct stat st = { 0 };

	for (int i = 0; i < 2; i++) {
		assert_int_equal(afs_setattr(rig->ws, CALL, AFS_ROOT_INO, 0, &st, &st), 0);
		assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
	}
	model_check_usage(model, rig->ws);
}

static void interrupt(struct rig *rig, struct model *model, int event)
{
	if (event == 3) {
		struct afs_collected collected;
		struct afs_error err;

		if (afs_workspace_collect(rig->ws, &collected, &err) < 0)
			fail_msg("%s", err.msg);
		collected_objects += collected.objects;
		return;
	}
	if (event > 2) {
		assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
		return;
	}
	if (event == 2) {
		model_check(model, rig->ws);
		check_totals(rig, model);
		return;
	}
	(event ? rig_crash : rig_reopen)(rig);
	model_drop_holds(model);
}

static void test_matches_model(void **state)
{
	struct rig *rig = *state;
	const struct shape *shape = rig->row;
	const char *chosen = g_getenv("AGENTFS_SEED");
	guint32 seed = chosen ? (guint32)g_ascii_strtoull(chosen, NULL, 10) : 1;
	g_autoptr(GRand) random = g_rand_new_with_seed(seed * G_N_ELEMENTS(shapes) + (shape - shapes));

	print_message("AGENTFS_SEED=%u\n", seed);
	afs_leaf_bytes = shape->leaf_bytes;
	afs_delta_bytes = shape->delta_bytes;
	afs_system.threaded = shape->threaded;
	rig->config.staging_bytes = shape->threaded ? 16 * AFS_KIB : 0;
	rig_open(rig);

	AFS_AUTO(model) *model = model_new(rig->ws);

	for (int i = 0; i < STEPS; i++) {
		model_step(model, rig->ws, random);
		if (g_rand_int_range(random, 0, shape->steps_per_event) == 0)
			interrupt(rig, model, g_rand_int_range(random, 0, 8));
	}
	model_check(model, rig->ws);
	rig_crash(rig);
	model_drop_holds(model);

	AFS_AUTO(model) *copy = model_copy(model);

	model_check(copy, rig->ws);
	check_totals(rig, copy);
	assert_true(collected_objects > 0);
}

int main(void)
{
	struct CMUnitTest tests[G_N_ELEMENTS(shapes)];

	for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
		tests[i] = RIG_ROW(shapes[i].name, test_matches_model, &shapes[i]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
