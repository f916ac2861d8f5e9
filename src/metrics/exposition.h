/* Writes JSON objects in Prometheus's text format. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

enum afs_metric_shape {
	AFS_METRIC_NUMBER,   /* a number or a boolean; an array counts as its length */
	AFS_METRIC_MS,       /* milliseconds, shown as seconds; null is 0 */
	AFS_METRIC_DEADLINE, /* the same, but null has no sample */
	AFS_METRIC_PRESENCE, /* 0 for null, or else 1 */
	AFS_METRIC_WORD,     /* a string, which becomes the label of a 1 */
	AFS_METRIC_BY_KEY,   /* an object of numbers, whose keys become the label */
	AFS_METRIC_LATENCY,  /* the same, of {"counts", "total_us"} as in struct afs_latency */
};

/* It is a counter if its name ends in _total. An object that lacks the member has no sample. */
struct afs_metric {
	const char *name;
	const char *member; /* or OUTER.INNER */
	const char *help;
	enum afs_metric_shape shape;
	const char *label;
};

/* Appends each metric, as PREFIX_NAME, for each of an array of objects. labels names the members that tell
 * the objects apart. Both lists end with a NULL name. */
void afs_expose(GString *out, const char *prefix, const struct afs_metric *metrics, const json_t *objects,
		const char *const *labels);
