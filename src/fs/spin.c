#include "fs/spin.h"

#include <glib.h>

enum {
	SAMPLE_US = 2000,
	/* One sample is noisy: a kernel thread that runs for a moment must not stop the polling. */
	PRESSURE_MAX = 8,
	PRESSURE_BUSY = 5,
	/* Real work pauses between files, so a few misses mean nothing. */
	MISSES_FORGIVEN = 3,
	REST_DOUBLINGS_MAX = 6,
};

bool afs_spin_begin(struct afs_spin *spin, int64_t now_us, bool (*cpus_busy)(void *arg), void *arg)
{
	if (spin->rests > 0) {
		spin->rests--;
		return false;
	}
	if (now_us - spin->sampled_us >= SAMPLE_US) {
		spin->sampled_us = now_us;
		if (cpus_busy(arg))
			spin->pressure = MIN(spin->pressure + 1, PRESSURE_MAX);
		else if (spin->pressure > 0)
			spin->pressure--;
	}
	return spin->pressure < PRESSURE_BUSY;
}

void afs_spin_end(struct afs_spin *spin, bool found)
{
	spin->misses = found ? 0 : MIN(spin->misses + 1, MISSES_FORGIVEN + REST_DOUBLINGS_MAX);
	if (spin->misses > MISSES_FORGIVEN)
		spin->rests = 1U << (spin->misses - MISSES_FORGIVEN);
}
