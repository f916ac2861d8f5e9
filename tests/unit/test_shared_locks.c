/* Locks and removals on a local store, where ages and delays can be set. */
#include <utime.h>

#include "base/system.h"
#include "shared/drafts.h"
#include "shared/lock_record.h"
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

static const struct afs_store_ops *real_ops;
static struct afs_store_ops slow_ops;
static _Atomic bool is_removing, has_removed;

/* A DELETE that is a while on its way to a server that ignores its condition. */
static int remove_late(struct afs_store *from, const char *key, G_GNUC_UNUSED const char *etag,
		       struct afs_error *err)
{
	is_removing = true;
	afs_system.sleep_ms(200);

	int rc = afs_store_remove_key(from, key, err);

	has_removed = true;
	return rc;
}

static int answer_put_late(struct afs_store *to, const char *key, struct afs_bytes body,
			   const struct afs_put *put, struct afs_object_info *ret, struct afs_error *err)
{
	int rc = real_ops->put(to, key, body, put, ret, err);

	afs_system.sleep_ms(100);
	return rc;
}

static void use_slow_ops(void)
{
	real_ops = store->ops;
	slow_ops = *real_ops;
	store->ops = &slow_ops;
}

static void leave_old_lock(const char *path)
{
	struct afs_lock_record record = { 0 };

	g_strlcpy(record.object, path, sizeof(record.object));
	expect_rc(afs_lock_record_write(store, &record, &call.err), 0, &call.err);
	assert_int_equal(count_records(true), 1);
	use_slow_ops();
}

static void await(const _Atomic bool *flag)
{
	for (int waited_ms = 0; !*flag && waited_ms < PATIENCE_MS; waited_ms++)
		afs_system.sleep_ms(1);
	assert_true(*flag);
}

static void test_a_mount_does_not_prune_the_lock_that_it_takes(G_GNUC_UNUSED void **state)
{
	leave_old_lock("old");
	slow_ops.remove_if_match = remove_late;

	AFS_AUTO(afs_locks) *first = open_locks();
	AFS_AUTO(afs_locks) *second = open_locks();
	AFS_AUTO(afs_lock) *held = NULL;

	assert_int_equal(try_lock(first, "starts the pruning"), 0);
	await(&is_removing);
	assert_int_equal(afs_lock_take(first, "old", AFS_LOCK_TRY, &call, &held), 0);
	await(&has_removed);
	assert_int_equal(try_lock(second, "old"), -EBUSY);
}

static void test_a_claim_that_may_have_lapsed_removes_nothing(G_GNUC_UNUSED void **state)
{
	const struct afs_lock_record claim = { .held = true, .lease_ms = 100 };
	_Atomic bool stop = false;

	leave_old_lock("old");
	slow_ops.put = answer_put_late;
	expect_rc(afs_lock_records_prune(store, &claim, &stop, &call.err), 0, &call.err);
	assert_int_equal(count_records(false), 1);
}

/* While the HEAD is held up, another mount gets the lock and writes the object. */
static int head_after_takeover(struct afs_store *of, const char *key, struct afs_object_info *ret,
			       struct afs_error *err)
{
	struct afs_lock_record record;

	slow_ops.head = real_ops->head;
	do {
		expect_rc(afs_lock_record_read(of, key, &record, err), 0, err);
		g_strlcpy(record.owner, "another", sizeof(record.owner));
	} while (afs_lock_record_write(of, &record, err) == -ESTALE);
	expect_rc(afs_store_put(of, key, afs_bytes_of_text("theirs"), &(struct afs_put){ 0 }, NULL, err), 0,
		  err);
	afs_system.sleep_ms(AFS_LOCK_LEASE_MIN_MS * 2 / 3);
	return afs_store_head(of, key, ret, err);
}

static void test_a_deletion_spares_what_the_next_holder_wrote(G_GNUC_UNUSED void **state)
{
	g_autofree char *state_dir = g_build_filename(dir, "state", NULL);
	const struct afs_drafts_config config = {
		.locks = { .store = store, .bucket = store, .lease_ms = AFS_LOCK_LEASE_MIN_MS },
		.state_dir = state_dir
	};
	struct afs_drafts *drafts = NULL;
	struct afs_object_info info;

	use_slow_ops();
	expect_rc(afs_drafts_open(&config, &drafts, &call.err), 0, &call.err);
	slow_ops.head = head_after_takeover;

	int rc = afs_drafts_unlink(drafts, "file", &call);

	afs_drafts_free(drafts);
	assert_int_equal(rc, -ENOLCK);
	expect_rc(afs_store_head(store, "file", &info, &call.err), 0, &call.err);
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
		cmocka_unit_test_setup_teardown(test_a_claim_that_may_have_lapsed_removes_nothing, setup,
						teardown),
		cmocka_unit_test_setup_teardown(test_a_mount_does_not_prune_the_lock_that_it_takes, setup,
						teardown),
		cmocka_unit_test_setup_teardown(test_a_deletion_spares_what_the_next_holder_wrote, setup,
						teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
