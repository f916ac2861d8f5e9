#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/system.h"
#include "sandbox/cgroup_internal.h"

#define PROCS "cgroup.procs"
#define DELEGATION_FIX                                                                                       \
	"run it under `systemd-run --scope -p Delegate=yes` (with --user if you are not root), or give "     \
	"--cgroup-parent a cgroup of yours that holds no process"
#define VERSION_1_FIX                                                                                        \
	"run as root with the cgroups writable, or have root give you a cgroup in each hierarchy and name "  \
	"it with --cgroup-parent"

enum {
	CPU_PERIOD_US = 100000,
	IO_WEIGHT = 10,
	FREEZE_WAIT_MS = 5000,
	KILL_WAIT_MS = 10000,
	/* gVisor counts the sandbox's processes itself. On the host each takes several threads, and it dies
	 * if it cannot have one. */
	GVISOR_THREADS_EACH = 4,
	GVISOR_THREADS_OWN = 512,
};

static const char *const required[] = { "cpu", "cpuacct", "memory", "pids", "freezer", NULL };

char *afs_cgroup_read(const char *dir, const char *file)
{
	g_autofree char *path = dir ? g_build_filename(dir, file, NULL) : NULL;
	char *text = NULL;

	return path && g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

int afs_cgroup_write(const char *dir, const char *file, const char *format, ...)
{
	va_list arguments;

	if (!dir)
		return -(errno = ENOENT);
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *path = g_build_filename(dir, file, NULL);
	AFS_AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

static bool has_text(const char *dir, const char *file, const char *wanted)
{
	g_autofree char *text = afs_cgroup_read(dir, file);

	return text && strstr(text, wanted);
}

/* Version 2 gives controllers only to the children of a cgroup that holds no process. If it holds only the
 * sandbox's own two, as a scope made for them does, they step into a child. */
static void vacate(const char *parent)
{
	g_autofree char *members = afs_cgroup_read(parent, PROCS);
	g_autofree char *leaf = g_build_filename(parent, "supervisor", NULL);
	g_auto(GStrv) pids = g_strsplit(members ? g_strchomp(members) : "", "\n", -1);

	for (char **pid = pids; *pid; pid++)
		if (getsid((pid_t)g_ascii_strtoll(*pid, NULL, 10)) != getsid(0))
			return;
	mkdir(leaf, 0755);
	for (char **pid = pids; *pid; pid++)
		afs_cgroup_write(leaf, PROCS, "%s", *pid);
}

static int enable_controllers(const struct afs_cgroup *cgroup, struct afs_error *err)
{
	static const char file[] = "cgroup.subtree_control", wanted[] = "+cpu +memory +pids";
	g_autofree char *parent = g_path_get_dirname(afs_cgroup_dir(cgroup, "memory"));
	int rc = afs_cgroup_write(parent, file, wanted);

	if (rc == -EBUSY) {
		vacate(parent);
		rc = afs_cgroup_write(parent, file, wanted);
	}
	if (rc < 0)
		return afs_fail(err, -rc, "limits cannot be enforced beneath %s (%s): " DELEGATION_FIX,
				parent,
				rc == -EBUSY    ? "other processes are in it"
				: rc == -ENOENT ? "it is missing, or lacks the cpu, memory or pids controller"
						: g_strerror(-rc));
	afs_cgroup_write(parent, file, "+io");
	return 0;
}

static int make_dir(const struct afs_cgroup *cgroup, const char *controller, struct afs_error *err)
{
	const char *dir = afs_cgroup_dir(cgroup, controller);

	if (!dir)
		return afs_fail(err, ENOTSUP, "limits cannot be enforced: mount the %s cgroup controller",
				controller);
	if (mkdir(dir, 0755) == 0 || errno == EEXIST)
		return 0;
	return afs_fail(err, errno, "limits cannot be enforced: cannot make %s (%s); %s", dir,
			g_strerror(errno), cgroup->v2 ? DELEGATION_FIX : VERSION_1_FIX);
}

/* With version 1, runc and crun also join the hierarchies that hold no limit, and fail if they cannot. */
static int check_all_hierarchies(const struct afs_cgroup *cgroup, struct afs_error *err)
{
	const char *controller = NULL;
	json_t *dir = NULL;

	json_object_foreach(cgroup->dirs, controller, dir)
	{
		g_autofree char *parent = g_path_get_dirname(json_string_value(dir));

		if (access(parent, W_OK) < 0 && errno != ENOENT)
			return afs_fail(err, errno,
					"the runtime cannot make its cgroup in %s (%s): " VERSION_1_FIX,
					parent, g_strerror(errno));
	}
	return 0;
}

/* Only some I/O schedulers have a weight, so this is the one limit that may be missing. */
static const char *weight_file(const struct afs_cgroup *cgroup)
{
	static const char *const files[] = { "io.weight", "io.bfq.weight", "blkio.weight",
					     "blkio.bfq.weight" };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (has_text(afs_cgroup_dir(cgroup, "blkio"), files[i], ""))
			return files[i];
	return NULL;
}

int afs_cgroup_make(const struct afs_cgroup *cgroup, const struct afs_spec *spec, struct afs_error *err)
{
	struct afs_error ignored;

	if (cgroup->v2 && enable_controllers(cgroup, err) < 0)
		return afs_error_result(err);
	for (const char *const *controller = required; *controller; controller++)
		if (make_dir(cgroup, *controller, err) < 0)
			return afs_error_result(err);
	if (!cgroup->v2 && !afs_spec_is_gvisor(spec) && check_all_hierarchies(cgroup, err) < 0)
		return afs_error_result(err);

	const char *weight = make_dir(cgroup, "blkio", &ignored) == 0 ? weight_file(cgroup) : NULL;

	if (weight)
		afs_cgroup_write(afs_cgroup_dir(cgroup, "blkio"), weight, "%d", IO_WEIGHT);
	return afs_cgroup_limit(cgroup, spec, err);
}

static int limit_memory_v1(const char *dir, uint64_t bytes)
{
	static const char memory[] = "memory.limit_in_bytes", with_swap[] = "memory.memsw.limit_in_bytes";

	/* The first may never pass the second, so which to write first depends on the direction. Where swap
	 * is not counted, a swappiness of 0 keeps the limit from pushing pages there. */
	afs_cgroup_write(dir, with_swap, "%" PRIu64, bytes);

	int rc = afs_cgroup_write(dir, memory, "%" PRIu64, bytes)
			 ?: afs_cgroup_write(dir, with_swap, "%" PRIu64, bytes);

	return rc == -ENOENT ? afs_cgroup_write(dir, "memory.swappiness", "0") : rc;
}

static int limit_memory(const struct afs_cgroup *cgroup, uint64_t bytes, struct afs_error *err)
{
	const char *dir = afs_cgroup_dir(cgroup, "memory");
	struct sysinfo host = { 0 };
	int rc = cgroup->v2 ? afs_cgroup_write(dir, "memory.max", "%" PRIu64, bytes)
			    : limit_memory_v1(dir, bytes);

	if (rc == -EBUSY)
		return afs_fail(err, EBUSY,
				"the sandbox uses more memory than that; end some of its processes first");
	if (rc < 0)
		return afs_fail(err, -rc, "cannot limit memory in %s: %s", dir, g_strerror(-rc));
	if (cgroup->v2 && afs_cgroup_write(dir, "memory.swap.max", "0") < 0 && sysinfo(&host) == 0 &&
	    host.totalswap)
		return afs_fail(err, ENOTSUP,
				"swap cannot be limited: boot with swapaccount=1, or turn swap off");
	return 0;
}

static int limit_cpu(const struct afs_cgroup *cgroup, uint64_t millicpus, struct afs_error *err)
{
	const char *dir = afs_cgroup_dir(cgroup, "cpu");
	uint64_t quota_us = millicpus * CPU_PERIOD_US / 1000;
	int rc = cgroup->v2 ? afs_cgroup_write(dir, "cpu.max", "%" PRIu64 " %d", quota_us, CPU_PERIOD_US)
			    : afs_cgroup_write(dir, "cpu.cfs_quota_us", "%" PRIu64, quota_us);

	if (rc < 0)
		return afs_fail(err, -rc, "cannot limit processor time in %s (%s): %s", dir, g_strerror(-rc),
				rc == -ENOENT ? "use a kernel with CONFIG_CFS_BANDWIDTH"
					      : "give --cpus no more than the cgroups above it have");
	return 0;
}

int afs_cgroup_limit(const struct afs_cgroup *cgroup, const struct afs_spec *spec, struct afs_error *err)
{
	const char *dir = afs_cgroup_dir(cgroup, "pids");
	uint64_t pids =
		afs_spec_is_gvisor(spec) ? spec->pids * GVISOR_THREADS_EACH + GVISOR_THREADS_OWN : spec->pids;

	if (limit_memory(cgroup, spec->memory_bytes, err) < 0 || limit_cpu(cgroup, spec->millicpus, err) < 0)
		return afs_error_result(err);
	if (afs_cgroup_write(dir, "pids.max", "%" PRIu64, pids) < 0)
		return afs_fail_errno(err, "cannot limit processes in %s", dir);
	return 0;
}

char **afs_cgroup_entrances(const struct afs_cgroup *cgroup)
{
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();
	const char *controller = NULL;
	json_t *dir = NULL;

	json_object_foreach(cgroup->dirs, controller, dir)
	{
		g_autofree char *file = g_build_filename(json_string_value(dir), PROCS, NULL);

		if (access(file, F_OK) == 0)
			g_strv_builder_add(files, file);
	}
	return g_strv_builder_end(files);
}

int afs_cgroup_check_joined(const struct afs_cgroup *cgroup, struct afs_error *err)
{
	for (const char *const *controller = required; *controller; controller++)
		if (!has_text(afs_cgroup_dir(cgroup, *controller), PROCS, "\n"))
			return afs_fail(
				err, EPERM,
				"limits cannot be enforced: the runtime did not join %s; " DELEGATION_FIX,
				afs_cgroup_dir(cgroup, *controller));
	return 0;
}

static int ask_to_freeze(const struct afs_cgroup *cgroup, bool frozen)
{
	const char *dir = afs_cgroup_dir(cgroup, "freezer");

	return cgroup->v2 ? afs_cgroup_write(dir, "cgroup.freeze", "%d", frozen)
			  : afs_cgroup_write(dir, "freezer.state", "%s", frozen ? "FROZEN" : "THAWED");
}

int afs_cgroup_freeze(const struct afs_cgroup *cgroup, bool frozen, struct afs_error *err)
{
	const char *dir = afs_cgroup_dir(cgroup, "freezer");
	int64_t until_ms = afs_system.monotonic_ms() + FREEZE_WAIT_MS;

	do {
		if (ask_to_freeze(cgroup, frozen) < 0)
			return afs_fail_errno(err, "%s %s", frozen ? "freeze" : "thaw", dir);
		if (!frozen || (cgroup->v2 ? has_text(dir, "cgroup.events", "frozen 1")
					   : has_text(dir, "freezer.state", "FROZEN")))
			return 0;
		afs_system.sleep_ms(1);
	} while (afs_system.monotonic_ms() < until_ms);
	ask_to_freeze(cgroup, false);
	return afs_fail(err, ETIMEDOUT,
			"a process would not stop, so the sandbox runs on; it may be waiting for the store");
}

static void kill_members(const char *dir)
{
	g_autofree char *members =
		afs_cgroup_write(dir, "cgroup.kill", "1") < 0 ? afs_cgroup_read(dir, PROCS) : NULL;
	char *rest = members;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		pid_t pid = (pid_t)g_ascii_strtoll(line, NULL, 10);

		if (pid > 0)
			kill(pid, SIGKILL);
	}
}

/* The first directory that is still in use, or NULL. */
static const char *try_removing(const struct afs_cgroup *cgroup)
{
	const char *controller = NULL;
	json_t *value = NULL;

	json_object_foreach(cgroup->dirs, controller, value)
	{
		const char *dir = json_string_value(value);

		if (dir && rmdir(dir) < 0 && errno == EBUSY)
			return dir;
	}
	return NULL;
}

int afs_cgroup_remove(const struct afs_cgroup *cgroup, struct afs_error *err)
{
	int64_t until_ms = afs_system.monotonic_ms() + KILL_WAIT_MS;

	for (const char *busy; (busy = try_removing(cgroup)); afs_system.sleep_ms(1)) {
		if (afs_system.monotonic_ms() > until_ms)
			return afs_fail(err, EBUSY, "a process in %s will not die", busy);
		kill_members(busy);
		/* With version 1 a frozen process dies only when thawed. */
		ask_to_freeze(cgroup, false);
	}
	return 0;
}

/* The number after key, or with no key the file's first. -1 if there is none. */
static int64_t read_number(const struct afs_cgroup *cgroup, const char *controller, const char *file,
			   const char *key)
{
	g_autofree char *text = afs_cgroup_read(afs_cgroup_dir(cgroup, controller), file);
	char *rest = text;

	for (char *line; (line = strsep(&rest, "\n"));) {
		if (key && (!g_str_equal(strsep(&line, " "), key) || !line))
			continue;
		line += strcspn(line, G_CSET_DIGITS);
		return *line ? g_ascii_strtoll(line, NULL, 10) : -1;
	}
	return -1;
}

uint64_t afs_cgroup_oom_kills(const struct afs_cgroup *cgroup)
{
	int64_t kills = read_number(cgroup, "memory", cgroup->v2 ? "memory.events" : "memory.oom_control",
				    "oom_kill");

	return (uint64_t)MAX(kills, 0);
}

json_t *afs_cgroup_stats(const struct afs_cgroup *cgroup)
{
	/* clang-format off */
	static const struct {
		const char *name, *controller;
		struct source { const char *file, *key; int64_t divisor; } v1, v2;
	} figures[] = {
		{ "cpu_ms", "cpuacct", { "cpuacct.usage", NULL, 1000000 }, { "cpu.stat", "usage_usec", 1000 } },
		{ "cpu_throttled_ms", "cpu",
		  { "cpu.stat", "throttled_time", 1000000 }, { "cpu.stat", "throttled_usec", 1000 } },
		{ "memory_bytes", "memory", { "memory.usage_in_bytes", NULL, 1 }, { "memory.current", NULL, 1 } },
		{ "memory_peak_bytes", "memory",
		  { "memory.max_usage_in_bytes", NULL, 1 }, { "memory.peak", NULL, 1 } },
		{ "pids", "pids", { "pids.current", NULL, 1 }, { "pids.current", NULL, 1 } },
		{ "pids_refused", "pids", { "pids.events", "max", 1 }, { "pids.events", "max", 1 } },
	};
	/* clang-format on */
	json_t *stats = json_pack("{s:I}", "oom_kills", (json_int_t)afs_cgroup_oom_kills(cgroup));

	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
		const struct source *source = cgroup->v2 ? &figures[i].v2 : &figures[i].v1;
		int64_t number = read_number(cgroup, figures[i].controller, source->file, source->key);

		json_object_set_new(stats, figures[i].name,
				    number < 0 ? json_null() : json_integer(number / source->divisor));
	}
	return stats;
}

json_t *afs_cgroup_describe(const struct afs_cgroup *cgroup)
{
	const char *file = weight_file(cgroup);
	int64_t weight = file ? read_number(cgroup, "blkio", file, NULL) : -1;

	return json_pack("{s:i, s:s, s:o, s:o}", "version", cgroup->v2 ? 2 : 1, "name", cgroup->name,
			 "directories", json_deep_copy(cgroup->dirs), "io_weight",
			 weight < 0 ? json_null() : json_integer(weight));
}
