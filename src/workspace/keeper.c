#include "workspace/keeper.h"

#include <malloc.h>

#include "base/parallel.h"
#include "workspace/saver.h"
#include "workspace/tidy.h"

#define TICK_MS 5000
#define READER_TOUCH_MS 600000

/* Someone else has written the live object: a reader that thought us dead, or a new writer. The log says
 * which. */
static int reclaim_lease(struct afs_workspace *ws, struct afs_error *err)
{
	struct afs_lease *lease = &ws->keeping.lease;
	AFS_AUTO_HEAD head = { 0 };

	if (afs_head_read(ws->config.store, ws->config.session, &head, err) < 0)
		return afs_error_result(err);
	if (!head.newest || head.newest->epoch <= lease->epoch)
		return afs_lease_write(ws->config.store, ws->config.session, lease, &(struct afs_put){ 0 },
				       err);

	AFS_LOCKED(&ws->lock);

	afs_saver_note_displaced(ws);
	return 0;
}

static int write_lease(struct afs_workspace *ws, struct afs_error *err)
{
	struct afs_object_info ours = ws->keeping.lease.object;

	return afs_lease_write(ws->config.store, ws->config.session, &ws->keeping.lease,
			       &(struct afs_put){ .if_match = ours.etag }, err);
}

static bool still_writes(struct afs_workspace *ws)
{
	AFS_LOCKED(&ws->lock);

	return !ws->saving.displaced && !ws->saving.closed;
}

/* Once, after a tick in which nothing was saved or fetched. */
static void release_idle_memory(struct afs_workspace *ws)
{
	struct afs_store_stats stats = afs_store_read_stats(ws->config.store);
	uint64_t traffic = stats.bytes_read + stats.bytes_written + ws->reader->cache_hits;
	bool idle = traffic == ws->keeping.traffic;

	afs_fetcher_forget(ws->reader->fetcher, NULL);
	if (idle && !ws->keeping.was_idle) {
		afs_lru_clear(ws->reader->frames);
		malloc_trim(0);
	}
	ws->keeping.traffic = traffic;
	ws->keeping.was_idle = idle;
}

void afs_workspace_tend(struct afs_workspace *ws)
{
	int64_t now_ms = afs_system.monotonic_ms();
	struct afs_error err;
	int rc = 0;

	release_idle_memory(ws);
	if (now_ms - ws->keeping.renewed_ms < (ws->writer ? AFS_LEASE_RENEW_MS : READER_TOUCH_MS))
		return;
	if (!ws->writer)
		afs_lease_touch(ws->config.store, ws->config.session);
	else if (ws->keeping.lease.held && still_writes(ws))
		rc = write_lease(ws, &err);
	if (rc == -ESTALE || rc == -ENOENT || rc == -EOPNOTSUPP)
		rc = reclaim_lease(ws, &err);
	if (rc == 0)
		ws->keeping.renewed_ms = now_ms;
}

static void *run(void *arg)
{
	struct afs_workspace *ws = arg;

	g_mutex_lock(&ws->lock);
	while (!ws->stopping) {
		if (g_cond_wait_until(&ws->keeping.wake, &ws->lock,
				      g_get_monotonic_time() + (int64_t)TICK_MS * 1000))
			continue;
		g_mutex_unlock(&ws->lock);
		afs_workspace_tend(ws);
		afs_tidy_if_due(ws);
		g_mutex_lock(&ws->lock);
	}
	g_mutex_unlock(&ws->lock);
	return NULL;
}

void afs_keeper_start(struct afs_workspace *ws)
{
	if (afs_system.threaded)
		ws->keeping.thread = afs_thread_start("afs-keeper", run, ws);
}

void afs_keeper_stop(struct afs_workspace *ws, bool release)
{
	struct afs_error ignored;

	g_clear_pointer(&ws->keeping.thread, g_thread_join);
	afs_tidy_join(ws);
	if (!release || !ws->keeping.lease.held)
		return;
	/* The closed entry is what frees the session. This dates the last access, and spares readers a look
	 * at the log. */
	ws->keeping.lease.held = false;
	write_lease(ws, &ignored);
}
