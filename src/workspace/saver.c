#include "workspace/saver.h"

#include "base/call.h"
#include "base/log.h"
#include "base/parallel.h"
#include "workspace/commit.h"
#include "workspace/history.h"
#include "workspace/holds.h"
#include "workspace/labels.h"
#include "workspace/rescue.h"
#include "workspace/warmup.h"

/* Large enough to fill several packs, and small enough that little is left when a burst of writing ends. */
#define SEAL_BYTES (32 * AFS_MIB)
#define RETRY_PAUSE_MS 500
#define RETRY_PAUSE_MAX_MS 4000

static bool is_large(const struct afs_workspace *ws)
{
	return ws->active->size >= MIN(SEAL_BYTES, ws->config.staging_bytes / 2) ||
	       afs_generation_memory(ws->active) >= ws->reader->budget.changes / 4;
}

/* When there will be work to do, unless something changes. */
static int64_t due_ms(const struct afs_workspace *ws)
{
	const struct afs_saving *saving = &ws->saving;

	if (saving->busy || saving->closed || saving->rescue_done ||
	    (saving->amenders && !saving->unconfirmed))
		return AFS_NO_DEADLINE;
	if (saving->unconfirmed || saving->closing || saving->displaced || ws->sealed)
		return 0;
	if (!ws->active->size)
		return AFS_NO_DEADLINE;
	return saving->wanted >= ws->active->lineage.sequence || is_large(ws)
		       ? 0
		       : ws->active->first_change_ms + AFS_SEAL_AGE_MS;
}

void afs_saver_note_change(struct afs_workspace *ws, bool first)
{
	if (first || (!ws->saving.busy && is_large(ws)))
		g_cond_broadcast(&ws->saving.wake);
}

void afs_saver_hurry(struct afs_workspace *ws)
{
	uint64_t sequence = afs_last_changed(ws);

	if (ws->saving.wanted >= sequence)
		return;
	ws->saving.wanted = sequence;
	g_cond_broadcast(&ws->saving.wake);
}

void afs_saver_note_displaced(struct afs_workspace *ws)
{
	ws->saving.displaced = true;
	g_cond_broadcast(&ws->saving.wake);
	g_cond_broadcast(&ws->saving.progress);
}

int afs_saver_fail_displaced(const struct afs_workspace *ws, int code, struct afs_error *err)
{
	/* Until then it tells of what the mount found in the journal. */
	const char *rescued = ws->saving.rescue_done ? ws->saving.rescued : "";

	return afs_fail(err, code, "another writer has taken over session %s%s%s", ws->config.session,
			*rescued ? "; " : "", rescued);
}

static void note_error(struct afs_workspace *ws, const struct afs_error *err)
{
	if (ws->saving.last_error.code != err->code)
		afs_log("cannot save yet: %s", err->msg);
	ws->saving.last_error = *err;
	g_cond_broadcast(&ws->saving.progress);
}

static void note_progress(struct afs_workspace *ws)
{
	if (ws->saving.last_error.code)
		afs_log("saving works again");
	ws->saving.last_error.code = 0;
	ws->saving.progress_ms = afs_system.monotonic_ms();
}

static void pause_after_failure(struct afs_workspace *ws, unsigned attempts)
{
	int64_t until_us =
		g_get_monotonic_time() + MIN((int64_t)attempts * RETRY_PAUSE_MS, RETRY_PAUSE_MAX_MS) * 1000;

	while (!ws->stopping && g_cond_wait_until(&ws->saving.wake, &ws->lock, until_us))
		continue;
}

static void on_pack_uploaded(void *arg)
{
	struct afs_workspace *ws = arg;
	AFS_LOCKED(&ws->lock);

	note_progress(ws);
}

/* Giving up would mean uploading the commit's other packs again. */
static bool on_pack_failed(void *arg, const struct afs_error *err, unsigned attempts)
{
	struct afs_workspace *ws = arg;
	AFS_LOCKED(&ws->lock);

	if (!afs_system.threaded)
		return false;
	note_error(ws, err);
	pause_after_failure(ws, attempts);
	return !ws->stopping && !ws->saving.displaced;
}

struct next_entry {
	struct afs_entry *draft;
	char label[AFS_LABEL_MAX + 1];
};

static struct next_entry seal(struct afs_workspace *ws)
{
	AFS_LOCKED(&ws->lock);
	struct afs_saving *saving = &ws->saving;
	struct next_entry next = { 0 };

	if (!ws->sealed && ws->active->size) {
		afs_warmup_save(ws);
		ws->sealed = ws->active;
		ws->active = afs_generation_next(ws->sealed);
	}
	afs_labels_apply(ws);
	next.draft = afs_writer_draft(ws->writer, saving->closing && !ws->active->size ? AFS_ENTRY_CLOSED
										       : AFS_ENTRY_COMMIT);
	if (ws->sealed)
		g_strlcpy(next.label, afs_label_wanted(ws, ws->sealed->lineage) ?: "", sizeof(next.label));
	return next;
}

static int stage_next(struct afs_workspace *ws, bool reap, struct afs_error *err)
{
	struct afs_uplink uplink = { ws->reader,       ws->config.session, ws->writer->epoch,
				     on_pack_uploaded, on_pack_failed,     ws };

	/* What is left over costs only space, and is tried again. */
	if (reap)
		afs_orphans_reap(ws, &(struct afs_call){ .may_wait = true });

	struct next_entry next = seal(ws);
	AFS_AUTO(afs_entry) *draft = next.draft;

	if (ws->sealed)
		return afs_commit_stage(ws->writer, &uplink, ws->sealed, draft, next.label, err);
	afs_writer_stage(ws->writer, draft, NULL);
	return 0;
}

/* A rollback's commit has taken the place of the active generation, which is empty. */
static void follow_rollback(struct afs_workspace *ws, const struct afs_entry *commit)
{
	AFS_AUTO(afs_generation) *skipped = ws->active;

	afs_generation_discard(skipped);
	ws->active = afs_generation_next(skipped);
	ws->active->changes.usage = commit->state.usage;
	afs_handles_renew(ws, ws->replaced);
	g_clear_pointer(&ws->replaced, g_array_unref);
	ws->orphans_left = true;
}

/* Returns the generation that the confirmed entry holds, if any, for the caller to dispose of. */
static struct afs_generation *install(struct afs_workspace *ws)
{
	AFS_LOCKED(&ws->lock);
	const struct afs_entry *commit = ws->writer->commit;
	struct afs_generation *saved = NULL;

	if (ws->sealed && afs_lineage_equal(ws->sealed->lineage, commit->lineage)) {
		saved = g_steal_pointer(&ws->sealed);
		/* Before anyone hears of it, so that what a sync leaves behind holds nothing unsaved. */
		afs_generation_discard(saved);
	}
	if (afs_lineage_equal(ws->active->lineage, commit->lineage))
		follow_rollback(ws, commit);
	afs_state_assign(&ws->state, &commit->state);
	g_clear_pointer(&ws->leaf, afs_page_unref);
	ws->state_version++;
	afs_labels_confirm(ws, ws->writer->commit);
	ws->saving.commit = afs_history_newest(commit)->commit.number;
	ws->saving.commits += saved != NULL;
	ws->saving.closed = commit->kind == AFS_ENTRY_CLOSED;
	if (ws->config.on_commit)
		ws->config.on_commit(ws->config.on_commit_arg);
	note_progress(ws);
	g_cond_broadcast(&ws->saving.progress);
	return saved;
}

static int push(struct afs_workspace *ws, struct afs_error *err)
{
	int rc = afs_writer_push(ws->writer, err);

	if (rc == 0)
		afs_generation_unref(install(ws));
	if (rc != -EEXIST)
		return rc;

	AFS_LOCKED(&ws->lock);

	afs_saver_note_displaced(ws);
	return 0;
}

/* Nothing changes the generations once the writer is displaced. */
static int rescue(struct afs_workspace *ws, struct afs_error *err)
{
	g_autoptr(GPtrArray) chain = afs_chain_new();
	g_autofree char *outcome = NULL;
	struct afs_rescue rescue = { ws->reader, ws->config.session, ws->config.state_dir,
				     ws->config.contention.single_writer };

	if (ws->sealed)
		g_ptr_array_add(chain, afs_generation_ref(ws->sealed));
	if (ws->active->size)
		g_ptr_array_add(chain, afs_generation_ref(ws->active));
	if (chain->len && afs_rescue(&rescue, chain, &outcome, err) < 0)
		return afs_wrap(err, "another writer has taken over session %s", ws->config.session);

	AFS_LOCKED(&ws->lock);

	g_strlcpy(ws->saving.rescued, outcome ? outcome : "", sizeof(ws->saving.rescued));
	ws->saving.rescue_done = true;
	afs_saver_fail_displaced(ws, EROFS, &ws->saving.last_error);
	afs_log("%s", ws->saving.last_error.msg);
	return 0;
}

/* One entry's worth of work, for which it drops the lock. A failure is in last_error. */
static int step(struct afs_workspace *ws)
{
	struct afs_saving *saving = &ws->saving;
	bool displaced = saving->displaced, reap = ws->orphans_left && !ws->sealed;
	struct afs_error err;
	int rc = 0;

	saving->busy = true;
	g_mutex_unlock(&ws->lock);
	/* A pending entry may have arrived, so it must be settled first. */
	if (!ws->writer->pending)
		rc = displaced ? rescue(ws, &err) : stage_next(ws, reap, &err);
	if (rc == 0 && ws->writer->pending)
		rc = push(ws, &err);
	g_mutex_lock(&ws->lock);
	saving->busy = false;
	saving->unconfirmed = ws->writer->pending != NULL;
	if (rc < 0)
		note_error(ws, &err);
	g_cond_broadcast(&saving->progress);
	return rc;
}

static void *run(void *arg)
{
	struct afs_workspace *ws = arg;
	unsigned failures = 0;
	AFS_LOCKED(&ws->lock);

	while (!ws->stopping) {
		int64_t due = due_ms(ws), now_ms = afs_system.monotonic_ms();

		if (due == AFS_NO_DEADLINE)
			g_cond_wait(&ws->saving.wake, &ws->lock);
		else if (due > now_ms)
			g_cond_wait_until(&ws->saving.wake, &ws->lock,
					  g_get_monotonic_time() + (due - now_ms) * 1000);
		else if (step(ws) < 0)
			pause_after_failure(ws, ++failures);
		else
			failures = 0;
	}
	return NULL;
}

void afs_saver_start(struct afs_workspace *ws)
{
	if (afs_system.threaded)
		ws->saving.thread = afs_thread_start("afs-saver", run, ws);
}

int afs_saver_wait(struct afs_workspace *ws, struct afs_call *call, int64_t deadline_ms)
{
	if (ws->saving.thread || !call->may_wait || due_ms(ws) == AFS_NO_DEADLINE)
		return afs_call_wait(call, &ws->saving.progress, &ws->lock, deadline_ms);
	if (step(ws) == 0)
		return 0;
	call->err = ws->saving.last_error;
	return afs_error_result(&call->err);
}
