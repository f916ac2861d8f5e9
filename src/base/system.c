#include "base/system.h"

#include <glib.h>
#include <sys/random.h>

static struct timespec real_wall_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now;
}

static int64_t real_monotonic_ms(void)
{
	return g_get_monotonic_time() / 1000;
}

static void real_sleep_ms(int64_t ms)
{
	g_usleep((gulong)ms * 1000);
}

static void real_random(void *buffer, size_t size)
{
	if (getentropy(buffer, size) < 0)
		g_error("the kernel gives no random bytes");
}

struct afs_system afs_system = { real_wall_time, real_monotonic_ms, real_sleep_ms, real_random, true };
