/* Time, randomness and threads, behind one table so that a simulation can make both repeatable. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

struct afs_system {
	struct timespec (*wall_time)(void);
	int64_t (*monotonic_ms)(void);
	void (*sleep_ms)(int64_t ms);
	void (*random)(void *buffer, size_t size);
	bool threaded; /* false: all work happens in the calls that ask for it, and none in the background */
};

/* The real system, unless a test replaces it before starting any thread. */
extern struct afs_system afs_system;

static inline int64_t afs_wall_ms(void)
{
	struct timespec now = afs_system.wall_time();

	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
