/* The cache on a small disk that it shares with journals: a tmpfs in a mount namespace of the test's own. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "test_cache_support.h"

#define DISK (40 * AFS_MIB)
#define RESERVE (DISK / 10)
#define INODES 200
#define JOURNAL CACHE_DIR "/journal"
#define DISK_TEST(test) cmocka_unit_test_setup_teardown(test, mount_disk, unmount_disk)

static int mount_disk(void **state)
{
	g_autofree char *options = g_strdup_printf("size=%d,nr_inodes=%d,mode=700", (int)DISK, INODES);

	if (enter_scratch(state) < 0 || g_mkdir_with_parents(CACHE_DIR, 0700) < 0)
		return -1;
	return mount("tmpfs", CACHE_DIR, "tmpfs", 0, options);
}

static int unmount_disk(void **state)
{
	return umount2(CACHE_DIR, MNT_DETACH) < 0 ? -1 : leave_scratch(state);
}

static struct statvfs disk(void)
{
	struct statvfs st;

	assert_int_equal(statvfs(CACHE_DIR, &st), 0);
	return st;
}

static uint64_t free_bytes(void)
{
	return disk().f_bavail * disk().f_frsize;
}

static void grow_journal_until(uint64_t bytes_left)
{
	static const char page[4096];
	AFS_AUTO_FD int fd = open(JOURNAL, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	while (free_bytes() > bytes_left)
		assert_int_equal(write(fd, page, sizeof(page)), sizeof(page));
}

static void leaves_a_reserve(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(AFS_GIB);

	for (int i = 0; i < 50; i++) {
		put_block(cache, i, 0, AFS_MIB);
		put_records(cache, i * 20, 20);
		assert_true(hit_block(cache, i, 0, AFS_MIB) && hit_record(cache, i * 20));
		assert_true(free_bytes() >= RESERVE / 2);
	}
	assert_true(disk_usage() > DISK * 3 / 4);
}

static void leaves_inodes(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(AFS_GIB);

	for (int i = 0; i < 2 * INODES; i++) {
		put_block(cache, i, 0, 100);
		assert_true(hit_block(cache, i, 0, 100));
	}
	assert_true(disk().f_favail >= INODES / 20);
}

static void idle_cache_gives_way_to_a_journal(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(AFS_GIB);

	for (int i = 0; i < 20; i++)
		put_block(cache, i, 0, AFS_MIB);
	grow_journal_until(RESERVE / 4);
	for (int tries = 0; tries < 3000 && free_bytes() < RESERVE * 3 / 4; tries++)
		g_usleep(10000);
	assert_true(free_bytes() >= RESERVE * 3 / 4);
	assert_false(hit_block(cache, 0, 0, AFS_MIB));
	assert_true(hit_block(cache, 19, 0, AFS_MIB));
}

static void deleted_files_do_not_count_as_room(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(AFS_GIB);

	for (int i = 0; i < 30; i++) {
		g_autofree char *path = block_path(i);

		put_block(cache, i, 0, AFS_MIB);
		remove_tree(path);
	}
	grow_journal_until(RESERVE / 3);
	put_block(cache, 100, 0, AFS_MIB);
	assert_false(hit_block(cache, 100, 0, AFS_MIB));
}

/* Here even deleting rows fails, for want of room in the log. */
static void full_disk_gets_the_database_back(G_GNUC_UNUSED void **state)
{
	AFS_AUTO(afs_cache) *cache = open_cache(AFS_GIB);

	put_records(cache, 0, 300);
	grow_journal_until(0);
	afs_cache_tidy(cache);
	assert_true(free_bytes() >= RESERVE * 3 / 4);
	assert_works(cache);
}

static void opens_on_a_full_disk_and_starts_when_there_is_room(G_GNUC_UNUSED void **state)
{
	grow_journal_until(0);

	AFS_AUTO(afs_cache) *cache = open_cache(AFS_GIB);

	put_block(cache, 1, 0, BLOCK);
	put_records(cache, 1, 1);
	assert_false(hit_block(cache, 1, 0, BLOCK) || hit_record(cache, 1));
	remove_tree(JOURNAL);
	assert_works(cache);
}

static void blocks_go_when_no_index_can_be_made(G_GNUC_UNUSED void **state)
{
	struct afs_cache *cache = open_cache(AFS_GIB);

	put_block(cache, 1, 0, AFS_MIB);
	afs_cache_free(cache);
	remove_tree(DATABASE);
	grow_journal_until(0);
	afs_cache_free(open_cache(AFS_GIB));
	assert_int_equal(disk_usage(), 0);
}

static bool write_setting(const char *path, const char *text)
{
	AFS_AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

static bool enter_namespaces(void)
{
	g_autofree char *uid_map = g_strdup_printf("0 %u 1", geteuid());
	g_autofree char *gid_map = g_strdup_printf("0 %u 1", getegid());

	return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/setgroups", "deny") &&
	       write_setting("/proc/self/uid_map", uid_map) && write_setting("/proc/self/gid_map", gid_map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DISK_TEST(leaves_a_reserve),
		DISK_TEST(leaves_inodes),
		DISK_TEST(idle_cache_gives_way_to_a_journal),
		DISK_TEST(deleted_files_do_not_count_as_room),
		DISK_TEST(full_disk_gets_the_database_back),
		DISK_TEST(opens_on_a_full_disk_and_starts_when_there_is_room),
		DISK_TEST(blocks_go_when_no_index_can_be_made),
	};

	if (!enter_namespaces()) {
		perror("skipped: these tests need a user namespace");
		return 77;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
