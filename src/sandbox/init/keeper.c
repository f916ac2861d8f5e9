/* The process between init and one command. It lives until the command's last descendant has ended. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/copy_stream.h"
#include "sandbox/init/init.h"

static void report(uint32_t type, uint32_t value)
{
	struct keeper_report message = { type, value };

	if (write(KEEPER_REPORT_FD, &message, sizeof(message)) < 0)
		_exit(EXIT_FAILURE);
}

static _Noreturn void give_up(int failure_fd, uint32_t step)
{
	uint32_t failure = step | (uint32_t)errno;

	_exit(write(failure_fd, &failure, sizeof(failure)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* So that the memory limit takes commands before it takes init. gVisor has one process on the host, and there
 * this changes nothing. */
static bool volunteer_for_oom(void)
{
	static const char highest[] = "1000";

	/* Until then its files in /proc are root's. */
	prctl(PR_SET_DUMPABLE, 1);

	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, highest, strlen(highest)) > 0;
}

static int run_builtin(char *const *argv)
{
	if (strcmp(argv[0], "ps") == 0)
		return processes_print();
	return afs_copy_builtin(argv);
}

static _Noreturn void become_command(const struct afs_start *start, int failure_fd)
{
	sigset_t none;

	close(KEEPER_REPORT_FD);
	volunteer_for_oom();
	if (setsid() < 0 || (start->flags & AFS_START_TERMINAL && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
		give_up(failure_fd, AFS_FAILED_PROCESS);
	if (chdir(start->workdir) < 0)
		give_up(failure_fd, AFS_FAILED_WORKDIR);
	clearenv();
	for (char *const *variable = start->environment; *variable; variable++)
		putenv(*variable);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (start->flags & AFS_START_BUILTIN) {
		close(failure_fd);
		_exit(run_builtin(start->argv));
	}
	execvp(start->argv[0], start->argv);
	give_up(failure_fd, AFS_FAILED_PROGRAM);
}

/* Returns the command's pid once its program has started, or else -1. */
static pid_t spawn(const struct afs_start *start)
{
	int failure_fds[2];
	uint32_t failure = 0;
	pid_t pid = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(failure_fds, O_CLOEXEC) < 0 ? -1 : fork();

	if (pid == 0)
		become_command(start, failure_fds[1]);
	if (pid < 0) {
		report(AFS_FRAME_FAILED, AFS_FAILED_PROCESS | (uint32_t)errno);
		return -1;
	}
	close(failure_fds[1]);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	if (read(failure_fds[0], &failure, sizeof(failure)) == sizeof(failure)) {
		report(AFS_FRAME_FAILED, failure);
		return -1;
	}
	report(AFS_FRAME_STARTED, (uint32_t)pid);
	return pid;
}

void keeper_run(const struct afs_start *start, const int fds[KEEPER_FDS])
{
	int status = 0;

	for (int i = 0; i < KEEPER_FDS; i++)
		dup2(fds[i], i);
	close_from(KEEPER_FDS);

	pid_t command = spawn(start);

	for (pid_t pid; (pid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0;) {
		/* A child can make us its tracer, and then we hear of its stops. */
		if (pid == command && !WIFSTOPPED(status)) {
			report(AFS_FRAME_EXIT, (uint32_t)status);
			close(KEEPER_REPORT_FD);
			command = -1;
		}
	}
	_exit(EXIT_SUCCESS);
}
