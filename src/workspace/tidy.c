#include "workspace/tidy.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/parallel.h"
#include "workspace/repack.h"
#include "workspace/sync.h"

/* A collection reads every retained commit, so it must be rare beside the commits themselves. Entry numbers
 * go on from mount to mount, which gives a session of many short mounts its turn too. */
#define DUE_ENTRIES 1024
#define DUE_BYTES (512 * AFS_MIB)
#define PAUSE_MS 60000
#define LIVE_PERCENT 50

static bool is_stopping(void *arg)
{
	struct afs_workspace *ws = arg;
	AFS_LOCKED(&ws->lock);

	return ws->stopping || ws->saving.closing;
}

static int copy_confirmed(struct afs_workspace *ws, void *ret, struct afs_error *err G_GNUC_UNUSED)
{
	*(struct afs_entry **)ret = afs_entry_ref(ws->writer->commit);
	return 0;
}

static int stage_repack(struct afs_workspace *ws, void *repack, struct afs_error *err)
{
	return afs_repack_stage(repack, ws->writer, ws->reader, false, err);
}

static int amend(struct afs_workspace *ws,
		 int (*stage)(struct afs_workspace *ws, void *arg, struct afs_error *err), void *arg,
		 struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .abandoned = is_stopping, .arg = ws };
	int rc = afs_saver_amend(ws, &call, stage, arg);

	return afs_call_result(&call, rc, err);
}

int afs_workspace_collect(struct afs_workspace *ws, struct afs_collected *ret, struct afs_error *err)
{
	AFS_AUTO(afs_inventory) *inventory = NULL;
	AFS_AUTO(afs_entry) *confirmed = NULL;
	AFS_AUTO(afs_repack) *repack = NULL;
	int rc;

	/* Having the writer shows that no commit is being made, so each pack that was listed is named or
	 * abandoned. */
	if (afs_inventory_take(ws->config.store, ws->config.session, &inventory, err) < 0 ||
	    amend(ws, copy_confirmed, &confirmed, err) < 0)
		return afs_error_result(err);

	struct afs_collection collection = { .reader = ws->reader,
					     .confirmed = confirmed,
					     .inventory = inventory,
					     .stopped = is_stopping,
					     .arg = ws };

	if (afs_collect(&collection, ret, err) < 0 ||
	    afs_repack_plan(ws->reader, inventory, confirmed, LIVE_PERCENT, &repack, err) < 0)
		return afs_error_result(err);
	while ((rc = afs_repack_prepare(repack, err)) > 0)
		if (amend(ws, stage_repack, repack, err) < 0)
			return afs_error_result(err);
	return rc;
}

static void *run(void *arg)
{
	struct afs_workspace *ws = arg;
	struct afs_collected collected = { 0 };
	struct afs_error err;

	if (afs_workspace_collect(ws, &collected, &err) < 0 && !is_stopping(ws))
		afs_log("%s", err.msg);
	else if (collected.objects)
		afs_log("collected %" PRIu64 " objects of %" PRIu64 " bytes", collected.objects,
			collected.bytes);

	AFS_LOCKED(&ws->lock);

	ws->tidying.running = false;
	ws->tidying.ended_ms = afs_system.monotonic_ms();
	return NULL;
}

void afs_tidy_if_due(struct afs_workspace *ws)
{
	struct afs_tidying *tidying = &ws->tidying;
	uint64_t written = afs_store_read_stats(ws->config.store).bytes_written;
	AFS_LOCKED(&ws->lock);
	uint64_t since = tidying->commit ?: (ws->writer ? ws->writer->epoch : 0);
	/* A session that only grows has nothing to collect. */
	bool due = ws->saving.commit / DUE_ENTRIES > since / DUE_ENTRIES ||
		   written - tidying->written >= MAX(DUE_BYTES, 2 * ws->state.usage.bytes);

	if (!due || !ws->saving.thread || tidying->running || ws->saving.displaced ||
	    (tidying->thread && afs_system.monotonic_ms() - tidying->ended_ms < PAUSE_MS))
		return;
	g_clear_pointer(&tidying->thread, g_thread_join);
	*tidying = (struct afs_tidying){ .running = true, .commit = ws->saving.commit, .written = written };
	tidying->thread = afs_thread_start("afs-tidy", run, ws);
}

void afs_tidy_join(struct afs_workspace *ws)
{
	g_clear_pointer(&ws->tidying.thread, g_thread_join);
}
