/* The walk over what commits reach, and fsck on trees that pass their checksums but make no sense. */
#include "lifecycle/fsck.h"
#include "workspace/history.h"
#include "workspace/reach.h"
#include "workspace/tree.h"
#include "workspace/writer.h"
#include "workspace_support.h"

enum {
	DIR_INO = 2,
	FILE_INO = 3,
};

static void make_files(struct rig *rig, int count)
{
	rig_open(rig);
	rig_create(rig, CALL, AFS_ROOT_INO, "dir", S_IFDIR);
	for (int i = 0; i < count; i++) {
		g_autofree char *name = g_strdup_printf("file%d", i);
		uint64_t ino = rig_create(rig, CALL, DIR_INO, name, S_IFREG);

		assert_int_equal(afs_write(rig->ws, CALL, ino, 0, afs_bytes_of_text(name), 0), 0);
	}
	assert_int_equal(afs_workspace_close(rig->ws, &(struct afs_error){ 0 }), 0);
}

struct visits {
	unsigned pages, frames, faults;
};

static int count_page(void *arg, const struct afs_ref *ref G_GNUC_UNUSED, struct afs_error *err G_GNUC_UNUSED)
{
	((struct visits *)arg)->pages++;
	return 0;
}

static int count_frame(void *arg, const struct afs_ref *ref G_GNUC_UNUSED,
		       struct afs_error *err G_GNUC_UNUSED)
{
	((struct visits *)arg)->frames++;
	return 0;
}

static int count_fault(void *arg, struct afs_error *err G_GNUC_UNUSED)
{
	((struct visits *)arg)->faults++;
	return 0;
}

static void test_a_walk_meets_each_extent_and_shared_pages_once(void **state)
{
	struct rig *rig = *state;
	struct visits visits = { 0 };
	AFS_AUTO(afs_reader) *reader = afs_reader_new(rig->store, NULL, 0, 0);
	AFS_AUTO(afs_reach) *reach =
		afs_reach_new(reader, &(struct afs_reach_visitor){ count_page, count_frame, NULL, &visits });
	AFS_AUTO_HEAD head = { 0 };
	struct afs_error err;

	make_files(rig, 100);
	assert_int_equal(afs_head_read(rig->store, SESSION, &head, &err), 0);
	assert_int_equal(afs_reach_walk(reach, &head.commit->state, &err), 0);
	assert_int_equal(visits.frames, 100);
	assert_true(visits.pages > 10);

	visits.pages = 0;
	assert_int_equal(afs_reach_walk(reach, &head.commit->state, &err), 0);
	assert_int_equal(visits.pages, 0);
}

static void test_a_strict_walk_fails_for_good_at_a_missing_page(void **state)
{
	struct rig *rig = *state;
	struct visits visits = { 0 };
	AFS_AUTO(afs_reader) *reader = afs_reader_new(rig->store, NULL, 0, 0);
	AFS_AUTO(afs_reach) *strict =
		afs_reach_new(reader, &(struct afs_reach_visitor){ count_page, count_frame, NULL, &visits });
	AFS_AUTO(afs_reach) *lenient = afs_reach_new(
		reader, &(struct afs_reach_visitor){ count_page, count_frame, count_fault, &visits });
	AFS_AUTO_HEAD head = { 0 };
	struct afs_error err;

	make_files(rig, 100);
	assert_int_equal(afs_head_read(rig->store, SESSION, &head, &err), 0);

	g_autofree char *key = afs_ref_key(&head.commit->state.root);

	assert_int_equal(afs_store_remove(rig->store, (const char *const *)&key, 1, &err), 0);
	assert_int_equal(afs_reach_walk(strict, &head.commit->state, &err), -ESTALE);
	assert_int_equal(afs_reach_walk(strict, &head.commit->state, &err), -EIO);
	assert_int_equal(afs_reach_walk(lenient, &head.commit->state, &err), 0);
	assert_int_equal(visits.faults, 1);
}

/* A commit that lacks one inode's records of one kind. */
static const struct flaw {
	const char *name;
	uint64_t ino;
	enum afs_key_kind kind;
	const char *path, *message;
} flaws[] = {
	{ "no inode", FILE_INO, AFS_KEY_INODE, "/dir/file0", "inode is missing" },
	{ "no inode, so the totals are off", FILE_INO, AFS_KEY_INODE, NULL, "totals" },
	{ "no extent", FILE_INO, AFS_KEY_EXTENT, "/dir/file0", "count of bytes" },
	{ "no parent", FILE_INO, AFS_KEY_PARENT, "/dir/file0", "disagree" },
	{ "no name", DIR_INO, AFS_KEY_NAME, "/dir/file0", "disagree" },
	{ "no listing", DIR_INO, AFS_KEY_LISTING, "/dir/file0", "disagree" },
	{ "no subdirectory", AFS_ROOT_INO, AFS_KEY_LISTING, "/", "count of links" },
	{ "no root", AFS_ROOT_INO, AFS_KEY_INODE, "/", "root directory is missing" },
};

static void commit_flaw(struct rig *rig, const struct flaw *flaw)
{
	AFS_AUTO(afs_writer) *writer = NULL;
	GByteArray *kept = g_byte_array_new();
	struct afs_error err;

	assert_int_equal(
		afs_writer_open(&(struct afs_writer_config){ .store = rig->store, .session = SESSION },
				&writer, &err),
		0);

	AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, AFS_ENTRY_CLOSED);
	AFS_AUTO(afs_page) *delta = draft->state.delta;

	afs_put_varint(kept, 0);
	for (uint32_t i = 0; i < delta->count; i++) {
		struct afs_record record = afs_page_record(delta, i);

		if (afs_key_ino(record.key) != flaw->ino || afs_key_kind(record.key) != flaw->kind)
			afs_record_put(kept, &record);
	}

	g_autoptr(GBytes) content = g_byte_array_free_to_bytes(kept);

	draft->state.delta = afs_page_parse(content);
	afs_history_append(draft);
	assert_int_equal(afs_writer_append(writer, draft, &err), 0);
}

static void test_flaw(void **state)
{
	struct rig *rig = *state;
	const struct flaw *flaw = rig->row;
	g_autoptr(GPtrArray) sessions = NULL;
	struct afs_error err;
	bool found = false;

	make_files(rig, 1);
	commit_flaw(rig, flaw);
	assert_int_equal(afs_fsck(&(struct afs_fsck_config){ .store = rig->store }, &sessions, &err), 0);

	const struct afs_fsck_session *session = sessions->pdata[0];

	for (guint i = 0; i < session->problems->len; i++) {
		const struct afs_fsck_problem *problem = session->problems->pdata[i];

		assert_int_equal(problem->commit, session->commit);
		found |= g_strcmp0(problem->path, flaw->path) == 0 && strstr(problem->message, flaw->message);
	}
	assert_true(found);
}

int main(void)
{
	struct CMUnitTest tests[G_N_ELEMENTS(flaws) + 2] = {
		RIG_TEST(test_a_walk_meets_each_extent_and_shared_pages_once),
		RIG_TEST(test_a_strict_walk_fails_for_good_at_a_missing_page),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(flaws); i++)
		tests[i + 2] = RIG_ROW(flaws[i].name, test_flaw, &flaws[i]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
