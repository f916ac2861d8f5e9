/* flock on a shared mount. Among this mount's open files it is kept here, by path. Against other mounts it is
 * the object's lock, which is exclusive even for LOCK_SH. */
#include <sys/file.h>

#include "fs/procfs.h"
#include "fs/shared/fs.h"

enum {
	ALONE = -1,
	POLL_US = 100000,
	/* Each waiter has one of the loop's threads, and the holder needs some to get done. */
	WAITERS_MAX = 192,
};

static void set_idle(struct afs_handle *handle, bool is_idle)
{
	handle->node->idle_flockers += (unsigned)is_idle - (unsigned)handle->is_idle_flocker;
	handle->is_idle_flocker = is_idle;
}

void afs_handle_leave_flock(struct afs_shared_fs *fs, struct afs_handle *handle)
{
	set_idle(handle, true);
	if (!handle->flocked)
		return;

	int *holders = g_hash_table_lookup(fs->flocks, handle->flocked);

	if (--*holders <= 0)
		g_hash_table_remove(fs->flocks, handle->flocked);
	g_clear_pointer(&handle->flocked, g_free);
	g_cond_broadcast(&fs->changed);
}

static void leave(struct afs_shared_fs *fs, struct afs_handle *handle)
{
	AFS_LOCKED(&fs->lock);
	afs_handle_leave_flock(fs, handle);
}

/* Unlike our other waits this ends at any signal, as on a local disk: flock -w relies on it. */
static bool is_interrupted(void *req)
{
	return afs_request_abandoned() || afs_thread_has_signal(fuse_req_ctx(req)->pid);
}

static int enter(struct afs_shared_op *op, struct afs_handle *handle, const char *path, int how)
{
	struct afs_shared_fs *fs = op->fs;
	AFS_LOCKED(&fs->lock);
	int *holders = NULL;

	afs_handle_leave_flock(fs, handle);
	while ((holders = g_hash_table_lookup(fs->flocks, path)) && (*holders == ALONE || (how & LOCK_EX))) {
		if (how & LOCK_NB)
			return -EBUSY;
		g_cond_wait_until(&fs->changed, &fs->lock, g_get_monotonic_time() + POLL_US);
		g_mutex_unlock(&fs->lock);

		bool gives_up = is_interrupted(op->req);

		g_mutex_lock(&fs->lock);
		if (gives_up)
			return -EINTR;
	}
	if (!holders) {
		holders = g_new0(int, 1);
		g_hash_table_insert(fs->flocks, g_strdup(path), holders);
	}
	*holders = how & LOCK_EX ? ALONE : *holders + 1;
	handle->flocked = g_strdup(path);
	return 0;
}

/* Brings the path and the open file to the version that was found under the lock, if any. */
static void show_newest(struct afs_shared_fs *fs, struct afs_handle *handle, const char *path,
			const struct afs_found *found)
{
	struct afs_node *node = handle->node;

	g_mutex_lock(&fs->lock);
	bool is_outdated = found && !found->listed.is_directory && !node->writers && !node->removed &&
			   !afs_node_matches(node, found);

	/* The pages are common to all who have the node open. If anyone may have begun to read the old
	 * version, the node ends, since the holder must not act on that. */
	if (is_outdated && node->idle_flockers == node->handles) {
		afs_node_set_version(node, found);
		node->changed = ++fs->changes;
	} else if (is_outdated) {
		afs_node_drop_reading(node);
		afs_node_unname(fs, node);
		*node->version.etag = '\0';
	}

	struct afs_node *named = g_hash_table_lookup(fs->by_path, path);
	bool is_right = named && found && afs_node_matches(named, found);

	fs->flocks_taken++;
	if (is_right)
		named->checked = fs->flocks_taken;
	else if (named)
		afs_node_unname(fs, named);
	set_idle(handle, false);
	g_mutex_unlock(&fs->lock);

	if (is_outdated)
		afs_loop_invalidate_inode(*fs->loop, node->id);
	if (!is_right || named != node)
		afs_shared_invalidate(fs, path);
}

static int take(struct afs_shared_op *op, struct afs_handle *handle, int how)
{
	struct afs_shared_fs *fs = op->fs;
	g_autofree char *path = afs_node_path(fs, handle->node);
	struct afs_lock *lock = NULL;
	struct afs_found found;

	op->call.abandoned = is_interrupted;
	op->call.arg = op->req;

	int rc = enter(op, handle, path, how);

	if (rc == 0)
		rc = afs_drafts_lock(fs->drafts, path, how & LOCK_NB ? AFS_LOCK_TRY : AFS_LOCK_WAIT,
				     &op->call, &lock);
	if (rc < 0)
		return rc;
	afs_lock_release(__atomic_exchange_n(&handle->lock, lock, __ATOMIC_SEQ_CST));
	rc = afs_shared_find(fs, &op->call, path, &found);
	if (rc < 0 && rc != -ENOENT)
		return rc;
	show_newest(fs, handle, path, rc == 0 ? &found : NULL);
	return 0;
}

static int take_in_turn(struct afs_shared_op *op, struct afs_handle *handle, int how)
{
	int rc = op->fs->flock_waiters++ < WAITERS_MAX ? take(op, handle, how) : -ENOLCK;

	op->fs->flock_waiters--;
	return rc;
}

static void on_flock(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file, int how)
{
	struct afs_shared_op op = afs_shared_op(req);
	struct afs_handle *handle = afs_shared_opened(file);
	int rc = 0;

	if (afs_shared_failed(&op, afs_shared_begin_change(&op)))
		return;
	/* The next holder is to see what this one wrote. */
	if (how & LOCK_UN)
		rc = handle->draft ? afs_draft_save(handle->draft, &op.call) : 0;
	else
		rc = take_in_turn(&op, handle, how);
	if (rc < 0 || (how & LOCK_UN)) {
		leave(op.fs, handle);
		afs_lock_release_and_wait(__atomic_exchange_n(&handle->lock, NULL, __ATOMIC_SEQ_CST));
	}
	if (rc == -EBUSY)
		fuse_reply_err(req, EWOULDBLOCK);
	else
		afs_shared_reply_status(&op, rc);
}

void afs_add_shared_flock_ops(struct fuse_lowlevel_ops *ops)
{
	ops->flock = on_flock;
}
