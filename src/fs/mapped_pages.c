/* syncfs() visits only dirty inodes, but on FUSE it waits for no write, and it may pass over a page whose
 * last write is still in flight. Requests reach us in order, so a statfs() behind it is a barrier, and a
 * round of the two that brings no write shows that nothing was passed over. */
#include "fs/mapped_pages.h"

#include <fcntl.h>
#include <sys/statfs.h>

#include "base/cleanup.h"
#include "base/mount_table.h"
#include "base/parallel.h"

enum {
	/* A program that goes on dirtying pages never lets a round be quiet. What it had dirtied before the
	 * call is through after two rounds, or a few more if the kernel's queue overflowed. */
	ROUNDS_MAX = 8,
	WAIT_S = 30,
};

struct flush {
	struct afs_loop *loop;
	const char *dir;
	struct afs_error *err;
	int rc;
};

static int run_rounds(struct afs_loop *loop, const char *dir, struct afs_error *err)
{
	AFS_AUTO_FD int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs usage;

	if (fd < 0)
		return afs_fail_errno(err, "open %s", dir);
	for (int round = 0; round < ROUNDS_MAX; round++) {
		uint64_t writes_before = afs_loop_read_stats(loop).mapped_writes;
		bool was_idle = afs_loop_await_mapped_writes(loop, 0);

		if (syncfs(fd) < 0 || fstatfs(fd, &usage) < 0)
			return afs_fail_errno(err, "write back");
		if (!afs_loop_await_mapped_writes(loop, g_get_monotonic_time() + WAIT_S * G_TIME_SPAN_SECOND))
			return afs_fail(err, ETIMEDOUT, "they are still waiting for the store");
		if (was_idle && afs_loop_read_stats(loop).mapped_writes == writes_before)
			break;
	}
	return 0;
}

/* If the daemon is killed while this thread waits on the mount, only the closing of the FUSE device can wake
 * it. So the thread gives up its share in the daemon's descriptors. */
static void *flush_apart(void *arg)
{
	struct flush *flush = arg;

	close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
	flush->rc = run_rounds(flush->loop, flush->dir, flush->err);
	return NULL;
}

int afs_mapped_pages_flush(struct afs_loop *loop, const char *source, struct afs_error *err)
{
	g_autoptr(GPtrArray) table = NULL;

	if (afs_mount_table_read(&table, err) < 0)
		return afs_error_result(err);

	const struct afs_mount *mount = afs_mount_table_of_source(table, source);

	if (!mount)
		return afs_fail(err, ENODEV, "cannot flush mapped pages: the mount is detached or covered");

	struct flush flush = { .loop = loop, .dir = mount->dir, .err = err };

	g_thread_join(afs_thread_start("flush-mapped", flush_apart, &flush));
	return flush.rc < 0 ? afs_wrap(err, "cannot flush mapped pages") : 0;
}
