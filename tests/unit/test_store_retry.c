/* The retrying store, over a scripted one and a fake clock. */
#include "store_support.h"

#include "base/system.h"
#include "store/backend.h"
#include "store/retry.h"

static int64_t clock_ms;

struct scripted {
	struct afs_attempt_store attempts;
	const char
		*script; /* an attempt a letter, the last for ever: success, 'a'gain, 'd'enied, 's'topped */
	int64_t attempt_ms;
	int calls;
	size_t removed;
};

static int64_t fake_now(void)
{
	return clock_ms;
}

static void fake_sleep(int64_t ms)
{
	clock_ms += ms;
}

static int attempt(struct afs_store *store, struct afs_error *err)
{
	struct scripted *scripted = (struct scripted *)store;
	char step = *scripted->script;

	scripted->script += scripted->script[1] != '\0';
	scripted->calls++;
	clock_ms += scripted->attempt_ms;
	if (step == 's')
		afs_store_abort(scripted->attempts.front);
	return step == '.' ? 0 : afs_fail(err, step == 'd' ? EACCES : EAGAIN, "scripted");
}

static int scripted_head(struct afs_store *store, G_GNUC_UNUSED const char *key,
			 G_GNUC_UNUSED struct afs_object_info *ret, struct afs_error *err)
{
	return attempt(store, err);
}

static int scripted_remove(struct afs_store *store, G_GNUC_UNUSED const char *const *keys, size_t count,
			   struct afs_error *err)
{
	int rc = attempt(store, err);

	((struct scripted *)store)->removed += rc == 0 ? count : 0;
	return rc;
}

/* Lists the keys a to e, each on a page of its own. */
static int scripted_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	uint64_t left = list->limit ?: UINT64_MAX;

	for (char key[] = "a"; *key <= 'e' && left; (*key)++) {
		if (strcmp(key, list->start_after) <= 0)
			continue;
		if (attempt(store, err) < 0 ||
		    list->visit(list->arg, key, &(struct afs_object_info){ 0 }, err) < 0)
			return afs_error_result(err);
		left--;
	}
	return 0;
}

static void scripted_free(G_GNUC_UNUSED struct afs_store *store)
{
}

static struct afs_store *wrap(struct scripted *scripted, int64_t patience_ms)
{
	static const struct afs_store_ops ops = {
		.head = scripted_head, .remove = scripted_remove, .list = scripted_list, .free = scripted_free
	};

	afs_store_init(&scripted->attempts.store, &ops, g_strdup("scripted"), g_strdup("scripted"));
	scripted->attempts.remove_batch = 2;
	clock_ms = 0;

	struct afs_store *store = afs_retry_store_wrap(&scripted->attempts);
	store->patience_ms = patience_ms;
	return store;
}

static const struct row {
	const char *name, *script;
	int64_t attempt_ms, patience_ms;
	int rc, least_calls, most_calls;
} rows[] = {
	{ "success is not repeated", ".", 0, 3000, 0, 1, 1 },
	{ "passing faults are hidden", "aaa.", 0, 3000, 0, 4, 4 },
	{ "a refusal is final", "ad.", 0, 3000, -EACCES, 2, 2 },
	{ "no patience is one attempt", "a.", 0, 0, -EAGAIN, 1, 1 },
	{ "a long attempt gets a second", "a", 9000, 3000, -EAGAIN, 2, 2 },
	{ "an outage is probed every second or two", "a", 0, 300000, -EAGAIN, 150, 310 },
	{ "abort ends the wait", "aas", 0, 300000, -ECANCELED, 3, 3 },
};

static void test_attempts(void **state)
{
	const struct row *row = *state;
	struct scripted scripted = { .script = row->script, .attempt_ms = row->attempt_ms };
	AFS_AUTO(afs_store) *store = wrap(&scripted, row->patience_ms);
	struct afs_error err;

	expect_rc(afs_store_head(store, "key", NULL, &err), row->rc, &err);
	assert_in_range(scripted.calls, row->least_calls, row->most_calls);
	assert_int_equal(afs_store_read_stats(store).retries, scripted.calls - 1);
	if (row->rc == -EAGAIN && !row->attempt_ms)
		assert_int_equal(clock_ms, row->patience_ms);
}

static void test_a_listing_resumes_and_progress_renews_patience(G_GNUC_UNUSED void **state)
{
	struct scripted scripted = { .script = ".aa.aa.aa.", .attempt_ms = 1000 };
	AFS_AUTO(afs_store) *store = wrap(&scripted, 3000);

	expect_listing(store, (struct afs_list){ .limit = 4 }, "a b c d");
}

static void test_a_removal_resumes_and_progress_renews_patience(G_GNUC_UNUSED void **state)
{
	struct scripted scripted = { .script = ".aa.aa.", .attempt_ms = 1000 };
	AFS_AUTO(afs_store) *store = wrap(&scripted, 3000);
	struct afs_error err;

	expect_rc(afs_store_remove(store, (const char *[]){ "a", "b", "c", "d", "e" }, 5, &err), 0, &err);
	assert_int_equal(scripted.removed, 5);
	assert_int_equal(scripted.calls, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_listing_resumes_and_progress_renews_patience),
		cmocka_unit_test(test_a_removal_resumes_and_progress_renews_patience),
	};

	afs_system.monotonic_ms = fake_now;
	afs_system.sleep_ms = fake_sleep;
	return RUN_ROWS(rows, test_attempts) + cmocka_run_group_tests(tests, NULL, NULL);
}
