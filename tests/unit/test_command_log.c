#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>

#include "base/io.h"
#include "sandbox/audit/command_log.h"

static char *state_dir;
static struct afs_error err;

/* Each word of the stream is its own index. */
static void write_log(struct afs_logs *logs, const char *id, uint64_t bytes)
{
	static uint32_t words[25001];
	struct afs_command_log *log = afs_command_log_new(logs, id);

	for (uint64_t at = 0; at < bytes; at += sizeof(words)) {
		for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
			words[i] = (uint32_t)(at / sizeof(*words) + i);
		afs_command_log_add(log, AFS_STDOUT, afs_bytes_at(words, MIN(sizeof(words), bytes - at)));
	}
	afs_command_log_free(log);
}

static int read_page(const char *id, uint64_t offset, struct afs_log_page *page)
{
	return afs_command_log_read(state_dir, "s", id, AFS_STDOUT, offset, 3 * AFS_MIB, page, &err);
}

static void test_pages_give_all_but_the_middle(void **state G_GNUC_UNUSED)
{
	static const uint64_t totals[] = { 4, AFS_LOG_STREAM_BYTES, AFS_LOG_STREAM_BYTES + 4, 53 * AFS_MIB };
	struct afs_logs *logs = afs_logs_new(state_dir, "s");

	for (size_t i = 0; i < G_N_ELEMENTS(totals); i++) {
		uint64_t offset = 0, kept = 0;

		write_log(logs, "one", totals[i]);
		while (offset < totals[i]) {
			struct afs_log_page page;
			size_t size;

			assert_int_equal(read_page("one", offset, &page), 0);

			const uint32_t *words = g_bytes_get_data(page.bytes, &size);

			assert_int_equal(page.total, totals[i]);
			assert_true(page.offset == offset || offset == AFS_LOG_STREAM_BYTES / 2);
			offset = page.offset + size;
			kept += size;
			assert_int_equal(words[0], page.offset / 4);
			assert_int_equal(words[size / 4 - 1], offset / 4 - 1);
			g_bytes_unref(page.bytes);
		}
		assert_int_equal(kept, MIN(totals[i], AFS_LOG_STREAM_BYTES));
	}
	afs_logs_free(logs);
}

static void test_a_session_loses_its_oldest_logs(void **state G_GNUC_UNUSED)
{
	struct afs_logs *logs = afs_logs_new(state_dir, "s");
	struct afs_log_page page;

	for (char id[] = "1"; *id <= '9'; ++*id)
		write_log(logs, id, AFS_LOG_STREAM_BYTES);
	afs_logs_free(logs);
	assert_int_equal(read_page("1", 0, &page), -ENOENT);
	assert_int_equal(read_page("../s/5", 0, &page), -EINVAL);
	assert_int_equal(read_page("5", 0, &page), 0);
	g_bytes_unref(page.bytes);
	assert_int_equal(afs_logs_remove(state_dir, "s", &err), 0);
	assert_int_equal(read_page("9", 0, &page), -ENOENT);
}

static void test_a_dropped_log_takes_no_space_while_its_command_runs(void **state G_GNUC_UNUSED)
{
	struct afs_logs *logs = afs_logs_new(state_dir, "s");
	struct afs_command_log *server = afs_command_log_new(logs, "server");
	g_autofree char *path = g_build_filename(state_dir, "commands/s/server.stdout", NULL);

	afs_command_log_add(server, AFS_STDOUT, afs_bytes_of_text("before"));

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	for (char id[] = "1"; *id <= '9'; ++*id)
		write_log(logs, id, AFS_LOG_STREAM_BYTES);
	afs_command_log_add(server, AFS_STDOUT, afs_bytes_of_text("after"));
	assert_int_equal(lseek(fd, 0, SEEK_END), 0);
	close(fd);
	afs_command_log_free(server);
	afs_logs_free(logs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_pages_give_all_but_the_middle),
		cmocka_unit_test(test_a_session_loses_its_oldest_logs),
		cmocka_unit_test(test_a_dropped_log_takes_no_space_while_its_command_runs),
	};

	state_dir = g_dir_make_tmp("agentfs-logs-XXXXXX", NULL);

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	afs_remove_tree(state_dir);
	g_free(state_dir);
	return failed;
}
