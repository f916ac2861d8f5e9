#include "sandbox/runtime.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/program.h"
#include "sandbox/oci.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

int afs_runtime_find(const char *name, char **ret, struct afs_error *err)
{
	/* Debian has runc where an ordinary user's PATH does not look. */
	g_autofree char *in_sbin = g_build_filename("/usr/sbin", name, NULL);
	g_autofree char *path = g_find_program_in_path(name) ?: g_find_program_in_path(in_sbin);
	g_autofree char *supervisor = afs_program_path("agentfs-supervisor");

	/* First, because that package brings a runtime with it. */
	if (access(supervisor, F_OK) < 0)
		return afs_fail(err, ENOENT, "%s is missing: install the package agentfs", supervisor);
	if (!path)
		return afs_fail(err, ENOENT,
				"the runtime %s is not installed: install runc, runsc or crun, and name it "
				"with --runtime",
				name);
	*ret = g_canonicalize_filename(path, NULL);
	return 0;
}

int afs_runtime_check(const struct afs_spec *spec, struct afs_error *err)
{
	if (afs_spec_is_gvisor(spec) && geteuid() != 0)
		return afs_fail(err, EPERM,
				"a gVisor sandbox needs root: run as root, or use --runtime runc");
	return 0;
}

/* Between fork and exec. A runtime that outlived us could make the cgroup again after its removal. A failure
 * to join shows in afs_cgroup_check_joined(). */
static void prepare_child(void *entrances)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (char **path = entrances; path && *path; path++) {
		AFS_AUTO_FD int fd = open(*path, O_WRONLY | O_CLOEXEC);
		G_GNUC_UNUSED ssize_t written = write(fd, "0", 1);
	}
}

static char **arguments(const struct afs_runtime_launch *launch)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_autofree char *state = g_build_filename(launch->stage->dir, "runtime", NULL);

	g_strv_builder_add_many(words, launch->spec->runtime, "--root", state, NULL);
	if (afs_spec_is_gvisor(launch->spec))
		g_strv_builder_add_many(words, "--network=none", "--ignore-cgroups", "--oci-seccomp",
					"--overlay2=none", NULL);
	g_strv_builder_add_many(words, "run", "--detach", "--bundle", launch->stage->dir,
				afs_cgroup_name(launch->cgroup), NULL);
	return g_strv_builder_end(words);
}

int afs_runtime_start(const struct afs_runtime_launch *launch, pid_t *ret_pid, struct afs_error *err)
{
	static const char *const environment[] = { "PATH=" SYSTEM_PATH, NULL };
	g_autoptr(json_t) config = afs_oci_config(launch->spec, launch->stage, launch->root, launch->shares,
						  afs_cgroup_oci_path(launch->cgroup));
	g_autofree char *path = g_build_filename(launch->stage->dir, "config.json", NULL);
	/* gVisor's own processes are the sandbox, so they start in the cgroup. Other runtimes put init there.
	 */
	g_auto(GStrv) entrances =
		afs_spec_is_gvisor(launch->spec) ? afs_cgroup_entrances(launch->cgroup) : NULL;
	g_auto(GStrv) argv = arguments(launch);
	g_autoptr(GError) error = NULL;

	if (json_dump_file(config, path, JSON_COMPACT) < 0)
		return afs_fail_errno(err, "write %s", path);
	if (!g_spawn_async_with_fds("/", argv, (char **)environment,
				    G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, prepare_child,
				    entrances, ret_pid, launch->wire_fd, -1, launch->log_fd, &error))
		return afs_fail(err, ENOEXEC, "%s", error->message);
	return 0;
}
