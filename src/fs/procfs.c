#include "fs/procfs.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"

static uint64_t mask_of(const char *status, const char *label)
{
	const char *line = strstr(status, label);

	return line ? g_ascii_strtoull(line + strlen(label), NULL, 16) : 0;
}

static uint64_t deliverable_signals(pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
	g_autofree char *status = NULL;

	if (!g_file_get_contents(path, &status, NULL, NULL))
		return 0;
	return (mask_of(status, "\nSigPnd:") | mask_of(status, "\nShdPnd:")) & ~mask_of(status, "\nSigBlk:");
}

/* The kernel turns any signal that will end a process into SIGKILL for each of its threads. */
bool afs_thread_is_killed(pid_t tid)
{
	return deliverable_signals(tid) & (1U << (SIGKILL - 1));
}

bool afs_thread_has_signal(pid_t tid)
{
	return deliverable_signals(tid) != 0;
}

int afs_thread_cpu(pid_t tid)
{
	/* Counted from the end of the name, which may hold anything. */
	const int cpu_field = 37;
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/stat", tid, tid);
	g_autofree char *stat = NULL;
	const char *field = g_file_get_contents(path, &stat, NULL, NULL) ? strrchr(stat, ')') : NULL;

	for (int i = 0; field && i < cpu_field; i++)
		field = strchr(field + 1, ' ');
	return field ? (int)g_ascii_strtoll(field, NULL, 10) : -1;
}

void afs_cpus_open(struct afs_cpus *cpus)
{
	cpu_set_t allowed;

	cpus->loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	cpus->online = sysconf(_SC_NPROCESSORS_ONLN);
	cpus->confined = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) == 1;
}

void afs_cpus_close(struct afs_cpus *cpus)
{
	afs_closep(&cpus->loadavg_fd);
}

bool afs_cpus_busy(const struct afs_cpus *cpus, int passing)
{
	/* "0.20 0.18 0.12 3/80 11206", where 3 threads are runnable. */
	char text[128] = "";

	if (cpus->confined || pread(cpus->loadavg_fd, text, sizeof(text) - 1, 0) <= 0)
		return true;
	text[strcspn(text, "/")] = '\0';

	const char *runnable = strrchr(text, ' ');

	return !runnable || g_ascii_strtoll(runnable, NULL, 10) - passing > cpus->online;
}
