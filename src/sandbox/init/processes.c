/* The sandbox's processes, from /proc. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sandbox/init/init.h"

enum {
	/* A process that is exiting as the list is read can hide its children from one pass. */
	FROZEN_PASSES = 3,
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

struct table {
	struct process *rows; /* by pid */
	size_t count;
};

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

static int compare_pids(const void *a, const void *b)
{
	return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static struct table read_table(void)
{
	struct afs_queue rows = { 0 };
	DIR *dir = opendir("/proc");

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct process process;

		if (pid > 0 && read_process(pid, &process))
			afs_queue_add(&rows, &process, sizeof(process));
	}
	if (dir)
		closedir(dir);

	struct table table = { (struct process *)rows.data, rows.size / sizeof(struct process) };

	if (table.rows)
		qsort(table.rows, table.count, sizeof(struct process), compare_pids);
	return table;
}

static bool is_keeper(pid_t pid)
{
	for (const struct channel *channel = init_channels; channel; channel = channel->next)
		if (channel->command.keeper == pid)
			return true;
	return false;
}

/* Its keeper, or else init, or 0 if it comes from neither. */
static pid_t owner_of(struct table table, const struct process *process)
{
	for (size_t depth = 0; process && depth < table.count; depth++) {
		if (process->parent == 1)
			return is_keeper(process->pid) ? process->pid : 1;
		process = bsearch(&(struct process){ .pid = process->parent }, table.rows, table.count,
				  sizeof(*process), compare_pids);
	}
	return 0;
}

void tree_signal(pid_t keeper, int signal)
{
	struct table table = read_table();

	for (size_t i = 0; i < table.count; i++)
		if (table.rows[i].pid != keeper && owner_of(table, &table.rows[i]) == keeper)
			kill(table.rows[i].pid, signal);
	free(table.rows);
}

void tree_kill_frozen(pid_t keeper)
{
	for (int pass = 0; pass < FROZEN_PASSES; pass++) {
		kill(-1, SIGSTOP);
		tree_signal(keeper, SIGKILL);
	}
	kill(-1, SIGCONT);
}

static void print_process(const struct process *process, pid_t parent)
{
	char command[COMMAND_BYTES];
	size_t length = read_file(process->pid, "cmdline", command, sizeof(command))
				?: read_file(process->pid, "comm", command, sizeof(command));

	for (size_t i = 0; i < length; i++)
		if (!command[i])
			command[i] = ' ';
	printf("%d%c%d%c%c%c%lld%c%lld%c%s%c", process->pid, 0, parent, 0, process->state, 0,
	       process->ticks * 1000 / sysconf(_SC_CLK_TCK), 0, process->resident_pages * getpagesize(), 0,
	       command, 0);
}

/* It leaves out init, the keepers and itself. */
int processes_print(void)
{
	struct table table = read_table();

	for (size_t i = 0; i < table.count; i++) {
		const struct process *process = &table.rows[i];

		if (process->pid != 1 && process->parent != 1 && process->pid != getpid())
			print_process(process,
				      process->parent && is_keeper(process->parent) ? 1 : process->parent);
	}
	free(table.rows);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
