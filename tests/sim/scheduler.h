/* Actors are coroutines on one thread and a fake clock. One runs until it sleeps; then the next due does. */
#pragma once

#include "run.h"

#define SIM_DAY_MS ((int64_t)24 * 3600 * 1000)

struct sim_process;

struct sim_actor {
	struct sim_process *process; /* that it runs in, or NULL */
	bool changing;               /* it is in an operation that will make the next version */
	unsigned naps;               /* the workspace's sleeps since its last request */
};

/* Replaces afs_system, and sets the clock to 0. */
void sim_scheduler_begin(void);
void sim_spawn(const char *name, int64_t delay_ms, void (*act)(void *arg), void *arg);
/* Until no actor is left. */
void sim_schedule(void);

struct sim_actor *sim_self(void);
const char *sim_actor_name(void);
int64_t sim_now_ms(void);
void sim_sleep(int64_t ms);
/* Some milliseconds; or, when a pause strikes, up to weeks. */
int64_t sim_delay_ms(void);
/* Any length up to 2^bits ms, with each order of magnitude as likely as the next. */
int64_t sim_span_ms(unsigned bits);

/* Sleeps until another actor calls sim_wake() on the same slot. */
void sim_park(struct sim_actor **slot);
void sim_wake(struct sim_actor **slot);
