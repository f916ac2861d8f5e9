/* What to do about another writer of the same session. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/system.h"

#define AFS_BUSY_RETRIES 3
#define AFS_BUSY_PAUSE_MS 500

struct afs_contention {
	int64_t wait_ms;    /* go on trying for this long, after the usual retries */
	bool takeover;      /* displace a live writer on another host */
	bool single_writer; /* the user vouches that there is never one, so any store will do */
};

struct afs_retries {
	unsigned left;
	int64_t until_ms;
};

static inline struct afs_retries afs_retries_start(const struct afs_contention *contention)
{
	return (struct afs_retries){ AFS_BUSY_RETRIES, afs_system.monotonic_ms() + contention->wait_ms };
}

/* Pauses before another try; false when it is time to give up. */
static inline bool afs_retries_pause(struct afs_retries *retries)
{
	if (retries->left)
		retries->left--;
	else if (afs_system.monotonic_ms() >= retries->until_ms)
		return false;
	afs_system.sleep_ms(AFS_BUSY_PAUSE_MS);
	return true;
}
