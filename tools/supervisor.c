/* agentfs-supervisor, which agentfs starts for each sandbox. Its argument is only there for ps to show. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox/supervisor.h"

#define EXIT_USAGE 2

int main(void)
{
	struct stat st;

	if (fstat(STDIN_FILENO, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		fprintf(stderr, "agentfs-supervisor is not run by hand: see agentfs sandbox create --help\n");
		return EXIT_USAGE;
	}

	int caller_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	/* Standard output is /dev/null. */
	dup2(STDOUT_FILENO, STDIN_FILENO);
	return afs_supervise(caller_fd);
}
