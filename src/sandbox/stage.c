#include "sandbox/stage.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/mount_table.h"
#include "base/program.h"
#include "base/system.h"

/* Above every range that distributions and systemd give out. */
#define FIRST_HOST_ID 0x70000000U
#define HOST_IDS 0x0f000000U
#define IDS_EACH 2
#define ROOTLESS_FIX "or run as root"

struct id_range {
	uid_t first, count;
};

/* Gives the first of a pair of ids that no other sandbox has. The claim is a socket's abstract name, which
 * holds across state directories and ends with its last process. Other network namespaces do not see it, so
 * the search starts at random. */
static int claim_pair(const char *kind, struct id_range range, int *ret_fd, uid_t *ret, struct afs_error *err)
{
	AFS_AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	uint32_t pairs = range.count / IDS_EACH, start = 0;

	afs_system.random(&start, sizeof(start));
	for (uint64_t i = 0; i < pairs; i++) {
		struct sockaddr_un name = { .sun_family = AF_UNIX };

		*ret = range.first + (uid_t)((start + i) % pairs) * IDS_EACH;
		g_snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "agentfs-%s-%u", kind, *ret);
		if (fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof(name)) == 0) {
			*ret_fd = g_steal_fd(&fd);
			return 0;
		}
		if (errno != EADDRINUSE)
			return afs_fail_errno(err, "claim a %s for the sandbox", kind);
	}
	return afs_fail(err, EUSERS,
			"other sandboxes have all %u of your subordinate %ss: remove one, or have root widen "
			"your range in /etc/sub%s",
			range.count, kind, kind);
}

static int read_subordinates(const char *path, struct id_range *ret, struct afs_error *err)
{
	g_autofree char *text = NULL;
	g_autofree char *uid = g_strdup_printf("%u", geteuid());

	g_file_get_contents(path, &text, NULL, NULL);

	char *rest = text;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		g_auto(GStrv) fields = g_strsplit(line, ":", -1);
		guint64 first = 0, count = 0;

		if (g_strv_length(fields) == 3 &&
		    (g_str_equal(fields[0], g_get_user_name()) || g_str_equal(fields[0], uid)) &&
		    g_ascii_string_to_unsigned(fields[1], 10, 1, UINT32_MAX, &first, NULL) &&
		    g_ascii_string_to_unsigned(g_strchomp(fields[2]), 10, IDS_EACH, UINT32_MAX, &count,
					       NULL)) {
			*ret = (struct id_range){ (uid_t)first, (uid_t)count };
			return 0;
		}
	}
	return afs_fail(err, EPERM,
			"%s gives you no ids for a sandbox: have root run usermod --add-subuids FIRST-LAST "
			"--add-subgids FIRST-LAST %s, " ROOTLESS_FIX,
			path, g_get_user_name());
}

int afs_stage_check_ids(struct afs_error *err)
{
	struct id_range ids;

	return read_subordinates("/etc/subuid", &ids, err) ?: read_subordinates("/etc/subgid", &ids, err);
}

static bool map_ids(const char *program, pid_t pid, uid_t own, uid_t subordinate)
{
	g_autofree char *command =
		g_strdup_printf("%s %d 0 %u 1 1 %u %d", program, pid, own, subordinate, IDS_EACH);
	int status = 0;

	return g_spawn_command_line_sync(command, NULL, NULL, &status, NULL) && status == 0;
}

/* Only a process that stays outside the namespace can have its ids mapped. */
static int become_root(struct afs_stage *stage, struct afs_error *err)
{
	struct id_range uids = { 0 }, gids = { 0 };
	uid_t uid = 0, gid = 0;
	int go[2], status = 0;
	char byte = 0;

	if (read_subordinates("/etc/subuid", &uids, err) < 0 ||
	    read_subordinates("/etc/subgid", &gids, err) < 0 ||
	    claim_pair("uid", uids, &stage->uid_claim_fd, &uid, err) < 0 ||
	    claim_pair("gid", gids, &stage->gid_claim_fd, &gid, err) < 0)
		return afs_error_result(err);

	pid_t self = getpid(), mapper = pipe2(go, O_CLOEXEC) < 0 ? -1 : fork();

	if (mapper < 0)
		return afs_fail_errno(err, "start newuidmap");
	if (mapper == 0) {
		close(go[1]);
		_exit(!(read(go[0], &byte, 1) == 1 && map_ids("newuidmap", self, geteuid(), uid) &&
			map_ids("newgidmap", self, getegid(), gid)));
	}

	int code = unshare(CLONE_NEWUSER) < 0 || write(go[1], &byte, 1) < 0 ? errno : 0;

	close(go[0]);
	close(go[1]);
	waitpid(mapper, &status, 0);
	if (code)
		return afs_fail(err, code,
				"this host refuses you a user namespace (%s): have them allowed "
				"(agentfs doctor says how), " ROOTLESS_FIX,
				g_strerror(code));
	if (status != 0)
		return afs_fail(err, EPERM,
				"newuidmap or newgidmap is missing or failed: install uidmap, " ROOTLESS_FIX);
	stage->host_id = IDS_EACH;
	stage->real_host_id = uid + 1;
	return 0;
}

static int claim_host_ids(struct afs_stage *stage, struct afs_error *err)
{
	uid_t first = 0;

	if (claim_pair("uid", (struct id_range){ FIRST_HOST_ID, HOST_IDS }, &stage->uid_claim_fd, &first,
		       err) < 0)
		return afs_error_result(err);
	stage->host_id = stage->real_host_id = first + 1;
	return 0;
}

/* Our copy of somebody's mount would keep its daemon running after they unmount it. */
static void release_other_mounts(const struct afs_spec *spec)
{
	g_autoptr(GPtrArray) table = NULL;
	struct afs_error ignored;

	for (guint i = afs_mount_table_read(&table, &ignored) == 0 ? table->len : 0; i-- > 0;) {
		const struct afs_mount *other = table->pdata[i];

		if (afs_mount_is_ours(other) &&
		    !(spec->image_dir && afs_path_is_within(spec->image_dir, other->dir)))
			umount2(other->dir, MNT_DETACH | UMOUNT_NOFOLLOW);
	}
}

static int mount_tmpfs(const char *dir, struct afs_error *err)
{
	struct stat st;

	if ((mkdir(dir, 0755) < 0 && errno != EEXIST) || lstat(dir, &st) < 0)
		return afs_fail_errno(err, "make %s", dir);
	if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid())
		return afs_fail(err, EEXIST, "%s is not a directory of yours: remove it", dir);
	if (mount("agentfs", dir, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
		return afs_fail_errno(err, "mount a tmpfs on %s", dir);
	return 0;
}

static int bind_path(const char *source, const char *target, struct afs_error *err)
{
	return mount(source, target, NULL, MS_BIND | MS_REC, NULL) < 0
		       ? afs_fail_errno(err, "bind %s", source)
		       : 0;
}

static int make_read_only(const char *path, struct afs_error *err)
{
	if (mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
		return afs_fail_errno(err, "make %s read-only", path);
	return 0;
}

static int furnish(const struct afs_stage *stage, struct afs_error *err)
{
	if (mount_tmpfs(stage->dir, err) < 0 || mount_tmpfs(stage->workspaces, err) < 0)
		return afs_error_result(err);
	if (mount(NULL, stage->workspaces, NULL, MS_SHARED, NULL) < 0 || mkdir(stage->workspace, 0555) < 0 ||
	    mkdir(stage->current, 0555) < 0)
		return afs_fail_errno(err, "prepare %s", stage->dir);
	return make_read_only(stage->workspaces, err);
}

int afs_stage_seal_root(const char *root, struct afs_error *err)
{
	g_autofree char *program = afs_program_path("agentfs-init");
	g_autofree char *target = g_strconcat(root, AFS_STAGE_INIT, NULL);

	/* An image may have anything under that name, a link included. */
	unlink(target);
	if (mknod(target, S_IFREG | 0555, 0) < 0)
		return afs_fail_errno(err, "make " AFS_STAGE_INIT " in the sandbox's root");
	return bind_path(program, target, err) ?: make_read_only(target, err) ?: bind_path(root, root, err) ?: make_read_only(root, err);
}

int afs_stage_enter(struct afs_stage *stage, const struct afs_spec *spec, struct afs_error *err)
{
	stage->rootless = geteuid() != 0;
	stage->dir = stage->rootless ? g_strdup_printf("/tmp/agentfs-stage-%u", geteuid())
				     : g_strdup("/run/agentfs-stage");
	stage->workspaces = g_build_filename(stage->dir, "workspace", NULL);
	stage->workspace = g_build_filename(stage->workspaces, spec->id, NULL);
	stage->current = g_build_filename(stage->workspaces, "current", NULL);
	if ((stage->rootless ? become_root(stage, err) : claim_host_ids(stage, err)) < 0)
		return afs_error_result(err);
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return afs_fail(
			err, errno,
			"cannot make a mount namespace (%s): in a container, a sandbox needs --privileged",
			g_strerror(errno));
	release_other_mounts(spec);
	return furnish(stage, err);
}

int afs_stage_bind_current(const struct afs_stage *stage, struct afs_error *err)
{
	return bind_path(stage->workspace, stage->current, err);
}

void afs_stage_clear(struct afs_stage *stage)
{
	afs_closep(&stage->uid_claim_fd);
	afs_closep(&stage->gid_claim_fd);
	g_free(stage->dir);
	g_free(stage->workspaces);
	g_free(stage->workspace);
	g_free(stage->current);
}
