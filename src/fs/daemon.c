#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/system.h"
#include "fs/daemon_internal.h"
#include "fs/mapped_pages.h"
#include "fs/mount_point.h"
#include "host/host.h"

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
	daemon->log_path = afs_log_path(daemon->config.settings->state_dir, daemon->name);

	g_autofree char *dir = g_path_get_dirname(daemon->log_path);

	if (g_mkdir_with_parents(dir, 0700) == 0)
		daemon->log_fd = open(daemon->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	return daemon->log_fd < 0 ? afs_fail_errno(err, "open the log %s", daemon->log_path) : 0;
}

static int open_and_mount(struct afs_daemon *daemon, struct afs_mount_point *point, struct afs_error *err)
{
	const struct afs_settings *settings = daemon->config.settings;
	struct afs_loop_config loop = {
		.mount_point = point->path,
		.source = afs_control_dir(daemon->control),
		/* Without it the kernel admits nobody but us. With it, modes decide. */
		.allow_other = settings->allow_other || geteuid() == 0 || daemon->idmap.uid != geteuid(),
		.noexec = settings->noexec,
		.ended_fd = daemon->stop_fd,
	};

	if (afs_cache_open(settings->cache_dir, daemon->config.store->identity, settings->cache_size,
			   &daemon->cache, err) < 0 ||
	    daemon->kind->open(daemon, &loop, err) < 0)
		return afs_error_result(err);
	loop.read_only = daemon->read_only;
	catch_signals(daemon->stop_fd);
	if (afs_mount_point_mount(point, &loop, &daemon->loop, err) == 0)
		return 0;
	if (daemon->kind->give_up)
		daemon->kind->give_up(daemon);
	return afs_error_result(err);
}

static struct afs_daemon *daemon_new(const struct afs_daemon_config *config)
{
	struct afs_daemon *daemon = g_new0(struct afs_daemon, 1);

	daemon->config = *config;
	daemon->read_only = config->settings->read_only || config->at;
	daemon->log_fd = daemon->stop_fd = -1;
	daemon->kind = config->session ? &afs_session_kind : &afs_shared_kind;
	daemon->name = config->session ?: AFS_SHARED_LABEL;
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
	g_autofree char *label = g_strconcat(daemon->name, daemon->read_only ? "@" : "", NULL);

	tune_process();
	daemon->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (daemon->stop_fd < 0)
		return afs_fail_errno(err, "eventfd");

	/* Whatever can be refused locally comes first, so that a refusal creates no session. */
	if (afs_idmap_choose(config->settings, geteuid(), getegid(), &daemon->idmap, err) < 0 ||
	    afs_mount_point_open(config->mount_point, &point, err) < 0)
		return afs_error_result(err);
	daemon->mount_point = g_strdup(point->path);
	if (check_outside_mount(daemon, err) < 0 ||
	    afs_control_open(config->settings->state_dir, label, &daemon->control, err) < 0 ||
	    open_log(daemon, err) < 0 || open_and_mount(daemon, point, err) < 0)
		return afs_error_result(err);

	/* Within the deadline, so that a call which fails there can name the cause. */
	config->store->patience_ms = (config->settings->deadline_ms ?: AFS_DEADLINE_DEFAULT_MS) / 2;
	daemon->kind->start(daemon);
	afs_control_serve(daemon->control, daemon->kind->commands, daemon);
	*ret = g_steal_pointer(&daemon);
	return 0;
}

json_t *afs_daemon_describe(const struct afs_daemon *daemon)
{
	json_t *description = daemon->kind->describe(daemon);

	json_object_update_new(description, json_pack("{s:o, s:o, s:b, s:i, s:o}", "mount_point",
						      afs_json_text(daemon->mount_point), "store",
						      afs_json_text(daemon->config.store->url), "read_only",
						      daemon->read_only, "pid", (int)getpid(), "log",
						      afs_json_text(daemon->log_path)));
	return description;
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
	/* We have no path to a mount that another process made. */
	if (afs_mount_point_descriptor(daemon->mount_point) >= 0)
		return 0;
	return afs_mapped_pages_flush(daemon->loop, afs_control_dir(daemon->control), err);
}

/* Ends all use of the mount. Sets flush_err if mapped pages may have been left behind. */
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
	daemon->kind->stop(daemon);
}

bool afs_daemon_may_pass(int code)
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

/* remark is the result if all is saved. */
static int save_and_close(struct afs_daemon *daemon, struct afs_error *remark)
{
	for (;;) {
		struct afs_error err;
		int rc = daemon->kind->close(daemon, remark, &err);
		bool again = rc < 0 && afs_daemon_may_pass(-rc) && signals_seen < 2;

		if (rc < 0)
			afs_error_prefix(&err, "unmounted, but NOT everything is in the store (%s)",
					 again ? "the daemon keeps trying"
					       : "the rest stays in the state directory");
		else
			err = *remark;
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
	if (daemon->config.session)
		afs_log("pid %d %s session %s in %s, on %s", (int)getpid(),
			daemon->created ? "created" : "resumed", daemon->config.session,
			daemon->config.store->url, daemon->mount_point);
	else
		afs_log("pid %d mounted %s on %s", (int)getpid(), daemon->config.store->url,
			daemon->mount_point);
	TEMP_FAILURE_RETRY(eventfd_read(daemon->stop_fd, &reasons));
	stop_serving(daemon, &flush_err);
	return save_and_close(daemon, &flush_err);
}

void afs_daemon_free(struct afs_daemon *daemon)
{
	if (!daemon)
		return;
	afs_loop_free(daemon->loop);
	/* The status command can still come. */
	g_mutex_lock(&daemon->lock);
	daemon->released = true;
	g_mutex_unlock(&daemon->lock);
	daemon->kind->release(daemon);
	afs_cache_free(daemon->cache);
	afs_control_free(daemon->control);
	daemon->kind->free(daemon);
	signal_fd = -1;
	afs_closep(&daemon->stop_fd);
	afs_closep(&daemon->log_fd);
	g_cond_clear(&daemon->close_tried);
	g_mutex_clear(&daemon->lock);
	g_mutex_clear(&daemon->mount_lock);
	g_rw_lock_clear(&daemon->in_use);
	g_free(daemon->log_path);
	g_free(daemon->mount_point);
	g_free(daemon);
}
