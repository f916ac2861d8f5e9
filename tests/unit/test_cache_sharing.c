/* One directory under many threads and processes, some of which are killed or stuck. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/parallel.h"
#include "test_cache_support.h"

#define PROCESSES 4
#define THREADS 2

struct worker {
	struct afs_cache *cache;
	uint32_t seed;
	int steps;
};

/* Returns whether anything was a hit. */
static void *work(void *context)
{
	const struct worker *worker = context;
	g_autoptr(GRand) dice = g_rand_new_with_seed(worker->seed);
	bool hit = false;

	for (int i = 0; i < worker->steps; i++) {
		int number = g_rand_int_range(dice, 0, 40);
		uint64_t offset = (uint64_t)g_rand_int_range(dice, 0, 3) * 128 * AFS_KIB;

		hit |= hit_block(worker->cache, number, offset, BLOCK);
		hit |= hit_record(worker->cache, number);
		put_block(worker->cache, number, offset, BLOCK);
		if (i % 4 == 0)
			put_records(worker->cache, number, 5);
		if (i % 16 == 0)
			afs_cache_drop_object(worker->cache, "7");
	}
	return hit ? context : NULL;
}

static pid_t start_process(uint32_t seed, int steps)
{
	pid_t pid = fork();

	assert_true(pid >= 0);
	if (pid > 0)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Otherwise a failed assertion would jump into this process's copy of the test runner. */
	g_setenv("CMOCKA_TEST_ABORT", "1", TRUE);

	struct afs_cache *cache = open_cache(LIMIT);
	struct worker workers[THREADS];
	GThread *threads[THREADS];
	bool hit = false;

	for (uint32_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ cache, seed * THREADS + i, steps };
		threads[i] = afs_thread_start("worker", work, &workers[i]);
	}
	for (int i = 0; i < THREADS; i++)
		hit |= g_thread_join(threads[i]) != NULL;
	afs_cache_free(cache);
	_exit(!hit);
}

static int wait_for(pid_t pid)
{
	int status = -1;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	return status;
}

/* Asks the index directly, because opening the cache would count stray files and so hide them. */
static void assert_every_file_is_counted(void)
{
	sqlite3 *db = open_outsider("");
	sqlite3_stmt *counted = NULL;
	g_autoptr(GDir) listing = g_dir_open(FOLDER, 0, NULL);

	assert_int_equal(sqlite3_prepare_v2(db, "SELECT bytes FROM entries WHERE id = ?", -1, &counted, NULL),
			 SQLITE_OK);
	for (const char *name; (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(FOLDER, name, NULL);
		struct stat st;

		if (g_str_has_prefix(name, "index.db"))
			continue;
		assert_int_equal(stat(path, &st), 0);
		sqlite3_bind_text(counted, 1, name, -1, SQLITE_STATIC);
		assert_int_equal(sqlite3_step(counted), SQLITE_ROW);
		assert_true(sqlite3_column_int64(counted, 0) >= st.st_blocks * 512);
		sqlite3_reset(counted);
	}
	sqlite3_finalize(counted);
	sqlite3_close(db);
}

static void processes_share_one_limit(G_GNUC_UNUSED void **state)
{
	pid_t pids[PROCESSES];

	for (uint32_t i = 0; i < PROCESSES; i++)
		pids[i] = start_process(i, 150);
	for (int i = 0; i < PROCESSES; i++)
		assert_int_equal(wait_for(pids[i]), 0);
	assert_in_range(disk_usage(), LIMIT / 4, LIMIT);
	assert_every_file_is_counted();
}

static void killed_processes_leave_nothing_uncounted(G_GNUC_UNUSED void **state)
{
	assert_int_equal(wait_for(start_process(0, 50)), 0);
	for (uint32_t round = 0; round < 20; round++) {
		pid_t pids[] = { start_process(2 * round, INT_MAX), start_process(2 * round + 1, INT_MAX) };

		for (size_t i = 0; i < G_N_ELEMENTS(pids); i++) {
			g_usleep(10000 + round * 1000);
			kill(pids[i], SIGKILL);
			assert_int_equal(wait_for(pids[i]), SIGKILL);
		}
		assert_every_file_is_counted();
	}

	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	assert_accounts_for_everything(cache);
}

static void processes_outlive_their_database(G_GNUC_UNUSED void **state)
{
	pid_t pids[PROCESSES];

	for (uint32_t i = 0; i < PROCESSES; i++)
		pids[i] = start_process(i, 150);
	for (int i = 0; i < 10; i++) {
		g_usleep(15000);
		unlink(DATABASE);
	}
	for (int i = 0; i < PROCESSES; i++)
		assert_int_equal(wait_for(pids[i]), 0);

	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	assert_accounts_for_everything(cache);
}

/* The locks are never released while the calls run, so a call that waited for them would hang. */
static void stuck_writer_stops_writes_but_not_reads(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_records(cache, 1, 1);
	put_block(cache, 1, 0, BLOCK);

	AFS_AUTO_FD int folder_fd = open(FOLDER, O_RDONLY | O_CLOEXEC);

	assert_int_equal(flock(folder_fd, LOCK_EX), 0);

	sqlite3 *outsider = open_outsider("BEGIN IMMEDIATE; DELETE FROM entries");

	assert_true(hit_record(cache, 1) && hit_block(cache, 1, 0, BLOCK));
	for (int i = 2; i < 100; i++) {
		put_block(cache, i, 0, BLOCK);
		assert_false(hit_block(cache, i, 0, BLOCK));
	}
	afs_cache_drop_object(cache, "1");
	assert_false(hit_block(cache, 1, 0, BLOCK));
	sqlite3_close(outsider);
	assert_int_equal(flock(folder_fd, LOCK_UN), 0);
	assert_works(cache);
	assert_true(hit_record(cache, 1));
}

static void busy_index_drops_the_write(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);

	put_records(cache, 1, 1);

	sqlite3 *outsider = open_outsider("BEGIN IMMEDIATE");

	put_block(cache, 1, 0, BLOCK);
	assert_false(hit_block(cache, 1, 0, BLOCK));
	sqlite3_close(outsider);
	assert_works(cache);
	assert_true(hit_record(cache, 1));
}

static void stuck_reader_is_left_behind(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(LIMIT);
	sqlite3 *outsider = open_outsider("BEGIN; SELECT * FROM entries");

	for (int i = 0; i < 60; i++) {
		put_records(cache, i * 10, 10);
		assert_true(disk_usage() <= LIMIT);
	}
	assert_works(cache);
	sqlite3_close(outsider);
	assert_works(cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CACHE_TEST(processes_share_one_limit),
		CACHE_TEST(killed_processes_leave_nothing_uncounted),
		CACHE_TEST(processes_outlive_their_database),
		CACHE_TEST(stuck_writer_stops_writes_but_not_reads),
		CACHE_TEST(busy_index_drops_the_write),
		CACHE_TEST(stuck_reader_is_left_behind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
