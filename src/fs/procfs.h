/* What the daemon learns from /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Whether a fatal signal waits for that thread. False if it cannot be seen from here. */
bool afs_thread_is_killed(pid_t tid);
/* Whether any signal waits for the thread to leave its system call. */
bool afs_thread_has_signal(pid_t tid);
/* Whether its standard output or error is that inode of an agentfs mount. It makes no request of any mount.
 */
bool afs_thread_prints_to(pid_t tid, uint64_t ino);
/* Where the thread last ran, or -1. It waits while the thread is in execve(). */
int afs_thread_cpu(pid_t tid);

struct afs_cpus {
	int loadavg_fd;
	long online;
	bool confined; /* this process may use only one */
};

void afs_cpus_open(struct afs_cpus *cpus);
void afs_cpus_close(struct afs_cpus *cpus);
/* Whether some thread is waiting for a CPU at this instant, or would if the calling one kept its own.
 * `passing` threads that run now are about to sleep, and do not count. */
bool afs_cpus_busy(const struct afs_cpus *cpus, int passing);
