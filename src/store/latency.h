/* How long a store's requests took, as a histogram for each verb. */
#pragma once

#include <stdint.h>

enum afs_verb {
	AFS_VERB_GET,
	AFS_VERB_HEAD,
	AFS_VERB_PUT,
	AFS_VERB_LIST,
	AFS_VERB_DELETE,
	AFS_VERBS
};

#define AFS_LATENCY_BOUNDS 10

extern const char *const afs_verb_names[AFS_VERBS];
/* The longest time in each bucket. One more bucket holds the rest. */
extern const int64_t afs_latency_bounds_us[AFS_LATENCY_BOUNDS];

struct afs_latency {
	_Atomic uint64_t counts[AFS_LATENCY_BOUNDS + 1];
	_Atomic uint64_t total_us;
};

struct afs_stopwatch {
	struct afs_latency *latency;
	int64_t started_us;
};

void afs_stopwatch_stop(const struct afs_stopwatch *stopwatch);

/* Counts the rest of the scope as one request. */
#define AFS_TIMED(store, verb)                                                                               \
	__attribute__((cleanup(afs_stopwatch_stop), unused))                                                 \
	const struct afs_stopwatch stopwatch = { &(store)->latency[verb], g_get_monotonic_time() }
