#include <poll.h>
#include <sys/syscall.h>

#include "control/wire.h"

#define QUERY_WAIT_S 2

bool afs_control_is_listening(const char *dir)
{
	AFS_AUTO_FD int fd = afs_control_socket(dir, false);

	return fd >= 0 || fd == -EAGAIN;
}

int afs_control_receive_reply(int fd, json_t **ret, struct afs_error *err)
{
	g_autoptr(json_t) message = NULL;

	if (afs_control_receive(fd, &message, err) < 0)
		return afs_wrap(err, "its daemon %s",
				err->code == ETIMEDOUT ? "is stopped or stuck" : "did not finish");
	if (afs_control_check(message, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&message);
	return 0;
}

static int explain_no_connection(int code, const char *dir, struct afs_error *err)
{
	if (code == EACCES)
		return afs_fail(err, code,
				"only root and the user who mounted it may control a mount; "
				"others can save it with fsync, as in: sync DIR");
	return afs_fail(err, ECONNREFUSED, "no daemon listens in %s (%s)", dir, g_strerror(code));
}

int afs_control_call(const char *dir, const json_t *request, bool await_exit, json_t **ret,
		     struct afs_error *err)
{
	AFS_AUTO_FD int fd = afs_control_socket(dir, false);
	g_autoptr(json_t) greeting = NULL;

	if (fd < 0)
		return explain_no_connection(-fd, dir, err);
	if (afs_control_receive_reply(fd, &greeting, err) < 0)
		return afs_error_result(err);

	/* A daemon in another pid namespace cannot be watched, and process 1 would take us with it. Its reply
	 * is its last act that matters. */
	pid_t pid = await_exit ? afs_control_peer(fd).pid : 0;
	AFS_AUTO_FD int process_fd = pid > 1 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	struct pollfd exit_event = { .fd = process_fd, .events = POLLIN };

	/* The daemon keeps its own deadlines. */
	afs_control_set_timeout(fd, 0);
	if (afs_control_send(fd, request, err) < 0 || afs_control_receive_reply(fd, ret, err) < 0)
		return afs_error_result(err);
	if (process_fd >= 0)
		TEMP_FAILURE_RETRY(poll(&exit_event, 1, -1));
	return 0;
}

int afs_control_query(const char *dir, const char *command, json_t **ret, pid_t *ret_pid,
		      struct afs_error *err)
{
	AFS_AUTO_FD int fd = afs_control_socket(dir, false);
	g_autoptr(json_t) request = json_pack("{s:s}", "command", command);
	g_autoptr(json_t) greeting = NULL;

	if (fd == -EAGAIN)
		return afs_fail(err, ETIMEDOUT, "its daemon is stopped or stuck");
	if (fd < 0)
		return explain_no_connection(-fd, dir, err);
	*ret_pid = afs_control_peer(fd).pid;
	afs_control_set_timeout(fd, QUERY_WAIT_S);
	if (afs_control_receive_reply(fd, &greeting, err) < 0 || afs_control_send(fd, request, err) < 0)
		return afs_error_result(err);
	return afs_control_receive_reply(fd, ret, err);
}
