/* The pruning of locks, on a local store, where their age can be set. */
#include <utime.h>

#include "base/system.h"
#include "shared/locks.h"
#include "store_support.h"

#define OLD_LOCKS 20
#define PATIENCE_MS 20000

static char *dir;
static struct afs_store *store;
static struct afs_call call = { .may_wait = true };

static struct afs_locks *open_locks(void)
{
	struct afs_locks *locks = NULL;

	expect_rc(afs_locks_open(&(struct afs_locks_config){ .store = store, .bucket = store }, &locks,
				 &call.err),
		  0, &call.err);
	return locks;
}

static int try_lock(struct afs_locks *locks, const char *path)
{
	struct afs_lock *lock = NULL;
	int rc = afs_lock_take(locks, path, AFS_LOCK_TRY, &call, &lock);

	afs_lock_release_and_wait(lock);
	return rc;
}

static unsigned count_records(bool make_old)
{
	g_autofree char *folder = g_build_filename(dir, "_agentfs/locks", NULL);
	g_autoptr(GDir) records = g_dir_open(folder, 0, NULL);
	time_t long_ago = time(NULL) - 2 * AFS_LOCK_LEASE_MAX_MS / 1000;
	unsigned count = 0;

	for (const char *name; (name = g_dir_read_name(records)); count++) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (make_old)
			assert_int_equal(utime(path, &(struct utimbuf){ long_ago, long_ago }), 0);
	}
	return count;
}

static void test_only_old_locks_are_pruned(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_locks) *first = open_locks();
	AFS_AUTO(afs_locks) *second = open_locks();
	AFS_AUTO(afs_lock) *held = NULL;

	for (int i = 0; i < OLD_LOCKS; i++) {
		g_autofree char *path = g_strdup_printf("old %d", i);

		assert_int_equal(try_lock(first, path), 0);
	}
	assert_int_equal(count_records(true), OLD_LOCKS);
	assert_int_equal(afs_lock_take(first, "held", AFS_LOCK_TRY, &call, &held), 0);

	assert_int_equal(try_lock(second, "recent"), 0);
	for (int waited_ms = 0; count_records(false) > 2 && waited_ms < PATIENCE_MS; waited_ms += 10)
		afs_system.sleep_ms(10);
	assert_int_equal(count_records(false), 2);
	assert_int_equal(try_lock(second, "held"), -EBUSY);
	/* It remembers a record that has gone. */
	assert_int_equal(try_lock(first, "old 0"), 0);
}

static int setup(G_GNUC_UNUSED void **state)
{
	dir = g_dir_make_tmp(NULL, NULL);
	return afs_store_open(&(struct afs_store_config){ .url = dir }, &store, &call.err);
}

static int teardown(G_GNUC_UNUSED void **state)
{
	afs_store_free(store);
	return remove_tree(dir);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_only_old_locks_are_pruned, setup, teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
