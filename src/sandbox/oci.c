#include "sandbox/oci.h"

#include <inttypes.h>

#include "sandbox/root/root.h"
#include "sandbox/root/seccomp.h"
#include "sandbox/share.h"

#define MASKED                                                                                               \
	"/proc/acpi /proc/asound /proc/cmdline /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats " \
	"/proc/sched_debug /proc/scsi /proc/timer_list"
#define READ_ONLY "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"
/* Empty files take memory too. */
#define BYTES_PER_INODE 4096

/* When the host runs out of memory, sandboxes go first. */
enum {
	OOM_SCORE = 900
};

static json_t *rlimit(const char *type, uint64_t value)
{
	return json_pack("{s:s, s:I, s:I}", "type", type, "soft", (json_int_t)value, "hard",
			 (json_int_t)value);
}

static json_t *process(const struct afs_spec *spec)
{
	json_t *limits = json_pack("[o]", rlimit("RLIMIT_CORE", 0));

	if (afs_spec_is_gvisor(spec))
		json_array_append_new(limits, rlimit("RLIMIT_NPROC", spec->pids));
	return json_pack("{s:{s:i, s:i}, s:[s], s:[], s:s, s:{}, s:b, s:i, s:o}", "user", "uid",
			 AFS_SANDBOX_UID, "gid", AFS_SANDBOX_UID, "args", AFS_STAGE_INIT, "env", "cwd", "/",
			 "capabilities", "noNewPrivileges", true, "oomScoreAdj", OOM_SCORE, "rlimits",
			 limits);
}

/* Runtimes set a container up as its root, so that needs an id too. */
static json_t *id_mappings(uid_t host_id)
{
	return json_pack("[{s:i, s:I, s:i}, {s:i, s:I, s:i}]", "containerID", 0, "hostID",
			 (json_int_t)host_id - 1, "size", 1, "containerID", AFS_SANDBOX_UID, "hostID",
			 (json_int_t)host_id, "size", 1);
}

static json_t *namespaces(void)
{
	static const char *const types[] = { "user", "mount", "pid", "network", "ipc", "uts", "cgroup" };
	json_t *list = json_array();

	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		json_array_append_new(list, json_pack("{s:s}", "type", types[i]));
	return list;
}

static void add_bind(json_t *mounts, const char *source, const char *target, bool read_only)
{
	json_array_append_new(mounts, json_pack("{s:s, s:s, s:s, s:[s, s, s, s*]}", "type", "bind", "source",
						source, "destination", target, "options", "rbind", "nosuid",
						"nodev", read_only ? "ro" : NULL));
}

static json_t *words(const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text, " ", -1);
	json_t *list = json_array();

	for (char **part = parts; *part; part++)
		json_array_append_new(list, json_string(*part));
	return list;
}

static void add_special(json_t *mounts, const char *type, const char *target, const char *options)
{
	json_array_append_new(mounts, json_pack("{s:s, s:s, s:s, s:o}", "type", type, "source", type,
						"destination", target, "options", words(options)));
}

static void add_tmpfs(json_t *mounts, const char *target, uint64_t bytes)
{
	g_autofree char *options = g_strdup_printf(
		"nosuid nodev mode=1777 size=%" PRIu64 " nr_inodes=%" PRIu64, bytes, bytes / BYTES_PER_INODE);

	add_special(mounts, "tmpfs", target, options);
}

static json_t *mounts(const struct afs_spec *spec, const struct afs_stage *stage, const json_t *root,
		      const GPtrArray *shares)
{
	g_autofree char *named = g_build_filename(AFS_SANDBOX_WORKSPACES, spec->id, NULL);
	json_t *list = json_array();

	add_special(list, "proc", "/proc", "nosuid nodev noexec");
	add_special(list, "tmpfs", "/dev", "nosuid noexec mode=755 size=65536");
	add_special(list, "devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 max=256");
	/* Node, Java and Go size themselves by the limits that they find there. The rest of /sys stays out.
	 */
	if (!afs_spec_is_gvisor(spec)) {
		add_special(list, "tmpfs", "/sys", "nosuid nodev noexec ro mode=755 size=4096");
		add_special(list, "cgroup", "/sys/fs/cgroup", "nosuid nodev noexec ro");
	}
	add_tmpfs(list, "/dev/shm", spec->shm_bytes);
	add_tmpfs(list, "/tmp", spec->tmp_bytes);
	json_array_extend(list, json_object_get(root, "mounts"));
	add_bind(list, stage->workspaces, AFS_SANDBOX_WORKSPACES, false);
	if (afs_spec_is_gvisor(spec)) {
		add_bind(list, stage->workspace, named, false);
		add_bind(list, stage->workspace, AFS_SANDBOX_WORKDIR, false);
	}
	for (guint i = 0; i < shares->len; i++) {
		const struct afs_share *share = shares->pdata[i];

		add_bind(list, share->mount_point, share->path, !share->writable);
	}
	return list;
}

json_t *afs_oci_config(const struct afs_spec *spec, const struct afs_stage *stage, const json_t *root,
		       const GPtrArray *shares, const char *cgroup_path)
{
	json_t *isolation = json_pack("{s:o, s:o, s:o, s:s, s:o, s:o, s:o}", "namespaces", namespaces(),
				      "uidMappings", id_mappings(stage->host_id), "gidMappings",
				      id_mappings(stage->host_id), "cgroupsPath", cgroup_path, "seccomp",
				      afs_seccomp_profile(afs_spec_is_gvisor(spec)), "maskedPaths",
				      words(MASKED), "readonlyPaths", words(READ_ONLY));

	/* The root is read-only already. gVisor fails to make it so again, as it would drop nosuid. */
	return json_pack("{s:s, s:s, s:{s:O, s:b}, s:o, s:o, s:o}", "ociVersion", "1.0.2", "hostname",
			 AFS_SANDBOX_HOSTNAME, "root", "path", json_object_get(root, "root"), "readonly",
			 false, "process", process(spec), "mounts", mounts(spec, stage, root, shares),
			 "linux", isolation);
}
