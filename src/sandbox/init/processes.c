/* The sandbox's processes, from /proc. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sandbox/init/init.h"

enum {
	COMMAND_BYTES = 1024,
	/* Fields of /proc/PID/stat, as proc(5) numbers them. */
	STAT_PARENT = 4,
	STAT_USER_TICKS = 14,
	STAT_SYSTEM_TICKS = 15,
	STAT_RESIDENT_PAGES = 24,
};

struct process {
	pid_t pid, parent;
	char state;
	long long ticks, resident_pages;
};

/* 0 at the end. */
static pid_t next_pid(DIR *proc)
{
	for (const struct dirent *entry; (entry = readdir(proc));)
		if (isdigit((unsigned char)*entry->d_name))
			return (pid_t)strtol(entry->d_name, NULL, 10);
	return 0;
}

bool tree_signal(uint32_t tag, int signal)
{
	DIR *proc = opendir("/proc");
	bool found = false;

	/* For all we know there are. */
	if (!proc)
		return true;
	for (pid_t pid; (pid = next_pid(proc));) {
		if (guard_has_tag(pid, tag)) {
			kill(pid, signal);
			found = true;
		}
	}
	closedir(proc);
	return found;
}

void tree_kill_frozen(uint32_t tag)
{
	kill(-1, SIGSTOP);
	tree_signal(tag, SIGKILL);
	kill(-1, SIGCONT);
}

/* Returns the length of text, which it ends with a NUL. */
static size_t read_file(pid_t pid, const char *name, char *text, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : read(fd, text, size - 1);
	size_t length = n < 0 ? 0 : (size_t)n;

	init_close(&fd);
	text[length] = '\0';
	return length;
}

static bool read_process(pid_t pid, struct process *ret)
{
	long long fields[STAT_RESIDENT_PAGES + 1];
	char text[1024];

	read_file(pid, "stat", text, sizeof(text));

	/* The name before it is the process's own choice. */
	char *rest = strrchr(text, ')');

	if (!rest || strlen(rest) < strlen(") S"))
		return false;

	char state = rest[2];

	rest += strlen(") S");
	for (int i = STAT_PARENT; i <= STAT_RESIDENT_PAGES; i++)
		fields[i] = strtoll(rest, &rest, 10);
	*ret = (struct process){ pid, (pid_t)fields[STAT_PARENT], state,
				 fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS],
				 fields[STAT_RESIDENT_PAGES] };
	return true;
}

static void print_process(const struct process *process)
{
	char command[COMMAND_BYTES];
	size_t length = read_file(process->pid, "cmdline", command, sizeof(command))
				?: read_file(process->pid, "comm", command, sizeof(command));

	for (size_t i = 0; i < length; i++)
		if (!command[i])
			command[i] = ' ';
	printf("%d%c%d%c%c%c%lld%c%lld%c%s%c", process->pid, 0, process->parent, 0, process->state, 0,
	       process->ticks * 1000 / sysconf(_SC_CLK_TCK), 0, process->resident_pages * getpagesize(), 0,
	       command, 0);
}

/* It leaves out init and itself. */
int processes_print(void)
{
	DIR *proc = opendir("/proc");
	struct process process;

	if (!proc)
		return EXIT_FAILURE;
	for (pid_t pid; (pid = next_pid(proc));)
		if (pid != 1 && pid != getpid() && read_process(pid, &process))
			print_process(&process);
	closedir(proc);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
