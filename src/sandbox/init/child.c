/* From the fork to the command's program. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "sandbox/init/files.h"
#include "sandbox/init/init.h"
#include "sandbox/wire/copy_stream.h"

static _Noreturn void give_up(uint32_t step)
{
	uint32_t failure = step | (uint32_t)errno;

	_exit(write(CHILD_FAILURE_FD, &failure, sizeof(failure)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static const struct {
	const char *name;
	int words;
	int (*run)(char *const *words, struct afs_error *err);
} file_builtins[] = {
	{ AFS_BUILTIN_READ, 3, files_read },
	{ AFS_BUILTIN_WRITE, 3, files_write },
	{ AFS_BUILTIN_EDIT, 4, files_edit },
	{ AFS_BUILTIN_LIST, 4, files_list },
};

static int run_builtin(char *const *argv)
{
	struct afs_error err;
	int words = 0;

	while (argv[words + 1])
		words++;
	for (size_t i = 0; i < sizeof(file_builtins) / sizeof(*file_builtins); i++) {
		if (strcmp(argv[0], file_builtins[i].name) != 0 || words != file_builtins[i].words)
			continue;
		if (file_builtins[i].run(argv + 1, &err) == 0)
			return fflush(stdout) == 0 ? EXIT_SUCCESS : EIO;
		fputs(err.msg, stderr);
		return err.code;
	}
	if (strcmp(argv[0], "ps") == 0)
		return processes_print();
	return afs_copy_builtin(argv);
}

void child_run(const struct afs_start *start, uint32_t tag, const int fds[CHILD_FDS])
{
	sigset_t none;

	for (int i = 0; i < CHILD_FDS; i++)
		dup3(fds[i], i, i == CHILD_FAILURE_FD ? O_CLOEXEC : 0);
	close_from(CHILD_FDS);
	if (guard_set_tag(tag) < 0 || setsid() < 0 ||
	    (start->flags & AFS_START_OFFLINE && guard_go_offline() < 0) ||
	    (start->flags & AFS_START_TERMINAL && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
		give_up(AFS_FAILED_PROCESS);
	if (chdir(start->workdir) < 0)
		give_up(AFS_FAILED_WORKDIR);
	/* A pod's variables come from its image and its spec. */
	if (!pod_argv)
		clearenv();
	for (char *const *variable = start->environment; *variable; variable++)
		putenv(*variable);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (start->flags & AFS_START_BUILTIN) {
		close(CHILD_FAILURE_FD);
		_exit(run_builtin(start->argv));
	}
	execvp(start->argv[0], start->argv);
	give_up(AFS_FAILED_PROGRAM);
}
