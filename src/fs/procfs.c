#include "fs/procfs.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/mount_table.h"

/* Empty if it cannot be read. */
static char *read_file_of(pid_t tid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", tid, name);
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

static uint64_t number_after(const char *text, const char *label, unsigned base)
{
	const char *line = strstr(text, label);

	return line ? g_ascii_strtoull(line + strlen(label), NULL, base) : 0;
}

static uint64_t deliverable_signals(pid_t tid)
{
	g_autofree char *status = read_file_of(tid, "status");

	return (number_after(status, "\nSigPnd:", 16) | number_after(status, "\nShdPnd:", 16)) &
	       ~number_after(status, "\nSigBlk:", 16);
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

static bool has_open(pid_t tid, const char *fdinfo, uint64_t ino)
{
	g_autofree char *info = read_file_of(tid, fdinfo);

	if (number_after(info, "\nino:", 10) != ino)
		return false;

	g_autofree char *mounts = read_file_of(tid, "mountinfo");
	g_autofree char *line = g_strdup_printf("^%" G_GUINT64_FORMAT " .* - fuse\\." AFS_MOUNT_SUBTYPE " ",
						number_after(info, "\nmnt_id:", 10));

	return g_regex_match_simple(line, mounts, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

bool afs_thread_prints_to(pid_t tid, uint64_t ino)
{
	return has_open(tid, "fdinfo/1", ino) || has_open(tid, "fdinfo/2", ino);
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
