#include "lifecycle/fsck.h"
#include "lifecycle/retire.h"
#include "workspace/commits.h"
#include "workspace/fork.h"
#include "workspace/inventory.h"
#include "workspace_support.h"

#define FILES 40
#define FILE_BYTES (32 * AFS_KIB)

typedef int retire_action(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err);

static struct afs_retire due(const struct rig *rig, const char *session)
{
	return (struct afs_retire){ .store = rig->store,
				    .state_dir = rig->state_dir,
				    .session = session,
				    .idle_since_ms = INT64_MAX };
}

static struct afs_retired act(retire_action *action, struct afs_retire retire,
			      enum afs_retire_outcome outcome)
{
	struct afs_retired result;
	struct afs_error err;

	if (action(&retire, &result, &err) < 0)
		fail_msg("%s", err.msg);
	assert_int_equal(result.outcome, outcome);
	return result;
}

static void open_session(struct rig *rig, const char *session)
{
	rig->config.session = session;
	rig_open(rig);
}

static void close_session(struct rig *rig)
{
	struct afs_error err;

	assert_int_equal(afs_workspace_close(rig->ws, &err), 0);
	g_clear_pointer(&rig->ws, afs_workspace_free);
}

/* Writes the files from `first` on, with bytes that do not compress. */
static void write_tree(struct rig *rig, unsigned first, guint32 seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	guint32 data[FILE_BYTES / sizeof(guint32)];
	struct stat st;

	for (unsigned i = first; i < FILES; i++) {
		g_autofree char *name = g_strdup_printf("file-%u", i);
		struct afs_new_inode file = { .mode = S_IFREG | 0644,
					      .data = afs_bytes_at(data, sizeof(data)),
					      .replace = true };

		for (size_t word = 0; word < G_N_ELEMENTS(data); word++)
			data[word] = g_rand_int(random);
		assert_int_equal(afs_create(rig->ws, CALL, AFS_ROOT_INO, name, &file, &st), 0);
	}
	assert_int_equal(afs_workspace_sync_labelled(rig->ws, CALL, "sync"), 0);
}

/* Less openings and tombstones. A pin counts as a byte. */
static uint64_t stored_bytes(const struct rig *rig, const char *session)
{
	AFS_AUTO(afs_inventory) *inventory = NULL;
	struct afs_error err;
	uint64_t bytes = 0;

	assert_int_equal(afs_inventory_take(rig->store, session, &inventory, &err), 0);
	for (guint i = 0; i < inventory->items->len; i++) {
		const struct afs_item *item = &g_array_index(inventory->items, struct afs_item, i);

		bytes += afs_item_is_fence(item) ? 0 : item->size;
	}
	return bytes + inventory->pins->len;
}

static void assert_whole(const struct rig *rig, const char *session)
{
	struct afs_fsck_config config = { rig->store, NULL, (const char *[]){ session, NULL }, true };
	g_autoptr(GPtrArray) sessions = NULL;
	struct afs_error err;

	assert_int_equal(afs_fsck(&config, &sessions, &err), 0);

	const struct afs_fsck_session *checked = sessions->pdata[0];

	assert_int_equal(checked->problems->len, 0);
	assert_int_equal(checked->bytes, FILES * FILE_BYTES);
}

/* With a stride, each round leaves that many more files alone, so that every old pack is partly in use. */
static void test_dropping_history_frees_its_space(void **state)
{
	struct rig *rig = *state;
	struct afs_retire trim = due(rig, SESSION);
	unsigned stride = *(const unsigned *)rig->row;

	open_session(rig, SESSION);
	for (unsigned round = 0; round <= 20; round++)
		write_tree(rig, round * stride, round);
	close_session(rig);
	open_session(rig, "fresh");
	write_tree(rig, 0, 0);
	close_session(rig);

	uint64_t fresh = stored_bytes(rig, "fresh"), before = stored_bytes(rig, SESSION);

	assert_true(before > 10 * fresh);
	trim.drop_history = trim.dry_run = true;
	assert_true(act(afs_retire_tidy, trim, AFS_RETIRE_TIDIED).deleted.objects > 0);
	assert_int_equal(stored_bytes(rig, SESSION), before);
	trim.dry_run = false;

	uint64_t left = act(afs_retire_tidy, trim, AFS_RETIRE_TIDIED).left.bytes;

	assert_int_equal(stored_bytes(rig, SESSION), left);
	assert_in_range(left, FILES * FILE_BYTES, fresh * 3 / 2);
	assert_whole(rig, SESSION);
}

static void fork_and_change(struct rig *rig, const char *parent, const char *child, unsigned first)
{
	struct afs_fork_request request = { .writer.store = rig->store, .children = &child, .count = 1 };
	struct afs_error outcome, err;
	uint64_t commit;

	assert_int_equal(afs_ref_name_parse(parent, &request.parent, &err), 0);
	assert_int_equal(afs_fork_many(&request, &commit, &outcome, &err), 0);
	assert_int_equal(outcome.code, 0);
	open_session(rig, child);
	write_tree(rig, first, first);
	close_session(rig);
}

static void test_a_chain_is_freed_with_its_last_fork(void **state)
{
	struct rig *rig = *state;

	open_session(rig, SESSION);
	write_tree(rig, 0, 0);
	close_session(rig);
	fork_and_change(rig, SESSION, "b", 10);
	fork_and_change(rig, "b", "c", 20);

	assert_int_equal(act(afs_retire_expire, due(rig, SESSION), AFS_RETIRE_DELETED).pins, 1);
	assert_int_equal(act(afs_retire_expire, due(rig, "b"), AFS_RETIRE_DELETED).pins, 1);
	assert_int_equal(act(afs_retire_finish, due(rig, SESSION), AFS_RETIRE_CLEARED).pins, 1);
	act(afs_retire_finish, due(rig, "c"), AFS_RETIRE_ACCESSED);
	assert_whole(rig, "c");

	act(afs_retire_expire, due(rig, "c"), AFS_RETIRE_DELETED);
	act(afs_retire_finish, due(rig, "b"), AFS_RETIRE_CLEARED);
	act(afs_retire_finish, due(rig, SESSION), AFS_RETIRE_CLEARED);
	assert_int_equal(stored_bytes(rig, SESSION) + stored_bytes(rig, "b") + stored_bytes(rig, "c"), 0);
}

static void test_what_expiry_leaves_alone(void **state)
{
	struct rig *rig = *state;
	struct afs_retire recent = due(rig, SESSION), dry = due(rig, SESSION);
	struct afs_object_info live;
	struct afs_error err;

	open_session(rig, SESSION);
	write_tree(rig, 0, 0);
	act(afs_retire_expire, due(rig, SESSION), AFS_RETIRE_IN_USE);
	act(afs_retire_tidy, due(rig, SESSION), AFS_RETIRE_IN_USE);
	close_session(rig);
	dry.dry_run = true;
	assert_int_equal(act(afs_retire_expire, dry, AFS_RETIRE_DELETED).deleted.bytes,
			 stored_bytes(rig, SESSION));

	/* A reader comes after the session was found to be due. */
	assert_int_equal(afs_store_head(rig->store, AFS_LIVE_PREFIX SESSION, &live, &err), 0);
	recent.idle_since_ms = live.modified_ms;
	g_usleep(20 * G_TIME_SPAN_MILLISECOND);
	afs_lease_touch(rig->store, SESSION);
	act(afs_retire_expire, recent, AFS_RETIRE_ACCESSED);

	open_session(rig, SESSION);
	assert_int_equal(afs_workspace_keep(rig->ws, CALL, true), 0);
	close_session(rig);
	act(afs_retire_expire, due(rig, SESSION), AFS_RETIRE_KEPT);
	assert_whole(rig, SESSION);
}

static struct rig *racing;
static const struct afs_store_ops *real_ops;

/* fsck lists the pins after it has read the head, and before it reads the commits. */
static int trim_then_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	if (g_str_has_suffix(list->prefix, "/pins/")) {
		struct afs_retire trim = due(racing, SESSION);

		store->ops = real_ops;
		trim.drop_history = true;
		assert_true(act(afs_retire_tidy, trim, AFS_RETIRE_TIDIED).deleted.objects > 0);
	}
	return real_ops->list(store, list, err);
}

static void test_fsck_does_not_take_a_collection_for_damage(void **state)
{
	struct rig *rig = racing = *state;
	struct afs_store_ops ops = *(real_ops = rig->store->ops);

	open_session(rig, SESSION);
	for (unsigned round = 0; round < 3; round++)
		write_tree(rig, 0, round);
	close_session(rig);
	ops.list = trim_then_list;
	rig->store->ops = &ops;
	assert_whole(rig, SESSION);
	assert_ptr_equal(rig->store->ops, real_ops);
}

int main(void)
{
	static const unsigned strides[] = { 0, 1 };
	const struct CMUnitTest tests[] = {
		RIG_ROW("whole rewrites", test_dropping_history_frees_its_space, &strides[0]),
		RIG_ROW("partial rewrites", test_dropping_history_frees_its_space, &strides[1]),
		RIG_TEST(test_a_chain_is_freed_with_its_last_fork),
		RIG_TEST(test_what_expiry_leaves_alone),
		RIG_TEST(test_fsck_does_not_take_a_collection_for_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
