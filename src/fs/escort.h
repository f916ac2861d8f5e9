/* Keeps the request loop on the CPU of a thread that makes one request after another, so that neither has to
 * wake another CPU. Only the loop is pinned. It also enters SCHED_IDLE: the scheduler then takes that CPU for
 * free, and wakes the caller where it was.
 *
 * That class can starve, so a guard thread ends the escort after a millisecond with no request served.
 * Threads: all calls but the last are for the loop's thread. A NULL escort does nothing. */
#pragma once

#include "fs/procfs.h"

struct afs_escort;

/* NULL if this thread could not return from SCHED_IDLE, which takes CAP_SYS_NICE or an RLIMIT_NICE of 20, or
 * has only one CPU. Borrows cpus. */
struct afs_escort *afs_escort_new(const struct afs_cpus *cpus);
/* Before the loop's thread exits. */
void afs_escort_end(struct afs_escort *escort);
/* Then from any thread, once no caller can be waiting for the loop: the guard may be waiting for one. */
void afs_escort_free(struct afs_escort *escort);

/* After each request. caller is 0 for the kernel's own. */
void afs_escort_note(struct afs_escort *escort, pid_t caller);
bool afs_escort_is_on(const struct afs_escort *escort);
