#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/system.h"
#include "fs/daemon_internal.h"
#include "fs/edits.h"
#include "fs/host.h"
#include "fs/mapped_pages.h"
#include "fs/mount_point.h"

enum {
	CLOSE_RETRY_MS = 1000,
	THREAD_STACK_BYTES = 512 * AFS_KIB,
};

static atomic_int signal_fd = -1;
static atomic_int signals_seen;

static void on_stop_signal(G_GNUC_UNUSED int number)
{
	int saved = errno;
	uint64_t one = 1;

	signals_seen++;
	G_GNUC_UNUSED ssize_t written = write(signal_fd, &one, sizeof(one));

	errno = saved;
}

static void catch_signals(int stop_fd)
{
	struct sigaction action = { .sa_handler = on_stop_signal, .sa_flags = SA_RESTART };
	struct sigaction hangup;

	signal_fd = stop_fd;
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	/* Unless nohup asked for it to be ignored. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
}

/* Left alone, malloc gives each busy thread an arena, so the peak would grow with the number of threads.
 * Packs and downloads reuse the heap, because faulting in fresh pages costs more than filling them. The
 * workspace trims it when idle. */
static void tune_process(void)
{
	pthread_attr_t attributes;

	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 16 * AFS_MIB);
	mallopt(M_TRIM_THRESHOLD, 64 * AFS_MIB);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
	signal(SIGPIPE, SIG_IGN);
}

/* The daemon would wait on itself for its own files. */
static int check_outside_mount(const struct afs_daemon *daemon, struct afs_error *err)
{
	const struct afs_daemon_config *config = &daemon->config;
	const char *paths[] = { config->settings->state_dir, config->settings->cache_dir,
				config->store->url };
	g_autofree char *as_given = g_canonicalize_filename(config->mount_point, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
		if (afs_path_is_within(paths[i], daemon->mount_point) ||
		    afs_path_is_within(paths[i], as_given))
			return afs_fail(
				err, EINVAL,
				"%s is inside the mount point; the store, state and cache must be outside",
				paths[i]);
	return 0;
}

static int open_log(struct afs_daemon *daemon, struct afs_error *err)
{
	if (daemon->config.settings->foreground)
		return 0;
	daemon->log_path = afs_host_log_path(daemon->config.settings->state_dir, daemon->config.session);

	g_autofree char *dir = g_path_get_dirname(daemon->log_path);

	if (g_mkdir_with_parents(dir, 0700) == 0)
		daemon->log_fd = open(daemon->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	return daemon->log_fd < 0 ? afs_fail_errno(err, "open the log %s", daemon->log_path) : 0;
}

static int find_parent(const struct afs_daemon *daemon, const struct afs_host *host, struct afs_ref_name *ret,
		       struct afs_error *err)
{
	if (daemon->read_only || host->settings->must_exist)
		return afs_fail(
			err, EINVAL,
			"from= creates a session, so it cannot go with must_exist or a read-only mount");
	if (afs_ref_name_parse(host->settings->from, ret, err) < 0)
		return afs_error_result(err);
	/* Our own control socket would not answer yet. */
	if (g_str_equal(ret->session, daemon->config.session))
		return afs_fail(err, EINVAL,
				"session %s cannot be made from itself: leave out --from to resume it",
				ret->session);
	return ret->at ? 0 : afs_host_sync(host, ret->session, err);
}

static int open_session(struct afs_daemon *daemon, struct afs_error *err)
{
	const struct afs_daemon_config *config = &daemon->config;
	const struct afs_settings *settings = config->settings;

	if (afs_cache_open(settings->cache_dir, config->store->identity, settings->cache_size, &daemon->cache,
			   err) < 0)
		return afs_error_result(err);

	struct afs_host host = { settings, config->store, daemon->cache };
	struct afs_workspace_config workspace = afs_host_workspace_config(&host, config->session);
	struct afs_ref_name parent;

	if (settings->from && find_parent(daemon, &host, &parent, err) < 0)
		return afs_error_result(err);
	workspace.from = settings->from ? &parent : NULL;
	workspace.at = config->at;
	workspace.read_only = daemon->read_only;
	workspace.on_commit = afs_plain_on_commit;
	workspace.on_commit_arg = daemon->plain;
	if (!daemon->read_only)
		afs_plain_list_early(daemon->plain);
	if ((daemon->read_only && !config->at && afs_host_sync(&host, config->session, err) < 0) ||
	    afs_workspace_open(&workspace, &daemon->fs.ws, err) < 0)
		return afs_error_result(err);

	struct afs_workspace_status status = afs_workspace_status(daemon->fs.ws);

	daemon->created = status.created;
	daemon->rescued = *status.rescued ? g_strdup(status.rescued) : NULL;
	if (daemon->read_only)
		return 0;
	afs_plain_attach(daemon->plain, daemon->fs.ws);
	/* A failure is no reason not to mount. It shows in the description. */
	afs_plain_take_in(daemon->plain, &(struct afs_call){ .may_wait = true }, NULL,
			  &(struct afs_plain_taken){ 0 });
	return 0;
}

static int mount_session(struct afs_daemon *daemon, struct afs_mount_point *point, struct afs_error *err)
{
	const struct afs_settings *settings = daemon->config.settings;
	struct fuse_lowlevel_ops ops = afs_session_ops();
	struct afs_loop_config loop = {
		.ops = &ops,
		.userdata = &daemon->fs,
		.mount_point = point->path,
		.source = afs_control_dir(daemon->control),
		.read_only = daemon->read_only,
		/* Without it the kernel admits nobody but us. With it, modes decide. */
		.allow_other = settings->allow_other || geteuid() == 0 || daemon->fs.idmap.uid != geteuid(),
		.noexec = settings->noexec,
		.ended_fd = daemon->stop_fd,
	};
	struct afs_error ignored;

	catch_signals(daemon->stop_fd);
	if (afs_mount_point_mount(point, &loop, &daemon->loop, err) == 0)
		return 0;
	/* Free the lease, so that the next try need not wait for it. */
	afs_workspace_close(daemon->fs.ws, &ignored);
	return afs_error_result(err);
}

static struct afs_daemon *daemon_new(const struct afs_daemon_config *config)
{
	struct afs_daemon *daemon = g_new0(struct afs_daemon, 1);

	daemon->config = *config;
	daemon->read_only = config->settings->read_only || config->at;
	daemon->log_fd = daemon->stop_fd = -1;
	daemon->plain = afs_plain_new(config->store, config->session);
	g_rw_lock_init(&daemon->in_use);
	g_mutex_init(&daemon->mount_lock);
	g_mutex_init(&daemon->lock);
	g_cond_init(&daemon->close_tried);
	return daemon;
}

int afs_daemon_start(const struct afs_daemon_config *config, struct afs_daemon **ret, struct afs_error *err)
{
	AFS_AUTO(afs_daemon) *daemon = daemon_new(config);
	AFS_AUTO(afs_mount_point) *point = NULL;
	/* Commands look for a session's writer by its id, and need not try its readers. */
	g_autofree char *label = g_strconcat(config->session, daemon->read_only ? "@" : "", NULL);

	tune_process();
	daemon->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (daemon->stop_fd < 0)
		return afs_fail_errno(err, "eventfd");

	/* Whatever can be refused locally comes first, so that a refusal creates no session. */
	if (afs_idmap_choose(config->settings, geteuid(), getegid(), &daemon->fs.idmap, err) < 0 ||
	    afs_mount_point_open(config->mount_point, &point, err) < 0)
		return afs_error_result(err);
	daemon->mount_point = g_strdup(point->path);
	if (check_outside_mount(daemon, err) < 0 ||
	    afs_control_open(config->settings->state_dir, label, &daemon->control, err) < 0 ||
	    open_log(daemon, err) < 0 || open_session(daemon, err) < 0 ||
	    mount_session(daemon, point, err) < 0)
		return afs_error_result(err);

	/* Within the deadline, so that a call which fails there can name the cause. */
	config->store->patience_ms = (config->settings->deadline_ms ?: AFS_DEADLINE_DEFAULT_MS) / 2;
	if (!daemon->read_only)
		afs_plain_start(daemon->plain);
	daemon->command_commits = afs_command_commits_new(daemon->fs.ws, daemon->plain);
	afs_control_serve(daemon->control, afs_daemon_commands, daemon);
	*ret = g_steal_pointer(&daemon);
	return 0;
}

json_t *afs_daemon_describe(const struct afs_daemon *daemon)
{
	return json_pack("{s:s, s:o, s:o, s:b, s:b, s:i, s:o, s:o, s:o}", "session", daemon->config.session,
			 "mount_point", afs_json_text(daemon->mount_point), "store",
			 afs_json_text(daemon->config.store->url), "created", daemon->created, "read_only",
			 daemon->read_only, "pid", (int)getpid(), "log", afs_json_text(daemon->log_path),
			 "rescued", afs_json_text(daemon->rescued), "inputs_error",
			 afs_plain_error_json(daemon->plain, AFS_PLAIN_INPUTS));
}

void afs_daemon_detach(struct afs_daemon *daemon)
{
	AFS_AUTO_FD int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	setsid();
	dup2(null_fd, STDIN_FILENO);
	dup2(null_fd, STDOUT_FILENO);
	dup2(daemon->log_fd, STDERR_FILENO);
}

int afs_daemon_flush_mapped(struct afs_daemon *daemon, struct afs_error *err)
{
	/* The kernel flushes before it lets an unmount through. */
	if (daemon->read_only || daemon->flushed_for_good || !afs_loop_is_connected(daemon->loop))
		return 0;
	return afs_mapped_pages_flush(daemon->loop, afs_control_dir(daemon->control), err);
}

int afs_daemon_publish(struct afs_daemon *daemon, struct afs_call *call, struct afs_error *err)
{
	if (daemon->read_only)
		return 0;
	if (afs_plain_publish(daemon->plain, call) < 0)
		return afs_fail(err, call->err.code, "output/ was NOT published: %s", call->err.msg);
	return afs_plain_check(daemon->plain, AFS_PLAIN_OUTPUT, err) < 0
		       ? afs_wrap(err, "saved in the session")
		       : 0;
}

/* Ends all use of the mount and the workspace. Sets flush_err if mapped pages may have been left behind. */
static void stop_serving(struct afs_daemon *daemon, struct afs_error *flush_err)
{
	struct afs_error err;

	daemon->closing = true;
	g_rw_lock_writer_lock(&daemon->in_use);
	afs_daemon_flush_mapped(daemon, flush_err);
	if (afs_unmount(afs_control_dir(daemon->control), true, &err) < 0)
		afs_log("%s", err.msg);
	g_clear_pointer(&daemon->loop, afs_loop_free);
	g_rw_lock_writer_unlock(&daemon->in_use);
	afs_workspace_stop_serving(daemon->fs.ws);
	afs_plain_stop(daemon->plain);
}

static bool may_pass(int code)
{
	return code == EAGAIN || code == ETIMEDOUT || code == EACCES || code == ENOSPC || code == EDQUOT;
}

static void publish_close_result(struct afs_daemon *daemon, const struct afs_error *result)
{
	AFS_LOCKED(&daemon->lock);
	daemon->close_result = *result;
	daemon->close_attempts++;
	g_cond_broadcast(&daemon->close_tried);
}

static int close_session(struct afs_daemon *daemon, const struct afs_error *flush_err)
{
	struct afs_error output_err = { 0 };

	for (bool closing = false;;) {
		struct afs_error err;
		int rc = 0;

		/* Closing ends all changes, and publishing makes some. */
		if (!closing) {
			rc = afs_daemon_publish(daemon, &(struct afs_call){ .may_wait = true }, &err);
			closing = !may_pass(-rc);
			output_err = rc < 0 ? err : (struct afs_error){ 0 };
		}
		if (closing)
			rc = afs_workspace_close(daemon->fs.ws, &err);

		bool again = rc < 0 && may_pass(-rc) && signals_seen < 2;

		if (rc < 0)
			afs_error_prefix(&err, "unmounted, but NOT everything is in the store (%s)",
					 again ? "the daemon keeps trying"
					       : "the rest stays in the state directory");
		else
			err = flush_err->code ? *flush_err : output_err;
		afs_log("%s", err.code ? err.msg : "unmounted; everything is in the store");
		publish_close_result(daemon, &err);
		if (!again)
			return -err.code;
		afs_system.sleep_ms(CLOSE_RETRY_MS);
	}
}

int afs_daemon_run(struct afs_daemon *daemon)
{
	struct afs_error flush_err = { 0 };
	eventfd_t reasons = 0;

	/* Whatever directory we were started in must not be kept busy. */
	if (chdir("/") < 0)
		afs_log("chdir /: %s", g_strerror(errno));
	afs_log("pid %d %s session %s in %s, on %s", (int)getpid(), daemon->created ? "created" : "resumed",
		daemon->config.session, daemon->config.store->url, daemon->mount_point);
	TEMP_FAILURE_RETRY(eventfd_read(daemon->stop_fd, &reasons));
	stop_serving(daemon, &flush_err);
	return close_session(daemon, &flush_err);
}

void afs_daemon_free(struct afs_daemon *daemon)
{
	if (!daemon)
		return;
	afs_loop_free(daemon->loop);
	afs_plain_stop(daemon->plain);
	afs_command_commits_free(daemon->command_commits);
	/* The status command can still come. */
	g_mutex_lock(&daemon->lock);
	struct afs_workspace *ws = g_steal_pointer(&daemon->fs.ws);
	g_mutex_unlock(&daemon->lock);
	afs_workspace_free(ws);
	afs_cache_free(daemon->cache);
	afs_control_free(daemon->control);
	afs_plain_free(daemon->plain);
	signal_fd = -1;
	afs_closep(&daemon->stop_fd);
	afs_closep(&daemon->log_fd);
	g_cond_clear(&daemon->close_tried);
	g_mutex_clear(&daemon->lock);
	g_mutex_clear(&daemon->mount_lock);
	g_rw_lock_clear(&daemon->in_use);
	g_free(daemon->rescued);
	g_free(daemon->log_path);
	g_free(daemon->mount_point);
	g_free(daemon);
}
