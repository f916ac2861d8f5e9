#include "fs/mount_point.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "control/control.h"

#define DESCRIPTORS "/dev/fd/"
#define FUSE_DEVICE makedev(10, 229)
#define BARE_MODE 0555
#define READ_AHEAD_KIB "1024"

static int unmount_as_user(const char *dir, bool lazy, struct afs_error *err)
{
	const char *argv[] = { "fusermount3", lazy ? "-uz" : "-u", "--", dir, NULL };
	g_autofree char *complaint = NULL;
	g_autoptr(GError) error = NULL;
	int status = 0;

	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL,
			  NULL, NULL, &complaint, &status, &error))
		return afs_fail(err, EPERM, "%s", error->message);
	if (status != 0)
		return afs_fail(err, strstr(complaint, g_strerror(EBUSY)) ? EBUSY : EPERM, "%s",
				g_strchomp(complaint));
	return 0;
}

static int unmount_dir(const char *dir, bool lazy, struct afs_error *err)
{
	if (umount2(dir, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
		return 0;

	int rc = errno == EPERM ? unmount_as_user(dir, lazy, err) : afs_fail_errno(err, "unmount %s", dir);

	if (rc == -EBUSY)
		return afs_fail(err, EBUSY,
				"%s is busy: a process has a file open or its working directory there "
				"(fuser -vm lists them)",
				dir);
	return rc;
}

int afs_unmount(const char *source, bool lazy, struct afs_error *err)
{
	for (;;) {
		g_autoptr(GPtrArray) table = NULL;

		if (afs_mount_table_read(&table, err) < 0)
			return afs_error_result(err);

		const struct afs_mount *mount = afs_mount_table_of_source(table, source);

		if (!mount)
			return 0;
		if (unmount_dir(mount->dir, lazy, err) < 0)
			return afs_error_result(err);
	}
}

int afs_mount_clear_if_dead(const struct afs_mount *mount, struct afs_error *err)
{
	struct statfs usage;

	/* The socket first, because statfs would hang on a daemon that is only stopped. */
	if (!afs_mount_is_ours(mount) || afs_control_is_listening(mount->source) ||
	    statfs(mount->dir, &usage) == 0 || errno != ENOTCONN)
		return 0;
	if (afs_unmount(mount->source, true, err) < 0)
		return afs_wrap(err, "clear the dead mount on %s", mount->dir);
	afs_control_remove_dir(mount->source);
	return 1;
}

static int check_not_mounted(const char *path, struct afs_error *err)
{
	g_autoptr(GPtrArray) table = NULL;

	if (afs_mount_table_read(&table, err) < 0)
		return afs_error_result(err);

	const struct afs_mount *mount = afs_mount_table_holding(table, path);

	/* An empty volume, such as a container is given, is a fine thing to mount on. */
	if (!mount || !g_str_equal(mount->dir, path) || !g_str_has_prefix(mount->type, "fuse"))
		return 0;

	int cleared = afs_mount_clear_if_dead(mount, err);

	if (cleared == 0)
		return afs_fail(err, EBUSY,
				"%s is already mounted (%s); unmount it or choose another directory", path,
				mount->type);
	return MIN(cleared, 0);
}

static int check_empty(const char *path, struct afs_error *err)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) dir = g_dir_open(path, 0, &error);

	if (!dir)
		return afs_fail(err, EACCES, "%s", error->message);

	const char *name = g_dir_read_name(dir);

	if (name)
		return afs_fail(
			err, ENOTEMPTY,
			"%s is not empty, and a mount would hide '%s'; empty it or choose another directory",
			path, name);
	return 0;
}

/* The mapped user must be able to reach it, whatever the umask of whoever mounts. */
static int make_directory(const char *path, bool *ret_made, struct afs_error *err)
{
	g_autofree char *parent = g_path_get_dirname(path);
	mode_t saved_umask = umask(022);

	*ret_made = g_mkdir_with_parents(parent, 0755) == 0 && mkdir(path, BARE_MODE) == 0;
	umask(saved_umask);
	return *ret_made || errno == EEXIST ? 0 : afs_fail_errno(err, "create the mount point %s", path);
}

int afs_mount_point_descriptor(const char *path)
{
	guint64 number = 0;

	if (!g_str_has_prefix(path, DESCRIPTORS) ||
	    !g_ascii_string_to_unsigned(path + strlen(DESCRIPTORS), 10, 0, INT_MAX - 1, &number, NULL))
		return -1;
	return (int)number;
}

int afs_mount_point_check(const char *path, struct afs_error *err)
{
	int fd = afs_mount_point_descriptor(path);
	struct stat st;

	if (!*path)
		return afs_fail(err, EINVAL, "the mount point's name is empty");
	if (fd < 0)
		return 0;
	if (fd <= STDERR_FILENO || fstat(fd, &st) < 0 || !S_ISCHR(st.st_mode) || st.st_rdev != FUSE_DEVICE)
		return afs_fail(err, EINVAL, "%s must be an open /dev/fuse, with a number above 2", path);
	/* Until it is mounted, the device polls as an error. */
	if (poll(&(struct pollfd){ .fd = fd }, 1, 0) > 0)
		return afs_fail(err, EINVAL, "%s is not mounted: call mount(2) with fd=%d first", path, fd);
	return 0;
}

int afs_mount_point_open(const char *path, struct afs_mount_point **ret, struct afs_error *err)
{
	AFS_AUTO(afs_mount_point) *point = g_new0(struct afs_mount_point, 1);

	point->fd = -1;
	point->path = g_canonicalize_filename(path, NULL);
	if (afs_mount_point_descriptor(path) >= 0) {
		*ret = g_steal_pointer(&point);
		return 0;
	}
	if (access("/dev/fuse", R_OK | W_OK) < 0)
		return afs_fail(err, errno,
				"cannot use /dev/fuse (%s); load the fuse module, give a container "
				"that device, or mount as a user who may open it",
				g_strerror(errno));
	if (make_directory(point->path, &point->made, err) < 0)
		return afs_error_result(err);

	char *resolved = realpath(point->path, NULL);

	if (!resolved)
		return afs_fail_errno(err, "mount point %s", point->path);
	g_free(point->path);
	point->path = resolved;
	if (check_not_mounted(point->path, err) < 0)
		return afs_error_result(err);
	point->fd = open(point->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (point->fd < 0)
		return afs_fail_errno(err, "mount point %s", point->path);
	if (check_empty(point->path, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&point);
	return 0;
}

void afs_mount_point_free(struct afs_mount_point *point)
{
	if (!point)
		return;
	if (point->made)
		rmdir(point->path);
	afs_closep(&point->fd);
	g_free(point->path);
	g_free(point);
}

/* The kernel's 128 KiB would split a sequential read into small requests. Only root may raise it, and only
 * after the handshake. The setting belongs to this mount alone. */
static void raise_read_ahead(const char *path)
{
	struct statx st;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &st) < 0)
		return;

	g_autofree char *knob =
		g_strdup_printf("/sys/class/bdi/%u:%u/read_ahead_kb", st.stx_dev_major, st.stx_dev_minor);

	g_file_set_contents_full(knob, READ_AHEAD_KIB, -1, G_FILE_SET_CONTENTS_NONE, 0, NULL);
}

int afs_mount_point_mount(struct afs_mount_point *point, const struct afs_loop_config *config,
			  struct afs_loop **ret, struct afs_error *err)
{
	struct afs_error ignored;
	struct stat st;

	if (point->fd < 0)
		return afs_loop_start(config, ret, err);
	/* Opening the session took time, in which another mount may have come. */
	if (check_not_mounted(point->path, err) < 0)
		return afs_error_result(err);

	/* fusermount3 mounts only where the user may write. */
	bool unlocked = fstat(point->fd, &st) == 0 && !(st.st_mode & S_IWUSR) && geteuid() != 0 &&
			fchmod(point->fd, st.st_mode | S_IWUSR) == 0;
	int rc = afs_loop_start(config, ret, err);

	if (unlocked)
		fchmod(point->fd, st.st_mode);
	if (rc < 0) {
		afs_unmount(config->source, true, &ignored);
		return rc;
	}
	point->made = false;
	raise_read_ahead(point->path);
	return 0;
}
