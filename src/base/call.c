#include "base/call.h"

#include "base/system.h"

#define POLL_US 100000

int afs_call_wait(struct afs_call *call, GCond *cond, GMutex *lock, int64_t deadline_ms)
{
	if (!call->may_wait)
		return -EWOULDBLOCK;
	if (afs_system.monotonic_ms() >= deadline_ms)
		return -ETIMEDOUT;

	if (!afs_system.threaded) {
		g_mutex_unlock(lock);
		afs_system.sleep_ms(POLL_US / 1000);
		g_mutex_lock(lock);
		return 0;
	}

	/* Checked by the clock, since a busy cond may never time out. */
	static _Thread_local int64_t next_poll_us;
	int64_t now_us = g_get_monotonic_time();

	if (now_us < next_poll_us) {
		g_cond_wait_until(cond, lock, next_poll_us);
		return 0;
	}
	next_poll_us = now_us + POLL_US;
	g_mutex_unlock(lock);

	bool abandoned = call->abandoned && call->abandoned(call->arg);

	g_mutex_lock(lock);
	return abandoned ? -EINTR : 0;
}

int afs_call_result(const struct afs_call *call, int rc, struct afs_error *err)
{
	return rc < 0 ? afs_fail(err, -rc, "%s", call->err.code ? call->err.msg : g_strerror(-rc)) : 0;
}
