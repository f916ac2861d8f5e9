#include "workspace/sync.h"

#include "workspace/history.h"
#include "workspace/labels.h"
#include "workspace/saver.h"

static bool is_saved(const struct afs_workspace *ws, uint64_t sequence)
{
	return (ws->sealed ? ws->sealed : ws->active)->lineage.sequence > sequence;
}

static int wait_while_progressing(struct afs_workspace *ws, struct afs_call *call, int64_t start_ms)
{
	const struct afs_error *last = &ws->saving.last_error;
	int rc = afs_saver_wait(ws, call, MAX(start_ms, ws->saving.progress_ms) + ws->config.deadline_ms);

	if (rc != -ETIMEDOUT)
		return rc;
	if (last->code)
		return afs_fail(&call->err, last->code, "%s", last->msg);
	return afs_fail(&call->err, ETIMEDOUT, "no answer from %s in %d s", ws->config.store->url,
			(int)(ws->config.deadline_ms / 1000));
}

static int save(struct afs_workspace *ws, struct afs_call *call, const char *label)
{
	int64_t start_ms = afs_system.monotonic_ms();
	uint64_t sequence = afs_last_changed(ws);
	int rc = 0;

	if (label)
		afs_label_want(ws, label);
	afs_saver_hurry(ws);
	while (rc == 0 && !is_saved(ws, sequence))
		rc = ws->saving.rescue_done ? afs_saver_fail_displaced(ws, EIO, &call->err)
					    : wait_while_progressing(ws, call, start_ms);
	return rc;
}

int afs_workspace_sync_labelled(struct afs_workspace *ws, struct afs_call *call, const char *label)
{
	AFS_LOCKED(&ws->lock);

	return ws->active ? save(ws, call, label) : 0;
}

int afs_workspace_sync(struct afs_workspace *ws, struct afs_call *call)
{
	return afs_workspace_sync_labelled(ws, call, NULL);
}

int afs_workspace_fsync(struct afs_workspace *ws, struct afs_call *call)
{
	g_mutex_lock(&ws->lock);

	/* A displaced writer must hear that its work is not going into the session. */
	bool local = ws->config.fsync_local && ws->active && !ws->saving.displaced;
	AFS_AUTO(afs_generation) *sealed = local ? afs_generation_ref(ws->sealed) : NULL;
	AFS_AUTO(afs_generation) *active = local && ws->active->size ? afs_generation_ref(ws->active) : NULL;

	g_mutex_unlock(&ws->lock);
	if (!local)
		return afs_workspace_sync(ws, call);
	if (!call->may_wait && (sealed || active))
		return -EWOULDBLOCK;
	if (sealed && afs_generation_flush(sealed, &call->err) < 0)
		return afs_error_result(&call->err);
	return active ? afs_generation_flush(active, &call->err) : 0;
}

static int take_writer(struct afs_workspace *ws, struct afs_call *call)
{
	struct afs_saving *saving = &ws->saving;
	int64_t start_ms = afs_system.monotonic_ms();
	int rc = ws->active && !saving->closing
			 ? 0
			 : afs_fail(&call->err, EROFS, "session %s is not open for writing",
				    ws->config.session);

	saving->amenders++;
	while (rc == 0 && (saving->busy || saving->unconfirmed))
		rc = wait_while_progressing(ws, call, start_ms);
	saving->amenders--;
	g_cond_broadcast(&saving->wake);
	if (rc == 0 && saving->displaced)
		return afs_saver_fail_displaced(ws, EIO, &call->err);
	if (rc == 0 && saving->closed)
		return afs_fail(&call->err, EROFS, "session %s has been closed", ws->config.session);
	saving->busy |= rc == 0;
	return rc;
}

static int amend(struct afs_workspace *ws, struct afs_call *call, afs_stage stage, void *arg)
{
	int rc = take_writer(ws, call);

	if (rc < 0)
		return rc;

	struct afs_error err;
	uint64_t version = ws->state_version;

	afs_labels_apply(ws);
	g_mutex_unlock(&ws->lock);
	rc = stage(ws, arg, &err);
	g_mutex_lock(&ws->lock);
	ws->saving.busy = false;
	ws->saving.unconfirmed = ws->writer->pending != NULL;
	g_cond_broadcast(&ws->saving.wake);
	g_cond_broadcast(&ws->saving.progress);
	if (rc < 0)
		call->err = err;
	if (rc < 0 || !ws->saving.unconfirmed)
		return rc;

	int64_t start_ms = afs_system.monotonic_ms();

	while (rc == 0 && version == ws->state_version && ws->saving.unconfirmed)
		rc = wait_while_progressing(ws, call, start_ms);
	return rc == 0 && version == ws->state_version ? afs_saver_fail_displaced(ws, EIO, &call->err) : rc;
}

int afs_saver_amend(struct afs_workspace *ws, struct afs_call *call, afs_stage stage, void *arg)
{
	AFS_LOCKED(&ws->lock);

	return amend(ws, call, stage, arg);
}

/* Any entry carries the labels that are due. */
static int stage_labels(struct afs_workspace *ws, void *arg G_GNUC_UNUSED,
			struct afs_error *err G_GNUC_UNUSED)
{
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(ws->writer, AFS_ENTRY_COMMIT);

	afs_writer_stage(ws->writer, draft, NULL);
	return 0;
}

int afs_workspace_commit_labelled(struct afs_workspace *ws, struct afs_call *call, const char *label,
				  uint64_t *ret_commit)
{
	AFS_LOCKED(&ws->lock);

	g_assert(*label);
	if (!ws->active) {
		*ret_commit = ws->saving.commit;
		return 0;
	}

	struct afs_lineage files = afs_current_lineage(ws);
	int rc = save(ws, call, label);

	if (rc == 0 && afs_label_wanted(ws, files))
		rc = amend(ws, call, stage_labels, NULL);
	if (rc < 0)
		return rc;

	const struct afs_retained *item = afs_history_find_lineage(ws->saving.manifest, files);

	if (!item)
		return afs_fail(&call->err, ESTALE,
				"session %s is saved, but has already dropped that commit",
				ws->config.session);
	*ret_commit = item->commit.number;
	return 0;
}

int afs_saver_close(struct afs_workspace *ws, struct afs_call *call)
{
	int64_t start_ms = afs_system.monotonic_ms();
	int rc = 0;

	afs_label_want(ws, "close");
	ws->saving.closing = true;
	g_cond_broadcast(&ws->saving.wake);
	while (rc == 0 && !ws->saving.closed && !ws->saving.rescue_done)
		rc = wait_while_progressing(ws, call, start_ms);
	if (rc == 0 && afs_workspace_staged_bytes(ws))
		return afs_saver_fail_displaced(ws, EIO, &call->err);
	return rc;
}
