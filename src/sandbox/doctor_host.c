#include "sandbox/doctor_host.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "lifecycle/doctor_checks.h"
#include "sandbox/root/scratch.h"
#include "sandbox/runtime.h"

#define OLDEST_KERNEL "5.10"

static bool is_installed(const char *program)
{
	g_autofree char *path = g_find_program_in_path(program);

	return path != NULL;
}

/* -1 if this kernel has no such setting. */
static int64_t kernel_setting(const char *name)
{
	g_autofree char *path = g_strconcat("/proc/sys/", name, NULL);
	g_autofree char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtoll(text, NULL, 10) : -1;
}

static enum afs_verdict check_fuse(const struct afs_spec *spec G_GNUC_UNUSED, GString *message)
{
	AFS_AUTO_FD int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return AFS_VERDICT(FAILED, message, "/dev/fuse: %s; %s", g_strerror(errno),
				   errno == EACCES
					   ? "have root run chmod 666 /dev/fuse"
					   : "run modprobe fuse, or give the container --device /dev/fuse");
	if (geteuid() != 0 && !is_installed("fusermount3"))
		return AFS_VERDICT(FAILED, message, "fusermount3 is missing: install fuse3");
	return AFS_VERDICT(OK, message, "/dev/fuse opens");
}

static enum afs_verdict check_kernel(const struct afs_spec *spec G_GNUC_UNUSED, GString *message)
{
	struct utsname host;

	uname(&host);
	if (strverscmp(host.release, OLDEST_KERNEL) < 0)
		return AFS_VERDICT(WARNING, message, "Linux %s is older than " OLDEST_KERNEL ": upgrade it",
				   host.release);
	if (access("/proc/sys/kernel/seccomp", F_OK) < 0)
		return AFS_VERDICT(WARNING, message, "no sandboxes: Linux %s lacks CONFIG_SECCOMP_FILTER",
				   host.release);
	return AFS_VERDICT(OK, message, "Linux %s, with seccomp", host.release);
}

static enum afs_verdict check_runtime(const struct afs_spec *spec, GString *message)
{
	g_autofree char *path = NULL;
	g_autofree char *version = NULL;
	struct afs_error err;
	int status = 0;

	if (afs_runtime_find(spec->runtime, &path, &err) < 0)
		return AFS_VERDICT(WARNING, message, "no sandboxes: %s", err.msg);
	if (!g_spawn_sync(NULL, (char *[]){ path, "--version", NULL }, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL,
			  NULL, &version, NULL, &status, NULL) ||
	    status != 0)
		return AFS_VERDICT(WARNING, message, "no sandboxes: %s --version fails; install it again",
				   path);
	return AFS_VERDICT(OK, message, "%.*s", (int)strcspn(version, "\n"), version);
}

static enum afs_verdict check_cgroups(const struct afs_spec *spec, GString *message)
{
	AFS_AUTO(afs_cgroup) *cgroup = NULL;
	struct afs_error err, ignored;
	int rc = afs_cgroup_plan(spec, &cgroup, &err);

	if (rc == 0) {
		rc = afs_cgroup_make(cgroup, spec, &err);
		afs_cgroup_remove(cgroup, &ignored);
	}
	if (rc < 0)
		return AFS_VERDICT(WARNING, message, "no sandboxes: %s", err.msg);
	return AFS_VERDICT(OK, message, "processor time, memory and processes can be limited");
}

static bool can_make_namespaces(void)
{
	pid_t child = fork();
	int status = 0;

	/* In two steps, because AppArmor lets the first through and withholds the capabilities. */
	if (child == 0)
		_exit(unshare(CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS | CLONE_NEWNET) < 0);
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static const char *how_to_allow_namespaces(void)
{
	if (kernel_setting("user/max_user_namespaces") == 0)
		return "raise the sysctl user.max_user_namespaces";
	if (geteuid() != 0 && kernel_setting("kernel/unprivileged_userns_clone") == 0)
		return "set the sysctl kernel.unprivileged_userns_clone to 1";
	if (geteuid() != 0 && kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == 1)
		return "give agentfs an AppArmor profile that allows userns, or run as root";
	return "a container needs --privileged";
}

static enum afs_verdict check_user_namespaces(const struct afs_spec *spec G_GNUC_UNUSED, GString *message)
{
	struct afs_error err;

	if (!can_make_namespaces())
		return AFS_VERDICT(WARNING, message, "no sandboxes: they are refused; %s",
				   how_to_allow_namespaces());
	if (geteuid() != 0 && afs_stage_check_ids(&err) < 0)
		return AFS_VERDICT(WARNING, message, "no sandboxes: %s", err.msg);
	if (geteuid() != 0 && (!is_installed("newuidmap") || !is_installed("newgidmap")))
		return AFS_VERDICT(WARNING, message, "no sandboxes: newuidmap is missing; install uidmap");
	return AFS_VERDICT(OK, message, "they can be made");
}

static enum afs_verdict check_pid_max(const struct afs_spec *spec, GString *message)
{
	int64_t limit = kernel_setting("kernel/pid_max");
	uint64_t needed = spec->sandboxes_max * spec->pids;

	if (limit <= (int64_t)needed)
		return AFS_VERDICT(WARNING, message,
				   "%" PRIu64 " sandboxes of %" PRIu64
				   " processes could use up the host's %" PRId64
				   ": set the sysctl kernel.pid_max to 4194304, or lower max_sandboxes",
				   spec->sandboxes_max, spec->pids, limit);
	return AFS_VERDICT(OK, message, "%" PRId64 ", and sandboxes may take %" PRIu64, limit, needed);
}

static enum afs_verdict check_local_cache(const struct afs_spec *spec G_GNUC_UNUSED, GString *message)
{
	if (geteuid() != 0)
		return AFS_VERDICT(OK, message, "without root, /cache is in memory");
	if (access(AFS_SCRATCH_LOOP_CONTROL, R_OK | W_OK) < 0)
		return AFS_VERDICT(WARNING, message,
				   "no sandboxes: /cache needs loop devices; run modprobe loop");
	if (access(AFS_SCRATCH_MKFS, X_OK) < 0)
		return AFS_VERDICT(WARNING, message,
				   "no sandboxes: /cache needs mkfs.ext4; install e2fsprogs");
	return AFS_VERDICT(OK, message, "/cache is on disk");
}

static const struct {
	const char *name;
	enum afs_verdict (*run)(const struct afs_spec *spec, GString *message);
} checks[] = {
	{ "fuse", check_fuse },
	{ "kernel", check_kernel },
	{ "runtime", check_runtime },
	{ "cgroups", check_cgroups },
	{ "user_namespaces", check_user_namespaces },
	{ "pid_max", check_pid_max },
	{ "local_cache", check_local_cache },
};

void afs_doctor_check_host(const struct afs_settings *settings, GArray *findings)
{
	AFS_AUTO(afs_spec) *spec = afs_spec_new();
	struct afs_error err;

	if (afs_spec_configure(spec, settings, &err) < 0) {
		struct afs_finding finding = { "configuration", AFS_VERDICT_FAILED, g_strdup(err.msg) };

		g_array_append_val(findings, finding);
	}
	afs_spec_name(spec);
	for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
		GString *message = g_string_new(NULL);
		struct afs_finding finding = { .check = checks[i].name,
					       .verdict = checks[i].run(spec, message) };

		finding.message = g_string_free(message, FALSE);
		g_array_append_val(findings, finding);
	}
}
