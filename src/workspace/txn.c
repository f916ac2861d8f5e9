#include "workspace/txn.h"

#include "base/call.h"
#include "workspace/saver.h"

/* How long space that has been given up may take to come free. */
#define RELEASE_MS 500

static void restart(struct afs_txn *txn)
{
	struct afs_workspace *ws = txn->ws;

	txn->view.leaf = g_steal_pointer(&ws->leaf);
	txn->view.tables[0] = ws->active ? ws->active->changes.records : NULL;
	txn->view.tables[1] = ws->sealed ? ws->sealed->changes.records : NULL;
	txn->view.missed = txn->needs_room = txn->frees = false;
	txn->usage = afs_workspace_usage(ws);
	g_byte_array_set_size(txn->change, 0);
}

void afs_txn_begin(struct afs_txn *txn, struct afs_workspace *ws, struct afs_call *call)
{
	g_mutex_lock(&ws->lock);
	txn->ws = ws;
	txn->call = call;
	txn->change = ws->change;
	txn->view =
		(struct afs_view){ .reader = ws->reader, .state = &ws->state, .call = call, .locked = true };
	restart(txn);
}

static int fetch_missed(struct afs_txn *txn)
{
	struct afs_workspace *ws = txn->ws;
	uint64_t version = ws->state_version;

	g_mutex_unlock(&ws->lock);

	int rc = afs_view_fetch_missed(&txn->view);

	g_mutex_lock(&ws->lock);
	/* The page may have been replaced, and collected, meanwhile. */
	if (rc == -ESTALE && version != ws->state_version)
		rc = txn->call->err.code = 0;
	return rc;
}

bool afs_txn_again(struct afs_txn *txn, int *rc)
{
	/* Before the lock is dropped, since the state may then change. */
	txn->ws->leaf = g_steal_pointer(&txn->view.leaf);
	if (*rc == -EWOULDBLOCK && txn->call->may_wait && (txn->view.missed || txn->needs_room)) {
		*rc = txn->view.missed ? fetch_missed(txn)
				       : afs_saver_wait(txn->ws, txn->call, AFS_NO_DEADLINE);
		if (*rc == 0) {
			restart(txn);
			return true;
		}
	}
	g_mutex_unlock(&txn->ws->lock);
	afs_view_release(&txn->view);
	return false;
}

void afs_txn_put_inode(struct afs_txn *txn, const struct afs_inode *inode)
{
	struct afs_value value;
	struct afs_key key;

	afs_change_set(txn->change, afs_key(&key, inode->ino, AFS_KEY_INODE),
		       afs_inode_encode(inode, &value));
}

static bool exceeds(uint64_t quota, uint64_t before, uint64_t after)
{
	return quota && after > quota && after > before;
}

static bool is_recent(int64_t time_ms)
{
	return afs_system.monotonic_ms() - time_ms < RELEASE_MS;
}

static int try_later(struct afs_txn *txn)
{
	txn->needs_room = true;
	return -EWOULDBLOCK;
}

int afs_txn_check_quota(struct afs_txn *txn, struct afs_usage usage)
{
	const struct afs_workspace_config *config = &txn->ws->config;
	struct afs_usage before = afs_workspace_usage(txn->ws);

	if (!exceeds(config->quota_bytes, before.bytes, usage.bytes) &&
	    !exceeds(config->quota_inodes, before.inodes, usage.inodes))
		return 0;
	/* The kernel lets go of a deleted file only after unlink() has returned. */
	return txn->ws->held_orphans && is_recent(txn->ws->orphaned_ms) ? try_later(txn) : -EDQUOT;
}

static bool is_out_of_space(int code)
{
	return code == ENOSPC || code == EDQUOT;
}

/* Saving makes room, unless there is nothing to save or the store is full too. */
static int await_room(struct afs_txn *txn)
{
	struct afs_workspace *ws = txn->ws;

	if (is_out_of_space(ws->saving.last_error.code))
		return afs_fail(&txn->call->err, ENOSPC, "%s", ws->saving.last_error.msg);
	/* A journal file that has just been saved keeps its blocks until its last user closes it. */
	if (!afs_workspace_staged_bytes(ws) && !ws->saving.busy && !is_recent(ws->saving.progress_ms))
		return afs_fail(&txn->call->err, ENOSPC, "the disk that holds %s is full", ws->staging->path);
	afs_saver_hurry(ws);
	return try_later(txn);
}

static bool has_room(struct afs_txn *txn)
{
	struct afs_workspace *ws = txn->ws;

	/* Deletions take memory too, and the last eighth is kept for them. */
	if (afs_generation_memory(ws->active) >= ws->reader->budget.changes / 8 * (txn->frees ? 8 : 7))
		return false;
	if (txn->frees)
		return true;
	if (ws->reserve_in_use)
		ws->reserve_in_use = !afs_staging_fill_reserve(ws->staging);
	return !ws->reserve_in_use && afs_workspace_staged_bytes(ws) < ws->config.staging_bytes;
}

static int append(struct afs_txn *txn, struct afs_bytes payload)
{
	struct afs_workspace *ws = txn->ws;
	int rc = afs_generation_append(ws->active, afs_bytes_of_array(txn->change), payload);

	if (is_out_of_space(-rc) && txn->frees && afs_staging_release_reserve(ws->staging)) {
		ws->reserve_in_use = true;
		rc = afs_generation_append(ws->active, afs_bytes_of_array(txn->change), payload);
	}
	if (is_out_of_space(-rc))
		return await_room(txn);
	if (rc < 0)
		return afs_fail(&txn->call->err, EIO, "write the journal in %s: %s", ws->staging->path,
				g_strerror(-rc));
	return 0;
}

int afs_txn_commit_data(struct afs_txn *txn, struct afs_bytes payload)
{
	struct afs_workspace *ws = txn->ws;

	if (!ws->active || ws->saving.closing)
		return -EROFS;
	if (ws->saving.displaced)
		return afs_saver_fail_displaced(ws, EROFS, &txn->call->err);

	bool first = ws->active->size == 0;
	int rc = afs_txn_check_quota(txn, txn->usage);

	if (rc < 0)
		return rc;
	if (ws->replaced) {
		txn->needs_room = true;
		return -EWOULDBLOCK;
	}
	if (!has_room(txn))
		return await_room(txn);
	/* A journal file must stand alone, so it starts with the totals. */
	if (first || memcmp(&txn->usage, &ws->active->changes.usage, sizeof(txn->usage)) != 0)
		afs_change_usage(txn->change, &txn->usage);
	rc = append(txn, payload);
	if (rc == 0)
		afs_saver_note_change(ws, first);
	return rc;
}
