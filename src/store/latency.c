#include "store/latency.h"

#include <glib.h>

const char *const afs_verb_names[AFS_VERBS] = { "get", "head", "put", "list", "delete" };

const int64_t afs_latency_bounds_us[AFS_LATENCY_BOUNDS] = { 5000,   10000,  25000,   50000,   100000,
							    250000, 500000, 1000000, 2500000, 10000000 };

void afs_stopwatch_stop(const struct afs_stopwatch *stopwatch)
{
	int64_t elapsed_us = g_get_monotonic_time() - stopwatch->started_us;
	size_t bucket = 0;

	while (bucket < AFS_LATENCY_BOUNDS && elapsed_us > afs_latency_bounds_us[bucket])
		bucket++;
	stopwatch->latency->counts[bucket]++;
	stopwatch->latency->total_us += (uint64_t)elapsed_us;
}
