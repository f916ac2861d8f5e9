#include "sandbox/registry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/order.h"
#include "sandbox/cgroup.h"

/* -1 with errno if it cannot be had. */
static int open_locked(const char *dir, int how)
{
	AFS_AUTO_FD int fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -1 : g_steal_fd(&fd);
}

int afs_registry_release(const char *dir, int fd, struct afs_error *err)
{
	struct stat held, named;

	/* The name may be a newer sandbox's by now. */
	if (fstat(fd, &held) < 0 || stat(dir, &named) < 0 || held.st_ino != named.st_ino)
		return 0;

	g_autofree char *record = g_build_filename(dir, AFS_SANDBOX_CGROUP_FILE, NULL);
	AFS_AUTO(afs_cgroup) *cgroup = afs_cgroup_load(record);

	if (cgroup && afs_cgroup_remove(cgroup, err) < 0)
		return afs_error_result(err);
	return afs_remove_tree(dir) < 0 ? afs_fail_errno(err, "remove %s", dir) : 0;
}

/* With the parent locked, since a new directory is not yet held. */
static GPtrArray *sweep(const char *parent)
{
	g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);
	GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);

	for (const char *id; listing && (id = g_dir_read_name(listing));) {
		g_autofree char *dir = g_build_filename(parent, id, NULL);
		AFS_AUTO_FD int fd = open_locked(dir, LOCK_EX | LOCK_NB);
		struct afs_error err;

		if (fd < 0 && errno == EWOULDBLOCK)
			g_ptr_array_add(ids, g_strdup(id));
		else if (fd >= 0 && afs_registry_release(dir, fd, &err) < 0)
			afs_log("what is left of sandbox %s: %s", id, err.msg);
	}
	g_ptr_array_sort(ids, afs_compare_string_elements);
	return ids;
}

GPtrArray *afs_registry_list(const char *state_dir)
{
	g_autofree char *parent = afs_sandbox_dir(state_dir, NULL);
	AFS_AUTO_FD int lock = open_locked(parent, LOCK_EX);

	return lock < 0 ? g_ptr_array_new() : sweep(parent);
}

int afs_registry_claim(const struct afs_spec *spec, int *ret_fd, struct afs_error *err)
{
	g_autofree char *parent = afs_sandbox_dir(spec->state_dir, NULL);
	g_autofree char *dir = afs_sandbox_dir(spec->state_dir, spec->id);
	AFS_AUTO_FD int lock = g_mkdir_with_parents(parent, 0700) < 0 ? -1 : open_locked(parent, LOCK_EX);

	if (lock < 0)
		return afs_fail_errno(err, "cannot write to the state directory %s", spec->state_dir);

	g_autoptr(GPtrArray) ids = sweep(parent);

	if (g_ptr_array_find_with_equal_func(ids, spec->id, g_str_equal, NULL))
		return afs_fail(err, EEXIST,
				"sandbox %s exists: use it with agentfs sandbox exec, or end it with agentfs "
				"sandbox rm",
				spec->id);
	if (ids->len >= spec->sandboxes_max)
		return afs_fail(
			err, EUSERS,
			"%u sandboxes run, and the most is %" PRIu64
			": remove one, or raise max_sandboxes in the configuration file's [sandbox] section",
			ids->len, spec->sandboxes_max);

	int fd = mkdir(dir, 0700) < 0 ? -1 : open_locked(dir, LOCK_EX);

	if (fd < 0)
		return afs_fail_errno(err, "make %s", dir);
	*ret_fd = fd;
	return 0;
}
