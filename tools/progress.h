/* One line on standard error that shows how far long work has come. Silent unless that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set verb, and total_bytes if it is known. Calls must not overlap. */
struct progress {
	const char *verb;
	uint64_t total_bytes;
	int64_t due_ms;
	bool shown;
};

void progress_update(struct progress *progress, uint64_t files, uint64_t bytes);
/* Erases the line. */
void progress_end(struct progress *progress);
