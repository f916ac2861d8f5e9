/* Commands can run once two things have come, in either order: the session's mount and init's connection. */
#include "sandbox/pod/sidecar.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/log.h"
#include "base/system.h"
#include "control/wire.h"
#include "sandbox/audit/audit.h"
#include "sandbox/egress/network.h"
#include "sandbox/exec/service.h"
#include "sandbox/pod/log_tail.h"
#include "sandbox/pod/network.h"
#include "sandbox/pod/volume.h"
#include "sandbox/registry.h"
#include "sandbox/signals.h"
#include "sandbox/supervisor_internal.h"

#define AGENT_EXIT_MS 10000
#define FAREWELL_MS 500
#define REAP_POLL_MS 50
#define STATUS_TIMED_OUT 124
#define STARTED "started_ms" /* in the recorded task, by the wall clock */

struct sidecar {
	/* First, for the callbacks. Its caller waits for an attachment, and its wire stays ours. */
	struct afs_supervisor sup;
	const struct afs_sidecar_config *config;
	char *control_dir;
	struct event *callers, *arrival;
	struct afs_log_tail *audit_tail, *mount_tail;
	struct afs_forwarder *forwarder;
	int mount_log_fd;
	json_t *task;
	bool offered;   /* the agent may start */
	bool resumable; /* it ends, but the task does not */
};

static void answer(int *fd, json_t *taken)
{
	g_autoptr(json_t) reply = taken;
	struct afs_error ignored;

	if (*fd >= 0)
		afs_control_send(*fd, reply, &ignored);
	afs_closep(fd);
}

static void refuse(int *fd, const struct afs_error *err)
{
	answer(fd, afs_control_refusal(err));
}

static void stop_listening(struct event **listener)
{
	if (!*listener)
		return;

	int fd = event_get_fd(*listener);

	g_clear_pointer(listener, event_free);
	close(fd);
}

static void leave(struct sidecar *car, int code, const char *reason)
{
	if (!car->sup.end.code)
		car->resumable = true;
	afs_supervisor_end(&car->sup, code, reason);
}

static void on_lost(void *arg, const char *reason)
{
	afs_supervisor_end(arg, ECANCELED, reason);
}

static int open_for_use(struct sidecar *car, struct afs_error *err)
{
	struct afs_supervisor *sup = &car->sup;
	json_int_t now_ms = afs_wall_ms();

	sup->created_ms = json_integer_value(json_object_get(car->task, STARTED)) ?: now_ms;
	sup->resumed_ms = afs_system.monotonic_ms();
	sup->started_ms = sup->resumed_ms - MAX(now_ms - sup->created_ms, 0);
	json_object_set_new(car->task, STARTED, json_integer(sup->created_ms));
	return afs_pod_write(car->config->volume, AFS_POD_TASK, car->task, err)
		       ?: afs_supervisor_open(sup, err);
}

static void on_ready(void *arg)
{
	struct sidecar *car = arg;
	struct afs_error err;

	if (open_for_use(car, &err) < 0) {
		leave(car, err.code, err.msg);
		return;
	}
	answer(&car->sup.caller_fd, afs_supervisor_describe(&car->sup));
	afs_supervisor_watch(&car->sup);
}

static void on_connection(void *arg, int fd)
{
	afs_forwarder_adopt(((struct sidecar *)arg)->forwarder, fd);
}

static void start_commands_if_due(struct sidecar *car)
{
	struct afs_supervisor *sup = &car->sup;
	struct afs_error err;

	if (sup->wire_fd < 0 || !sup->mount.control_dir)
		return;

	struct afs_exec_config config = afs_supervisor_exec_config(sup);

	config.wire_fd = fcntl(sup->wire_fd, F_DUPFD_CLOEXEC, 0);
	config.on_ready = on_ready;
	config.on_lost = on_lost;
	config.proxy_port = car->forwarder ? AFS_PROXY_PORT : 0;
	config.on_connection = on_connection;
	event_del(sup->hangup);
	if (afs_exec_service_new(&config, &sup->commands, &err) < 0)
		leave(car, err.code, err.msg);
}

static void on_hangup(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	on_lost(arg, "its first process has ended");
}

/* Until init has this connection it starts no command, so nothing of the agent's can have made it. */
static void on_arrival(int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct sidecar *car = arg;
	struct afs_supervisor *sup = &car->sup;
	g_autofree char *path = afs_pod_path(car->config->volume, AFS_POD_SOCKET);

	sup->wire_fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
	if (sup->wire_fd < 0)
		return;
	unlink(path);
	stop_listening(&car->arrival);
	event_del(sup->watchdog);
	sup->hangup = event_new(sup->base, sup->wire_fd, EV_READ, on_hangup, car);
	event_add(sup->hangup, NULL);
	start_commands_if_due(car);
}

static struct event *listen_on(struct sidecar *car, int fd, event_callback_fn callback)
{
	struct event *listener = event_new(car->sup.base, fd, EV_READ | EV_PERSIST, callback, car);

	evutil_make_socket_nonblocking(fd);
	event_add(listener, NULL);
	return listener;
}

static int offer_to_agent(struct sidecar *car, struct afs_error *err)
{
	if (car->offered)
		return 0;

	int fd = afs_pod_volume_listen(car->config->volume, err);

	if (fd < 0)
		return fd;
	car->arrival = listen_on(car, fd, on_arrival);
	car->offered = true;
	if (car->config->of_node)
		evtimer_add(car->sup.watchdog, &(struct timeval){ .tv_sec = AFS_POD_START_S });
	return 0;
}

/* Undoes begin_task(), once there is no mount. */
static void drop_task(struct sidecar *car)
{
	struct afs_supervisor *sup = &car->sup;
	struct afs_error err;

	g_clear_pointer(&sup->audit, afs_audit_free);
	g_clear_pointer(&car->audit_tail, afs_log_tail_free);
	g_clear_pointer(&car->mount_tail, afs_log_tail_free);
	afs_closep(&car->mount_log_fd);
	if (sup->dir_fd >= 0 && afs_registry_release(sup->dir, sup->dir_fd, &err) < 0)
		afs_log("%s", err.msg);
	afs_closep(&sup->dir_fd);
	afs_child_mount_clear(&sup->mount);
	sup->mount = (struct afs_child_mount){ .announce_fd = -1 };
	g_clear_pointer(&sup->environment, g_strfreev);
	g_clear_pointer(&sup->dir, g_free);
	g_clear_pointer(&sup->spec, afs_spec_free);
	json_decref(g_steal_pointer(&car->task));
}

static int note_mounted(struct sidecar *car, struct afs_error *err)
{
	g_autofree char *alias = g_build_filename(car->config->volume, car->sup.spec->id, NULL);

	if (symlink(AFS_POD_CURRENT, alias) < 0 && errno != EEXIST)
		return afs_fail_errno(err, "make %s", alias);
	/* The session exists now, and a successor only resumes it. */
	json_object_set_new(car->task, "from", json_null());
	return afs_pod_write(car->config->volume, AFS_POD_TASK, car->task, err) ?: offer_to_agent(car, err);
}

static void on_mounted(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct sidecar *car = arg;
	struct afs_error err;

	if (afs_child_mount_await(&car->sup.mount, &err) == 0 && note_mounted(car, &err) == 0) {
		start_commands_if_due(car);
		return;
	}
	if (car->sup.caller_fd < 0 || car->sup.mount.pid > 0) {
		leave(car, err.code, err.msg);
		return;
	}
	drop_task(car);
	refuse(&car->sup.caller_fd, &err);
}

static int start_mount(struct sidecar *car, struct afs_error *err)
{
	struct afs_supervisor *sup = &car->sup;
	g_autofree char *log = afs_log_path(sup->spec->state_dir, sup->spec->id);
	int fd = afs_sandbox_log_open(sup->spec, err);

	if (fd < 0)
		return fd;
	sup->mount.log_fd = car->mount_log_fd = fd;
	car->mount_tail = afs_log_tail_new(sup->base, log, STDERR_FILENO);
	return afs_child_mount_start_workspace(&sup->mount, sup->spec, &sup->stage, err);
}

static int begin_task(struct sidecar *car, json_t *task, struct afs_error *err)
{
	struct afs_supervisor *sup = &car->sup;

	if (afs_pod_task_apply(car->config->spec, task, &sup->spec, err) < 0)
		return afs_error_result(err);

	const struct afs_spec *spec = sup->spec;
	g_autofree char *log = afs_audit_path(spec->state_dir, spec->id);

	car->task = json_incref(task);
	sup->dir = afs_sandbox_dir(spec->state_dir, spec->id);
	if (afs_registry_claim(spec, &sup->dir_fd, err) < 0 ||
	    afs_audit_open(spec->state_dir, spec->id, spec->task, &sup->audit, err) < 0 ||
	    start_mount(car, err) < 0) {
		drop_task(car);
		return afs_error_result(err);
	}
	car->audit_tail = afs_log_tail_new(sup->base, log, STDOUT_FILENO);
	afs_supervisor_set_environment(sup, g_new0(char *, 1));
	event_base_once(sup->base, sup->mount.announce_fd, EV_READ, on_mounted, car, NULL);
	return 0;
}

static int obey(struct sidecar *car, json_t *task, int *fd, struct afs_error *err)
{
	if (task && car->task)
		return afs_fail(err, EBUSY, "this pod has session %s, and a pod takes only one: use another",
				car->sup.spec->id);
	if (!car->offered)
		return afs_fail(err, EAGAIN, "the session is not mounted yet");
	if (!task) {
		answer(fd, json_pack("{s:s?}", "id", car->task ? car->sup.spec->id : NULL));
		return 0;
	}
	if (begin_task(car, task, err) < 0)
		return afs_error_result(err);
	car->sup.caller_fd = g_steal_fd(fd);
	return 0;
}

static void on_caller(int listen_fd, G_GNUC_UNUSED short what, void *arg)
{
	AFS_AUTO_FD int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
	g_autoptr(json_t) request = NULL;
	struct afs_error err;

	if (fd < 0 || afs_control_peer(fd).uid != geteuid())
		return;
	afs_control_set_timeout(fd, AFS_CONTROL_PROMPT_S);
	if (afs_control_receive(fd, &request, &err) < 0 ||
	    obey(arg, json_object_get(request, "attach"), &fd, &err) < 0)
		refuse(&fd, &err);
}

int afs_sidecar_ask(const char *state_dir, const char *volume, json_t *task, json_t **ret,
		    struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:O*}", "attach", task);
	g_autofree char *dir = NULL;

	if (afs_pod_has(volume, AFS_POD_ENDED))
		return afs_fail(err, ESHUTDOWN, "this pod's task has ended: use another pod");
	if (afs_pod_control_dir(state_dir, volume, &dir, err) < 0)
		return afs_error_result(err);

	AFS_AUTO_FD int fd = afs_control_socket(dir, false);

	if (fd < 0)
		return afs_fail(err, -fd, "no sidecar answers for %s in the state directory %s: %s", volume,
				state_dir, g_strerror(-fd));
	if (task)
		afs_control_set_timeout(fd, 0);
	if (afs_control_send(fd, request, err) < 0)
		return afs_error_result(err);
	return afs_control_receive_reply(fd, ret, err);
}

static void on_watchdog(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_supervisor *sup = arg;

	if (sup->control)
		afs_supervisor_watch(sup);
	else
		afs_supervisor_end(sup, ECANCELED, "its agent's container did not start");
}

static void on_signal(int number, G_GNUC_UNUSED short what, void *arg)
{
	struct sidecar *car = arg;

	if (number == SIGHUP)
		leave(car, ECANCELED, "its sidecar makes way for another");
	else if (number != SIGCHLD && car->sup.commands)
		afs_log("told to stop: serving until the agent's container has gone");
	else if (number != SIGCHLD)
		afs_supervisor_end(&car->sup, ECANCELED, "its sidecar was told to stop");
	else if (afs_child_mount_has_ended(&car->sup.mount))
		leave(car, EIO, "its mount daemon ended");
}

static int start(struct sidecar *car, struct afs_error *err)
{
	const struct afs_sidecar_config *config = car->config;
	g_autoptr(json_t) task = afs_pod_read(config->volume, AFS_POD_TASK) ?: json_deep_copy(config->task);

	if (afs_pod_volume_claim(config->volume, err) < 0 || afs_pod_volume_clear(config->volume, err) < 0)
		return afs_error_result(err);
	if (afs_pod_has(config->volume, AFS_POD_ENDED)) {
		afs_log("this pod's task has ended: waiting for the pod's deletion");
		return 0;
	}
	if (config->fence && afs_pod_fence(config->uid, err) < 0)
		return afs_error_result(err);
	if (config->proxy && afs_forwarder_new(car->sup.base, config->proxy, &car->forwarder, err) < 0)
		return afs_error_result(err);
	if (afs_pod_control_dir(config->spec->state_dir, config->volume, &car->control_dir, err) < 0)
		return afs_error_result(err);
	if (afs_remove_tree(car->control_dir) < 0 || g_mkdir_with_parents(car->control_dir, S_IRWXU) < 0)
		return afs_fail_errno(err, "cannot write to the state directory %s", config->spec->state_dir);

	int fd = afs_control_listen(car->control_dir, err);

	if (fd < 0)
		return fd;
	car->callers = listen_on(car, fd, on_caller);
	return json_object_get(task, "id") ? begin_task(car, task, err) : offer_to_agent(car, err);
}

/* Init hears the wire close, kills the commands, and only then closes its own end. */
static void dismiss_agent(struct sidecar *car)
{
	struct afs_supervisor *sup = &car->sup;
	g_autoptr(json_t) status = json_integer(sup->end.code == ETIME ? STATUS_TIMED_OUT : 0);
	struct afs_error err;

	stop_listening(&car->arrival);
	if (car->offered && !car->resumable &&
	    afs_pod_write(car->config->volume, AFS_POD_ENDED, status, &err) < 0)
		afs_log("%s", err.msg);
	if (sup->wire_fd >= 0 && shutdown(sup->wire_fd, SHUT_WR) == 0)
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ sup->wire_fd, POLLRDHUP, 0 }, 1, AGENT_EXIT_MS));
	g_clear_pointer(&sup->commands, afs_exec_service_free);
	g_clear_pointer(&sup->hangup, event_free);
	afs_closep(&sup->wire_fd);
}

/* On a host the daemon could go on trying by itself. Here it dies with the container. */
static int drain(struct sidecar *car, struct afs_error *err)
{
	struct afs_child_mount *mount = &car->sup.mount;
	int64_t start_ms = afs_system.monotonic_ms();
	int status = 0;

	if (!mount->control_dir || mount->pid <= 0)
		return afs_child_mount_finish(mount, err);
	kill(mount->pid, SIGTERM);
	while (waitpid(mount->pid, &status, WNOHANG) == 0) {
		if (afs_system.monotonic_ms() - start_ms >= car->config->drain_timeout_ms)
			kill(mount->pid, SIGKILL);
		afs_system.sleep_ms(REAP_POLL_MS);
	}
	if (status == 0)
		return 0;
	return afs_fail(
		err, EIO,
		"NOT everything of session %s is in the store: agentfs drain on this node saves the rest",
		car->sup.spec->id);
}

static int stop(struct sidecar *car, struct afs_error *err)
{
	struct afs_supervisor *sup = &car->sup;
	struct afs_error failure;

	stop_listening(&car->callers);
	if (car->control_dir)
		afs_control_remove_dir(car->control_dir);
	refuse(&sup->caller_fd, &sup->end);
	dismiss_agent(car);
	afs_forwarder_free(car->forwarder);

	int rc = drain(car, err);
	g_autoptr(json_t) outcome = afs_supervisor_outcome(sup, rc < 0 ? err : NULL);

	if (afs_pod_volume_clear(car->config->volume, &failure) < 0)
		afs_log("%s", failure.msg);
	if (sup->control)
		afs_supervisor_close(sup, outcome);
	drop_task(car);
	g_free(car->control_dir);
	/* Whoever asked is in our container, and dies when we exit. */
	if (sup->removed)
		afs_system.sleep_ms(FAREWELL_MS);
	if (rc < 0 || sup->end.code == ECANCELED || sup->end.code == ETIME)
		return rc;
	*err = sup->end;
	return afs_error_result(err);
}

int afs_sidecar_run(const struct afs_sidecar_config *config, struct afs_error *err)
{
	g_autofree char *current = g_build_filename(config->volume, AFS_POD_CURRENT, NULL);
	g_autoptr(GPtrArray) no_shares = g_ptr_array_new();
	struct sidecar car = {
		.sup = { .in_pod = true,
			 .dir_fd = -1,
			 .caller_fd = -1,
			 .wire_fd = -1,
			 .mount.announce_fd = -1,
			 .stage = { .workspace = current,
				    .host_id = config->uid,
				    .real_host_id = config->uid },
			 .shares = no_shares,
			 .base = event_base_new() },
		.config = config,
		.mount_log_fd = -1,
	};

	if (!car.sup.base)
		return afs_fail_errno(err, "make an event loop");
	umask(022);
	signal(SIGPIPE, SIG_IGN);
	car.sup.watchdog = evtimer_new(car.sup.base, on_watchdog, &car);

	GPtrArray *signals = afs_signals_catch(car.sup.base, (int[]){ SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0 },
					       on_signal, &car);

	if (start(&car, err) < 0)
		leave(&car, err->code, err->msg);
	else
		event_base_dispatch(car.sup.base);

	int rc = stop(&car, err);

	g_ptr_array_unref(signals);
	event_free(car.sup.watchdog);
	event_base_free(car.sup.base);
	return rc;
}
