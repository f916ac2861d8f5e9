#include "fs/escort.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/parallel.h"

enum {
	NO_CPU = -1,
	STREAK_MIN = 64, /* requests in a row from one thread */
	TICK_US = 1000,
	/* A watch that ends sooner did not pay, and doubles the guard's rest before the next. */
	TICKS_WORTHWHILE = 8,
	REST_TICKS_MAX = 64,
	BUSY_TICKS_MAX = 3,
};

/* No lock, since the loop could starve while it held one. Only the loop leaves OFF, and only it makes itself
 * idle. LEAVING keeps it from doing so while the guard is restoring it. */
enum state {
	OFF,
	ENTERING,
	ON,
	LEAVING
};

struct afs_escort {
	const struct afs_cpus *cpus;
	pid_t loop;
	cpu_set_t usual_cpus;
	GThread *guard;
	int wake_fd;
	atomic_bool watching, stopping;
	_Atomic enum state state;
	atomic_int wanted_cpu; /* written by the guard */

	/* Written by the loop. */
	_Atomic pid_t caller;
	_Atomic uint64_t streak, served;
	int cpu;
};

static _Thread_local struct afs_escort *own;

static int set_policy(pid_t thread, int policy)
{
	return sched_setscheduler(thread, policy, &(struct sched_param){ 0 });
}

static void restore(struct afs_escort *escort)
{
	set_policy(escort->loop, SCHED_OTHER);
	sched_setaffinity(escort->loop, sizeof(escort->usual_cpus), &escort->usual_cpus);
}

static bool change_state(struct afs_escort *escort, enum state from, enum state to)
{
	return atomic_compare_exchange_strong(&escort->state, &from, to);
}

/* Returns whether the loop is known to be as usual. */
static bool release(struct afs_escort *escort)
{
	escort->wanted_cpu = NO_CPU;
	if (change_state(escort, ON, LEAVING)) {
		restore(escort);
		escort->state = OFF;
	} else if (escort->state == ENTERING) {
		restore(escort);
	}
	return escort->state == OFF;
}

/* Follows one caller until it or the loop pauses, or the CPUs are needed. Returns the ticks that took. */
static unsigned watch(struct afs_escort *escort)
{
	pid_t caller = escort->caller;
	uint64_t served = escort->served - 1;
	unsigned ticks = 0, busy_ticks = 0;

	for (; !escort->stopping && escort->caller == caller && escort->served != served; ticks++) {
		served = escort->served;
		busy_ticks = afs_cpus_busy(escort->cpus, 1) ? busy_ticks + 1 : 0;
		if (busy_ticks > MIN(ticks, BUSY_TICKS_MAX))
			break;

		/* Not in the loop: this waits for a caller that is in execve(), which may need the loop. */
		int cpu = afs_thread_cpu(caller);

		if (cpu < 0 || cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, &escort->usual_cpus))
			break;
		escort->wanted_cpu = cpu;
		g_usleep(TICK_US);
	}
	while (!release(escort))
		g_usleep(TICK_US);
	return ticks;
}

static void *guard(void *arg)
{
	struct afs_escort *escort = arg;
	unsigned rest_ticks = 0;
	eventfd_t wakes = 0;

	while (TEMP_FAILURE_RETRY(eventfd_read(escort->wake_fd, &wakes)) == 0 && !escort->stopping) {
		rest_ticks = watch(escort) >= TICKS_WORTHWHILE ? 0 : CLAMP(2 * rest_ticks, 1, REST_TICKS_MAX);
		g_usleep((gulong)rest_ticks * TICK_US);
		escort->watching = false;
	}
	return NULL;
}

static void leave(struct afs_escort *escort)
{
	if (escort->state == OFF)
		return;
	restore(escort);
	change_state(escort, ON, OFF);
}

static void leave_own(void)
{
	own->streak = 0;
	leave(own);
}

static void enter(struct afs_escort *escort, int cpu)
{
	cpu_set_t one;

	if (!change_state(escort, OFF, ENTERING))
		return;
	/* Either the guard sees ENTERING, or this sees that it has stopped watching. */
	if (escort->wanted_cpu != cpu) {
		escort->state = OFF;
		return;
	}
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	set_policy(0, SCHED_IDLE);
	escort->cpu = cpu;
	escort->state = ON;
}

void afs_escort_note(struct afs_escort *escort, pid_t caller)
{
	if (!escort)
		return;
	escort->served++;
	if (caller == 0)
		return;
	if (caller != escort->caller) {
		escort->caller = caller;
		leave_own();
	}
	if (++escort->streak < STREAK_MIN)
		return;

	int cpu = escort->wanted_cpu;

	if (!escort->watching) {
		escort->watching = true;
		eventfd_write(escort->wake_fd, 1);
	} else if (cpu != NO_CPU && (escort->state != ON || cpu != escort->cpu)) {
		leave(escort);
		enter(escort, cpu);
	}
}

bool afs_escort_is_on(const struct afs_escort *escort)
{
	return escort && escort->state == ON;
}

static void *try_round_trip(void *may_return)
{
	*(bool *)may_return = set_policy(0, SCHED_IDLE) == 0 && set_policy(0, SCHED_OTHER) == 0;
	return NULL;
}

struct afs_escort *afs_escort_new(const struct afs_cpus *cpus)
{
	g_autofree struct afs_escort *escort = g_new(struct afs_escort, 1);
	bool may_return = false;

	*escort = (struct afs_escort){ .cpus = cpus, .loop = gettid(), .wanted_cpu = NO_CPU };
	if (cpus->confined || sched_getscheduler(0) != SCHED_OTHER ||
	    sched_getaffinity(0, sizeof(escort->usual_cpus), &escort->usual_cpus) < 0)
		return NULL;
	g_thread_join(afs_thread_start("fuse-probe", try_round_trip, &may_return));
	if (!may_return || (escort->wake_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		return NULL;
	escort->guard = afs_thread_start("fuse-guard", guard, escort);
	own = escort;
	afs_before_spawn = leave_own;
	return g_steal_pointer(&escort);
}

void afs_escort_end(struct afs_escort *escort)
{
	if (!escort)
		return;
	leave(escort);
	afs_before_spawn = NULL;
	/* The guard must have done with this thread's id before another can get it. */
	while (escort->state != OFF)
		g_usleep(TICK_US);
}

void afs_escort_free(struct afs_escort *escort)
{
	if (!escort)
		return;
	escort->stopping = true;
	eventfd_write(escort->wake_fd, 1);
	g_thread_join(escort->guard);
	close(escort->wake_fd);
	g_free(escort);
}
