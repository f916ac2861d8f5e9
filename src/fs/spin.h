/* Decides whether the request loop polls for the next request before it sleeps. Waking a sleeping CPU is
 * most of a request's cost, but polling is a waste when nothing comes, and a theft when CPUs are scarce. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define AFS_SPIN_US 100

/* Zero it to start. For one thread. */
struct afs_spin {
	unsigned misses;   /* polls in a row that found nothing */
	unsigned rests;    /* waits left before the next poll */
	unsigned pressure; /* rises with each sample that finds the CPUs busy, and falls with the others */
	int64_t sampled_us;
};

/* Asked once a wait. cpus_busy is sampled every few milliseconds. */
bool afs_spin_begin(struct afs_spin *spin, int64_t now_us, bool (*cpus_busy)(void *arg), void *arg);
/* The outcome of a poll that afs_spin_begin() allowed. */
void afs_spin_end(struct afs_spin *spin, bool found);
