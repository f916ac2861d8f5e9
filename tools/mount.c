#include "mount.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/idmap.h"
#include "base/log.h"
#include "base/mount_table.h"
#include "control/control.h"
#include "fs/daemon.h"
#include "fs/mount_point.h"
#include "shared/locks.h"
#include "workspace/session_id.h"

#define WORKSPACES "/workspace"
#define SHARED_SCHEME "s3://"

static char *default_mount_point(const char *ref)
{
	g_autofree char *shared = g_build_filename(WORKSPACES, ref, NULL);

	if (access(g_file_test(WORKSPACES, G_FILE_TEST_EXISTS) ? WORKSPACES : "/", W_OK) == 0)
		return g_steal_pointer(&shared);
	return g_build_filename(g_get_home_dir(), WORKSPACES, ref, NULL);
}

static void announce(const struct afs_daemon *daemon, const char *ref, bool as_json)
{
	g_autoptr(json_t) mount = afs_daemon_describe(daemon);

	if (as_json)
		print_json(mount);
	else if (is_shared(mount))
		print_line("mounted %s%s at %s", text_of(mount, "store"),
			   json_is_true(json_object_get(mount, "read_only")) ? " read-only" : "",
			   text_of(mount, "mount_point"));
	else
		print_line("%s session %s in %s, mounted%s at %s",
			   json_is_true(json_object_get(mount, "created")) ? "created" : "resumed", ref,
			   text_of(mount, "store"),
			   json_is_true(json_object_get(mount, "read_only")) ? " read-only" : "",
			   text_of(mount, "mount_point"));
	if (*text_of(mount, "why_read_only"))
		afs_log("read-only, because %s", text_of(mount, "why_read_only"));
	if (!as_json && *text_of(mount, "inputs_error"))
		print_line("%s", text_of(mount, "inputs_error"));
	if (!as_json && *text_of(mount, "rescued"))
		print_line("not all that the last mount here left could go into the session; %s",
			   text_of(mount, "rescued"));
	/* The mount stands whether or not anyone reads this. */
	fflush(stdout);
	clearerr(stdout);
}

static int serve(const struct invocation *invocation, const struct afs_daemon_config *config, int ready_fd,
		 int failure_status)
{
	AFS_AUTO(afs_daemon) *daemon = NULL;
	struct afs_error err;

	if (afs_daemon_start(config, &daemon, &err) < 0)
		return report_error(&err, failure_status);
	announce(daemon, invocation->operands->pdata[0], invocation->json);
	if (!invocation->settings.foreground) {
		prctl(PR_SET_PDEATHSIG, 0);
		afs_daemon_detach(daemon);
		G_GNUC_UNUSED ssize_t written = write(ready_fd, "", 1);

		close(ready_fd);
	}
	return afs_daemon_run(daemon) < 0 ? failure_status : EXIT_SUCCESS;
}

/* The daemon prints its own success or failure, since it shares our terminal until it is ready. */
static int await_daemon(pid_t pid, int ready_fd, int failure_status)
{
	struct afs_error err;
	char byte = 0;
	int status = 0;

	if (TEMP_FAILURE_RETRY(read(ready_fd, &byte, 1)) == 1)
		return EXIT_SUCCESS;
	if (waitpid(pid, &status, 0) == pid && WIFSIGNALED(status)) {
		afs_error_set(&err, EINTR, 0, "the daemon ended while mounting: %s",
			      g_strsignal(WTERMSIG(status)));
		report_error(&err, failure_status);
	}
	return failure_status;
}

static int serve_in_background(const struct invocation *invocation, const struct afs_daemon_config *config,
			       int failure_status)
{
	struct afs_error err;
	int ready[2] = { -1, -1 };
	pid_t pid = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();

	if (pid < 0) {
		afs_error_set(&err, errno, 1, "start the daemon");
		return report_error(&err, failure_status);
	}
	if (pid > 0) {
		AFS_AUTO_FD int ready_fd = ready[0];

		close(ready[1]);
		return await_daemon(pid, ready_fd, failure_status);
	}

	/* A mount command that is killed must not be followed by a mount. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	close(ready[0]);
	return serve(invocation, config, ready[1], failure_status);
}

/* Otherwise one of the daemon's files would take the place of a closed stream, and be overwritten. */
static void fill_standard_streams(void)
{
	int fd = 0;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	afs_closep(&fd);
}

static void close_all_but(int kept_fd)
{
	for (int fd = STDERR_FILENO + 1; fd < kept_fd && fd < getdtablesize(); fd++)
		close(fd);
	closefrom(MAX(kept_fd, STDERR_FILENO) + 1);
}

static int check_arguments(const struct afs_daemon_config *config, struct afs_error *err)
{
	struct afs_idmap idmap;

	return afs_mount_point_check(config->mount_point, err)
		       ?: afs_idmap_choose(config->settings, geteuid(), getegid(), &idmap, err);
}

/* For a shared mount, whose source is its store. */
static int open_shared_stores(struct invocation *invocation, struct afs_store **ret,
			      struct afs_store **ret_bucket, struct afs_error *err)
{
	struct afs_settings *settings = &invocation->settings;
	const char *url = invocation->operands->pdata[0];
	g_autofree char *segments = g_strconcat(url, "/", NULL);

	if (invocation->operands->len < 2)
		return afs_fail(err, EINVAL, "give the directory to mount %s on", url);
	if (strstr(segments + strlen(SHARED_SCHEME), "/_agentfs/"))
		return afs_fail(
			err, EINVAL,
			"_agentfs/ holds sessions and locks, not plain objects: mount a session by its id");
	if (afs_settings_set(settings, afs_setting_find("store"), url, err) < 0 ||
	    open_store(settings, false, ret, err) < 0)
		return afs_error_result(err);

	g_autofree char *bucket = afs_bucket_url(*ret);

	return afs_store_open_at(settings, bucket, ret_bucket, err);
}

static bool is_in_fstab(const char *ref, const char *dir)
{
	FILE *stream = fopen("/etc/fstab", "re");

	if (!stream)
		return false;

	g_autoptr(GPtrArray) lines = afs_mount_table_parse(stream);

	fclose(stream);
	for (guint i = 0; i < lines->len; i++) {
		const struct afs_mount *line = lines->pdata[i];

		if (!g_str_equal(line->type, AFS_MOUNT_SUBTYPE) || (ref && !g_str_equal(line->source, ref)))
			continue;

		g_autofree char *place = realpath(line->dir, NULL);

		if (g_strcmp0(place, dir) == 0)
			return true;
	}
	return false;
}

/* mount -a skips a line whose source is in the mount table. Ours never is, so it asks again each time. */
static bool repeats_fstab_mount(const struct afs_daemon_config *config, const char *ref)
{
	g_autofree char *dir = realpath(config->mount_point, NULL);
	g_autoptr(GPtrArray) table = NULL;
	g_autoptr(json_t) status = NULL;
	struct afs_error ignored;
	pid_t pid = 0;

	if (config->settings->foreground || !dir || !is_in_fstab(config->session ? ref : NULL, dir) ||
	    afs_mount_table_read(&table, &ignored) < 0)
		return false;

	const struct afs_mount *mount = afs_mount_table_holding(table, dir);

	return mount && afs_mount_is_ours(mount) && g_str_equal(mount->dir, dir) &&
	       afs_control_query(mount->source, "status", &status, &pid, &ignored) == 0 &&
	       g_str_equal(text_of(status, "store"), config->store->url) &&
	       (config->session ? g_str_equal(text_of(status, "session"), config->session)
				: is_shared(status));
}

int run_mount(struct invocation *invocation, const struct mount_manners *manners)
{
	const GPtrArray *operands = invocation->operands;
	const char *ref = operands->pdata[0];
	bool shares = g_ascii_strncasecmp(ref, SHARED_SCHEME, strlen(SHARED_SCHEME)) == 0;
	struct afs_ref_name name = { 0 };
	g_autofree char *dir = operands->len > 1 ? g_strdup(operands->pdata[1]) : default_mount_point(ref);
	struct afs_daemon_config config = { .settings = &invocation->settings,
					    .session = shares ? NULL : name.session,
					    .mount_point = dir };
	AFS_AUTO(afs_store) *store = NULL;
	AFS_AUTO(afs_store) *bucket = NULL;
	struct afs_error err;

	fill_standard_streams();
	/* The daemon must not keep its caller's pipes and locks open. */
	if (!invocation->settings.foreground)
		close_all_but(afs_mount_point_descriptor(dir));
	if (afs_settings_check_mount_kind(&invocation->settings, shares, &err) < 0 ||
	    (!shares && afs_ref_name_parse(ref, &name, &err) < 0) || check_arguments(&config, &err) < 0 ||
	    (shares ? open_shared_stores(invocation, &store, &bucket, &err)
		    : open_store(&invocation->settings, manners->has_default_store, &store, &err)) < 0)
		return report_error(&err,
				    err.code == EINVAL ? manners->usage_status : manners->failure_status);
	if (manners->fake)
		return EXIT_SUCCESS;
	config.store = store;
	config.bucket = bucket;
	config.at = name.at;
	if (!invocation->json && repeats_fstab_mount(&config, ref))
		return EXIT_SUCCESS;
	if (invocation->settings.foreground)
		return serve(invocation, &config, -1, manners->failure_status);
	return serve_in_background(invocation, &config, manners->failure_status);
}

static int run(struct invocation *invocation)
{
	return run_mount(invocation, &(struct mount_manners){ true, EXIT_USAGE, EXIT_FAILURE, false });
}

const struct command mount_command = {
	.name = "mount",
	.operands = "SESSION[@COMMIT]|s3://BUCKET[/PREFIX] [DIR]",
	.operands_min = 1,
	.operands_max = 2,
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_MOUNT | SCOPE_REPORT,
	.summary = "Create or resume a session at DIR, by default /workspace/SESSION; or mount plain objects",
	.run = run,
};
