/* Init as the first process of a pod's agent container, where it has to find its sidecar. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/init/init.h"
#include "sandbox/wire/pod_files.h"

enum {
	RETRY_NS = 50000000,
	KILL_WAIT_MS = 2000,
	REAP_POLL_US = 5000,
};

char **pod_argv;

static void exit_if_ended(void)
{
	char status[8] = "";
	int fd = open(AFS_POD_ENDED, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		exit(read(fd, status, sizeof(status) - 1) > 0 ? (int)strtol(status, NULL, 10) : EXIT_FAILURE);
}

static bool connect_wire(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = AFS_POD_SOCKET };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	bool connected = fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
			 dup2(fd, init_wire.fd) >= 0;
	static int reported = ENOENT;

	if (!connected && errno != ENOENT && errno != reported) {
		reported = errno;
		warn("waiting for the sidecar in %s (gVisor needs --host-uds=open)", pod_argv[1]);
	}
	init_close(&fd);
	return connected;
}

void pod_connect(char **argv)
{
	sigset_t stop;

	pod_argv = argv;
	if (argv[0][0] != '/' || argv[1][0] != '/')
		errx(EXIT_FAILURE, "give this program and its directory as absolute paths");
	if (chdir(argv[1]) < 0)
		err(EXIT_FAILURE, "cannot enter %s", argv[1]);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	for (exit_if_ended(); !connect_wire(); exit_if_ended())
		if (sigtimedwait(&stop, NULL, &(struct timespec){ .tv_nsec = RETRY_NS }) > 0)
			exit(EXIT_SUCCESS);
}

bool pod_is_empty(void)
{
	siginfo_t info;

	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0;
}

/* A process that waits on the mount may take its time, but once it has SIGKILL it runs no more. */
static void kill_all(void)
{
	int64_t end_ms = init_now_ms() + KILL_WAIT_MS;

	do {
		kill(-1, SIGKILL);
		while (waitpid(-1, NULL, WNOHANG) > 0)
			continue;
	} while (!pod_is_empty() && init_now_ms() < end_ms && usleep(REAP_POLL_US) == 0);
}

/* If the container ended with a killed sidecar, Kubernetes would start no other to clear the dead mount, and
 * could not delete the pod. */
void pod_start_over(void)
{
	kill_all();
	exit_if_ended();
	dup2(STDERR_FILENO, init_wire.fd);
	warnx("the sidecar has gone: all commands are killed, and init waits for the next");
	execv(pod_argv[0], pod_argv);
	err(EXIT_FAILURE, "cannot run %s", pod_argv[0]);
}
