#include "sandbox/root/scratch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/bytes.h"
#include "base/cleanup.h"

#define BYTES_MIN AFS_MIB
#define LOOP_ATTEMPTS_MAX 1000 /* each one lost is a device that another sandbox won */

static int format(const char *path, struct afs_error *err)
{
	/* No journal, spare superblocks or inode tables: nothing here survives a crash, and what is not
	 * written need not be copied. Package caches are mostly small files. */
	const char *argv[] = { AFS_SCRATCH_MKFS,
			       "-qF",
			       "-b4096",
			       "-i8192",
			       "-m0",
			       "-O^has_journal,^resize_inode,sparse_super2",
			       "-Enum_backup_sb=0,lazy_itable_init=1",
			       path,
			       NULL };
	g_autoptr(GError) error = NULL;
	g_autofree char *complaint = NULL;
	int status;

	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &complaint,
			  &status, &error))
		return afs_fail(err, ENOENT, "%s: install e2fsprogs", error->message);
	return status ? afs_fail(err, EIO, "mkfs.ext4 failed: %s", g_strstrip(complaint)) : 0;
}

/* Formatting takes 20 ms and copying the result 0.2, so an empty filesystem of each size is kept. */
static int open_blank(const char *dir, uint64_t bytes, int *ret_fd, struct afs_error *err)
{
	g_autofree char *path = g_strdup_printf("%s/%" PRIu64 ".ext4", dir, bytes);
	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0) {
		g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);

		if (g_mkdir_with_parents(dir, 0700) < 0 || (fd = mkostemp(draft, O_CLOEXEC)) < 0)
			return afs_fail_errno(err, "create %s", draft);

		int rc = ftruncate(fd, (off_t)bytes) < 0 ? afs_fail_errno(err, "size %s", draft)
							 : format(draft, err);

		if (rc == 0 && rename(draft, path) < 0)
			rc = afs_fail_errno(err, "create %s", path);
		if (rc < 0) {
			unlink(draft);
			return rc;
		}
	}
	*ret_fd = g_steal_fd(&fd);
	return 0;
}

static int copy_sparse(int from, int to)
{
	off_t at = 0;

	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from, at, SEEK_HOLE), to_at = at;

		if (end < 0 || copy_file_range(from, &at, to, &to_at, (size_t)(end - at), 0) <= 0)
			return -1;
	}
	return errno == ENXIO ? 0 : -1;
}

/* The device lets go of the file when its last user does. */
static int mount_loop(int file_fd, const char *target, struct afs_error *err)
{
	/* Direct, or the host would cache each page a second time, outside the sandbox's memory limit. */
	const struct loop_config loop = { .fd = (uint32_t)file_fd,
					  .block_size = 4096,
					  .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO };
	AFS_AUTO_FD int control = open(AFS_SCRATCH_LOOP_CONTROL, O_RDWR | O_CLOEXEC);

	for (int attempt = 0; control >= 0 && attempt < LOOP_ATTEMPTS_MAX; attempt++) {
		int number = ioctl(control, LOOP_CTL_GET_FREE);
		g_autofree char *device = g_strdup_printf("/dev/loop%d", number);
		AFS_AUTO_FD int fd = number < 0 ? -1 : open(device, O_RDWR | O_CLOEXEC);

		if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &loop) == 0)
			return mount(device, target, "ext4", MS_NOSUID | MS_NODEV | MS_NOATIME,
				     "nobarrier,noinit_itable") < 0
				       ? afs_fail_errno(err, "mount %s as ext4", device)
				       : 0;
		if (errno != EBUSY && errno != ENXIO)
			break;
	}
	return afs_fail_errno(err, "its size is enforced with a loop device (modprobe loop; in a container, "
				   "share the host's /dev), and none can be had");
}

static int mount_disk(const struct afs_root_config *config, const char *target, struct afs_error *err)
{
	g_autofree char *dir = g_build_filename(config->state_dir, "scratch", NULL);
	g_autofree char *lost = g_build_filename(target, "lost+found", NULL);
	AFS_AUTO_FD int blank = -1;

	if (open_blank(dir, config->cache_bytes, &blank, err) < 0)
		return afs_error_result(err);

	AFS_AUTO_FD int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0 || ftruncate(fd, (off_t)config->cache_bytes) < 0 || copy_sparse(blank, fd) < 0)
		return afs_fail_errno(err, "create its file in %s", dir);
	if (mount_loop(fd, target, err) < 0)
		return afs_error_result(err);
	if (rmdir(lost) < 0 || chown(target, config->host_uid, config->host_gid) < 0)
		return afs_fail_errno(err, "hand it to the sandbox's user");
	return 0;
}

static int mount_memory(const struct afs_root_config *config, const char *target, uint64_t bytes,
			struct afs_error *err)
{
	g_autofree char *options =
		g_strdup_printf("size=%" PRIu64 ",nr_inodes=%" PRIu64 ",mode=755,uid=%u,gid=%u", bytes,
				bytes / 4096, config->host_uid, config->host_gid);

	if (mount("cache", target, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
		return afs_fail_errno(err, "mount a tmpfs");
	return 0;
}

int afs_scratch_mount(const struct afs_root_config *config, const char *target, struct afs_scratch *ret,
		      struct afs_error *err)
{
	uint64_t bytes = config->cache_bytes;

	if (bytes < BYTES_MIN)
		return afs_fail(err, EINVAL, "give it at least 1M");
	if (config->rootless && config->memory_bytes)
		bytes = MIN(bytes, MAX(config->memory_bytes / 4, BYTES_MIN));
	if ((config->rootless ? mount_memory(config, target, bytes, err) : mount_disk(config, target, err)) <
	    0)
		return afs_error_result(err);
	*ret = (struct afs_scratch){ .on_disk = !config->rootless, .bytes = bytes };
	return 0;
}
