/* Listings that overlap changes, orphans, and journals that are torn, forged or displaced. */
#include "workspace_support.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workspace/history.h"
#include "workspace/internal.h"
#include "workspace/notes.h"
#include "workspace/warmup.h"

#define FILES 60

struct listing {
	unsigned seen[FILES];
	uint64_t cookie;
	unsigned room;
};

static bool count_name(void *arg, const char *name, G_GNUC_UNUSED const struct stat *st, uint64_t next_cookie)
{
	struct listing *listing = arg;

	if (!listing->room)
		return false;
	listing->room--;
	listing->cookie = next_cookie;
	if (g_ascii_isdigit(*name))
		listing->seen[g_ascii_strtoull(name, NULL, 10)]++;
	return true;
}

static const char *numbered(const char *prefix, unsigned number)
{
	static char name[32];

	snprintf(name, sizeof(name), "%s%u", prefix, number);
	return name;
}

/* Each round adds more names than it reads, removes an even one and replaces an odd one. */
static void test_listing_meets_each_lasting_name_once(void **state)
{
	const unsigned batch = 3;
	struct rig *rig = *state;
	struct listing listing = { 0 };
	unsigned round = 0;

	rig_open(rig);
	for (unsigned i = 0; i < FILES; i++)
		rig_create(rig, CALL, AFS_ROOT_INO, numbered("", i), S_IFREG);
	do {
		assert_in_range(round, 0, FILES / 2 - 1);
		listing.room = batch;
		assert_int_equal(
			afs_readdir(rig->ws, CALL, AFS_ROOT_INO,
				    &(struct afs_readdir){ listing.cookie, false, count_name, &listing }),
			0);
		for (unsigned i = 0; i <= batch; i++)
			rig_create(rig, CALL, AFS_ROOT_INO, numbered("new", round * 10 + i), S_IFREG);
		rig_create(rig, CALL, AFS_ROOT_INO, "temporary", S_IFREG);
		assert_int_equal(afs_rename(rig->ws, CALL, AFS_ROOT_INO, "temporary", AFS_ROOT_INO,
					    numbered("", 2 * round + 1), 0),
				 0);
		assert_int_equal(afs_unlink(rig->ws, CALL, AFS_ROOT_INO, numbered("", 2 * round)), 0);
		if (++round % 4 == 0)
			rig_reopen(rig);
	} while (listing.room < batch);
	for (unsigned i = 0; i < FILES; i++)
		assert_in_range(listing.seen[i], i % 2 || i >= 2 * round, 1);
}

static void write_text(struct rig *rig, uint64_t ino, const char *text)
{
	assert_int_equal(afs_write(rig->ws, CALL, ino, 0, afs_bytes_of_text(text), 0), 0);
}

static void assert_text(struct rig *rig, uint64_t ino, const char *expected)
{
	char text[32] = "";
	size_t size;

	assert_int_equal(afs_read(rig->ws, CALL, ino, 0, text, sizeof(text) - 1, &size), 0);
	assert_string_equal(text, expected);
}

static void assert_usage(struct rig *rig, uint64_t inodes, uint64_t bytes)
{
	assert_int_equal(afs_workspace_status(rig->ws).inodes, inodes);
	assert_int_equal(afs_workspace_status(rig->ws).bytes, bytes);
}

static void test_orphan_lives_until_its_last_hold(void **state)
{
	struct rig *rig = *state;
	struct stat st;

	rig_open(rig);

	uint64_t ino = rig_create(rig, HOLDING_CALL, AFS_ROOT_INO, "file", S_IFREG);

	write_text(rig, ino, "hello");
	assert_int_equal(afs_lookup(rig->ws, HOLDING_CALL, AFS_ROOT_INO, "file", &st), 0);
	assert_int_equal(afs_unlink(rig->ws, CALL, AFS_ROOT_INO, "file"), 0);
	afs_forget(rig->ws, ino, 1);
	assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
	assert_text(rig, ino, "hello");
	assert_usage(rig, 2, 5);
	afs_forget(rig->ws, ino, 1);
	assert_int_equal(afs_getattr(rig->ws, CALL, ino, &st), -ESTALE);
	assert_usage(rig, 1, 0);
}

static void test_crash_frees_only_what_has_no_name(void **state)
{
	struct rig *rig = *state;
	struct stat st;

	rig_open(rig);

	uint64_t lost = rig_create(rig, HOLDING_CALL, AFS_ROOT_INO, NULL, S_IFREG);
	uint64_t named = rig_create(rig, HOLDING_CALL, AFS_ROOT_INO, NULL, S_IFREG);

	write_text(rig, lost, "lost");
	write_text(rig, named, "named");
	assert_int_equal(afs_link(rig->ws, CALL, named, AFS_ROOT_INO, "file", &st), 0);
	rig_crash(rig);
	rig_reopen(rig);
	assert_int_equal(afs_getattr(rig->ws, CALL, lost, &st), -ESTALE);
	assert_text(rig, named, "named");
	assert_usage(rig, 2, 5);
}

static void test_replay_stops_at_a_torn_record(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);

	uint64_t ino = rig_create(rig, CALL, AFS_ROOT_INO, "file", S_IFREG);

	write_text(rig, ino, "first");
	write_text(rig, ino, "second");
	assert_int_equal(pwrite(rig->ws->active->fd, "?", 1, (off_t)rig->ws->active->size - 1), 1);
	rig_crash(rig);
	assert_text(rig, ino, "first");
}

static void test_journal_without_totals_is_not_committed(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GByteArray) change = g_byte_array_new();

	rig_open(rig);
	afs_change_hole(change, 2, 0, 1);
	assert_int_equal(
		afs_generation_append(rig->ws->active, afs_bytes_of_array(change), afs_bytes_of_text("")), 0);
	rig_crash(rig);
	rig_reopen(rig);
	assert_usage(rig, 1, 0);
}

static void test_displaced_work_becomes_a_fork(void **state)
{
	struct rig *rig = *state;
	g_autofree char *other_host = g_build_filename(rig->dir, "other", NULL);

	rig_open(rig);

	uint64_t ino = rig_create(rig, CALL, AFS_ROOT_INO, "file", S_IFREG);

	write_text(rig, ino, "saved text");
	assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
	write_text(rig, ino, "loser");

	AFS_AUTO(afs_workspace) *loser = g_steal_pointer(&rig->ws);

	rig->config.state_dir = other_host;
	rig->config.contention.takeover = true;
	rig_open(rig);
	for (int i = 0; i < 2 * AFS_HISTORY_RECENT; i++) {
		write_text(rig, ino, "winner's!!");
		assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
	}
	assert_int_equal(afs_workspace_sync(loser, CALL), -EIO);
	assert_int_equal(afs_unlink(loser, CALL, AFS_ROOT_INO, "file"), -EROFS);
	rig_reopen(rig);
	assert_text(rig, ino, "winner's!!");
	rig->config.session = SESSION ".rescue-1";
	rig_reopen(rig);
	assert_text(rig, ino, "loser text");
}

static void test_work_past_a_tear_is_reported(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);

	uint64_t ino = rig_create(rig, CALL, AFS_ROOT_INO, "file", S_IFREG);
	struct afs_workspace *ws = rig->ws;

	write_text(rig, ino, "torn");
	ws->sealed = ws->active;
	ws->active = afs_generation_next(ws->sealed);
	write_text(rig, ino, "past the tear");
	assert_int_equal(ftruncate(ws->sealed->fd, (off_t)ws->sealed->size - 1), 0);
	g_clear_pointer(&rig->ws, afs_workspace_free);
	assert_int_equal(afs_workspace_open(&rig->config, &rig->ws, &(struct afs_error){ 0 }), 0);

	struct afs_workspace_status status = afs_workspace_status(rig->ws);

	assert_non_null(strstr(status.rescued, "a tear in the journal is in the directory"));
	assert_true(g_file_test(strrchr(status.rescued, ' ') + 1, G_FILE_TEST_IS_DIR));
}

static void assert_label(struct rig *rig, uint64_t commit, const char *label)
{
	AFS_AUTO_HEAD head = { 0 };
	struct afs_error err;

	assert_int_equal(afs_head_read(rig->store, SESSION, &head, &err), 0);
	assert_non_null(afs_history_find_number(head.commit, commit));
	assert_string_equal(afs_history_find_number(head.commit, commit)->label, label);
}

static uint64_t commit_labelled(struct rig *rig, const char *label, uint64_t puts)
{
	uint64_t before = afs_store_read_stats(rig->store).puts, commit = 0;

	assert_int_equal(afs_workspace_commit_labelled(rig->ws, CALL, label, &commit), 0);
	assert_int_equal(afs_store_read_stats(rig->store).puts - before, puts);
	return commit;
}

static void test_labels_reach_the_store(void **state)
{
	struct rig *rig = *state;

	rig_open(rig);
	assert_int_equal(afs_workspace_sync_labelled(rig->ws, CALL, "late"), 0);

	uint64_t first = afs_workspace_status(rig->ws).commit;
	uint64_t ino = rig_create(rig, CALL, AFS_ROOT_INO, "file", S_IFREG);
	uint64_t second = commit_labelled(rig, "changed", 1);

	assert_label(rig, first, "late");
	assert_label(rig, second, "changed");
	assert_int_equal(commit_labelled(rig, "unchanged", 0), second);
	write_text(rig, ino, "text");
	assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
	assert_label(rig, commit_labelled(rig, "already saved", 1), "already saved");
	assert_label(rig, second, "changed");
}

static void test_a_hint_of_nonsense_does_no_harm(void **state)
{
	/* Inode 0, the root, one far out of range, and a number that never ends. */
	static const uint8_t nonsense[] = { 0, 2, 255, 255, 255, 255, 255, 255, 255, 255, 255, 1, 128 };
	struct rig *rig = *state;
	g_autoptr(GBytes) hint = NULL;

	rig_open(rig);

	uint64_t ino = rig_create(rig, CALL, AFS_ROOT_INO, "file", S_IFREG);
	struct afs_bytes value = afs_bytes_at(nonsense, sizeof(nonsense));

	write_text(rig, ino, "text");
	assert_int_equal(afs_note_set(rig->ws, CALL, "*first-read", &value), 0);
	rig_reopen(rig);
	afs_warmup_start(rig->ws);
	assert_text(rig, ino, "text");

	/* Enough for a checkpoint, which the hint never sits out. */
	for (unsigned i = 0; i < FILES; i++)
		rig_create(rig, CALL, AFS_ROOT_INO, numbered("", i), S_IFREG);
	rig_reopen(rig);
	assert_int_equal(afs_note_get(rig->ws, CALL, "*first-read", &hint), 0);
	assert_int_equal(afs_bytes_of(hint).data[0], afs_zigzag((int64_t)ino));
}

static void test_a_failed_flush_fails_every_local_fsync_until_the_work_is_saved(void **state)
{
	struct rig *rig = *state;

	rig->config.fsync_local = true;
	rig_open(rig);
	rig_create(rig, CALL, AFS_ROOT_INO, "first", S_IFREG);

	int journal = rig->ws->active->fd;

	rig->ws->active->fd = -1;
	assert_int_equal(afs_workspace_fsync(rig->ws, CALL), -EBADF);
	rig->ws->active->fd = journal;
	assert_int_equal(afs_workspace_fsync(rig->ws, CALL), -EBADF);
	assert_int_equal(afs_workspace_sync(rig->ws, CALL), 0);
	rig_create(rig, CALL, AFS_ROOT_INO, "second", S_IFREG);
	assert_int_equal(afs_workspace_fsync(rig->ws, CALL), 0);
}

/* If ws is set, the next flush fails, and meanwhile another thread asks for one. */
static struct {
	struct afs_workspace *ws;
	GThread *other;
} overlap;

static void *fsync_too(void *ws)
{
	return GINT_TO_POINTER(afs_workspace_fsync(ws, CALL));
}

int fdatasync(int fildes)
{
	if (!overlap.ws)
		return (int)syscall(SYS_fdatasync, fildes);
	overlap.other = g_thread_new("other", fsync_too, g_steal_pointer(&overlap.ws));
	g_usleep(50 * G_TIME_SPAN_MILLISECOND);
	errno = EIO;
	return -1;
}

/* The kernel tells only one of them. */
static void test_a_failed_flush_fails_a_local_fsync_that_overlaps_it(void **state)
{
	struct rig *rig = *state;

	rig->config.fsync_local = true;
	rig_open(rig);
	rig_create(rig, CALL, AFS_ROOT_INO, "file", S_IFREG);
	overlap.ws = rig->ws;
	assert_int_equal(afs_workspace_fsync(rig->ws, CALL), -EIO);
	assert_int_equal(GPOINTER_TO_INT(g_thread_join(overlap.other)), -EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_listing_meets_each_lasting_name_once),
		RIG_TEST(test_a_failed_flush_fails_every_local_fsync_until_the_work_is_saved),
		RIG_TEST(test_a_failed_flush_fails_a_local_fsync_that_overlaps_it),
		RIG_TEST(test_orphan_lives_until_its_last_hold),
		RIG_TEST(test_crash_frees_only_what_has_no_name),
		RIG_TEST(test_replay_stops_at_a_torn_record),
		RIG_TEST(test_journal_without_totals_is_not_committed),
		RIG_TEST(test_displaced_work_becomes_a_fork),
		RIG_TEST(test_work_past_a_tear_is_reported),
		RIG_TEST(test_labels_reach_the_store),
		RIG_TEST(test_a_hint_of_nonsense_does_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
