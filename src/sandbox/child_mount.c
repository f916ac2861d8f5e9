#include "sandbox/child_mount.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/mount_table.h"
#include "base/program.h"
#include "control/control.h"

#define BYTES_PER_INODE 4096
#define COMPLAINT_BYTES 2048
#define PROGRAM_PREFIX "agentfs: "

int afs_sandbox_log_open(const struct afs_spec *spec, struct afs_error *err)
{
	g_autofree char *path = afs_log_path(spec->state_dir, spec->id);
	g_autofree char *dir = g_path_get_dirname(path);
	int fd = g_mkdir_with_parents(dir, 0700) < 0
			 ? -1
			 : open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	return fd < 0 ? afs_fail_errno(err, "open the log %s", path) : fd;
}

char *afs_last_complaint(int fd, off_t offset)
{
	char text[COMPLAINT_BYTES + 1] = "";
	struct stat st;

	if (fstat(fd, &st) < 0 ||
	    pread(fd, text, COMPLAINT_BYTES, MAX(offset, st.st_size - COMPLAINT_BYTES)) < 0)
		return g_strdup("");

	/* Advice to read --help follows a usage error. */
	const char *own = g_strrstr(g_strchomp(text), PROGRAM_PREFIX), *last = strrchr(text, '\n');
	const char *line = own ? own + strlen(PROGRAM_PREFIX) : last ? last + 1 : text;

	return g_strndup(line, strcspn(line, "\n"));
}

static void end_with_parent(void *parent)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != *(const pid_t *)parent)
		_exit(EXIT_FAILURE);
}

static void add_copies(GPtrArray *words, const GPtrArray *more)
{
	for (guint i = 0; more && i < more->len; i++)
		g_ptr_array_add(words, g_strdup(more->pdata[i]));
}

int afs_child_mount_start(struct afs_child_mount *mount, const struct afs_spec *spec,
			  const struct afs_stage *stage, const GPtrArray *first, const GPtrArray *last,
			  struct afs_error *err)
{
	g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GError) error = NULL;
	pid_t self = getpid();

	g_ptr_array_add(argv, afs_program_path("mount.agentfs"));
	add_copies(argv, first);
	add_copies(argv, spec->store_options);
	g_ptr_array_add(argv, g_strconcat("--state-dir=", spec->state_dir, NULL));
	g_ptr_array_add(argv, g_strdup_printf("--options=foreground,idmap=user,uid=%u,gid=%u", stage->host_id,
					      stage->host_id));
	g_ptr_array_add(argv, g_strdup("--json"));
	add_copies(argv, last);
	g_ptr_array_add(argv, NULL);
	mount->log_fd = mount->log_fd ?: STDERR_FILENO;
	mount->log_start = lseek(mount->log_fd, 0, SEEK_END);
	if (!g_spawn_async_with_pipes_and_fds(NULL, (const char *const *)argv->pdata, NULL,
					      G_SPAWN_DO_NOT_REAP_CHILD, end_with_parent, &self, -1, -1,
					      mount->log_fd == STDERR_FILENO ? -1 : mount->log_fd, NULL, NULL,
					      0, &mount->pid, NULL, &mount->announce_fd, NULL, &error))
		return afs_fail(err, ENOEXEC, "%s", error->message);
	return 0;
}

int afs_child_mount_start_workspace(struct afs_child_mount *mount, const struct afs_spec *spec,
				    const struct afs_stage *stage, struct afs_error *err)
{
	g_autoptr(GPtrArray) first = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) last = g_ptr_array_new_with_free_func(g_free);

	/* Empty files cost the daemon and the host's disk too. First, so that --mount-options may differ. */
	g_ptr_array_add(first, g_strdup_printf("--options=quota_inodes=%" PRIu64,
					       spec->quota_bytes / BYTES_PER_INODE));
	for (guint i = 0; i < spec->mount_options->len; i++)
		g_ptr_array_add(first, g_strconcat("--options=", spec->mount_options->pdata[i], NULL));
	g_ptr_array_add(last, g_strconcat("--store=", spec->store, NULL));
	g_ptr_array_add(last, g_strdup_printf("--quota=%" PRIu64, spec->quota_bytes));
	if (spec->fork_of)
		g_ptr_array_add(last, g_strconcat("--from=", spec->fork_of, NULL));
	g_ptr_array_add(last, g_strdup(spec->id));
	g_ptr_array_add(last, g_strdup(stage->workspace));
	return afs_child_mount_start(mount, spec, stage, first, last, err);
}

bool afs_child_mount_has_ended(struct afs_child_mount *mount)
{
	if (!mount->control_dir || mount->pid <= 0 || waitpid(mount->pid, NULL, WNOHANG) <= 0)
		return false;
	mount->pid = 0;
	return true;
}

static void reap(struct afs_child_mount *mount)
{
	if (mount->pid > 0)
		TEMP_FAILURE_RETRY(waitpid(mount->pid, NULL, 0));
	mount->pid = 0;
}

int afs_child_mount_await(struct afs_child_mount *mount, struct afs_error *err)
{
	g_autoptr(GPtrArray) table = NULL;

	mount->description = json_loadfd(mount->announce_fd, JSON_DISABLE_EOF_CHECK, NULL);
	if (!mount->description) {
		reap(mount);

		g_autofree char *complaint = afs_last_complaint(mount->log_fd, mount->log_start);

		return afs_fail(err, EIO, "%s",
				*complaint ? complaint : "the mount daemon died while starting");
	}
	if (afs_mount_table_read(&table, err) < 0)
		return afs_error_result(err);

	const char *point = afs_json_string(mount->description, "mount_point");
	const struct afs_mount *entry = point ? afs_mount_table_holding(table, point) : NULL;

	if (!entry || !afs_mount_is_ours(entry))
		return afs_fail(err, EIO, "a mount went away while the sandbox started");
	mount->control_dir = g_strdup(entry->source);
	return 0;
}

int afs_child_mount_finish(struct afs_child_mount *mount, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s}", "command", "umount");
	g_autoptr(json_t) reply = NULL;

	if (!mount->control_dir) {
		if (mount->pid > 0)
			kill(mount->pid, SIGTERM);
		return 0;
	}

	int rc = afs_control_call(mount->control_dir, request, false, &reply, err);
	bool died = rc == -ECONNREFUSED || rc == -ECONNRESET;

	if (rc == 0 || died)
		reap(mount);
	if (!died)
		return rc;
	afs_control_remove_dir(mount->control_dir);
	return afs_fail(err, EIO,
			"the mount daemon has ended; agentfs drain, or the session's next use on this host, "
			"saves anything that it had not");
}

void afs_child_mount_clear(struct afs_child_mount *mount)
{
	afs_closep(&mount->announce_fd);
	json_decref(mount->description);
	g_free(mount->control_dir);
}
