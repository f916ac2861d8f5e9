/* A shared mount's callbacks that open, write and close files. */
#include <fcntl.h>

#include "base/log.h"
#include "fs/procfs.h"
#include "fs/shared/fs.h"

#define RETRY_WAIT_US G_USEC_PER_SEC

/* Needs the lock. The node's pages are now ahead of any object. */
static void follow_draft(struct afs_shared_fs *fs, const struct afs_handle *handle)
{
	afs_node_set_version(handle->node, &(struct afs_found){ .listed.info = afs_draft_stat(handle->draft),
								.is_draft = true });
	handle->node->has_own_time = true;
	handle->node->changed = ++fs->changes;
}

static int note_change(struct afs_shared_fs *fs, const struct afs_handle *handle, int rc)
{
	AFS_LOCKED(&fs->lock);
	if (rc >= 0)
		follow_draft(fs, handle);
	return rc;
}

/* Needs the lock. */
static struct afs_handle *handle_new(struct afs_shared_fs *fs, struct afs_node *node, struct afs_draft *draft)
{
	struct afs_handle *handle = g_new(struct afs_handle, 1);

	*handle = (struct afs_handle){ .node = node, .draft = draft };
	g_hash_table_add(fs->handles, handle);
	node->handles++;
	if (draft) {
		node->writers++;
		node->changed = ++fs->changes;
		g_cond_broadcast(&fs->changed);
	}
	return handle;
}

/* After a refused upload the name belongs to the other client's version. */
static int note_upload(struct afs_shared_fs *fs, struct afs_node *node, int rc)
{
	AFS_LOCKED(&fs->lock);
	if (rc == -ESTALE) {
		node->diverged = true;
		afs_node_unname(fs, node);
	}
	return rc;
}

static int close_draft(struct afs_shared_fs *fs, struct afs_handle *handle, struct afs_call *call)
{
	struct afs_node *node = handle->node;
	int rc = note_upload(fs, node, afs_draft_save(handle->draft, call));

	g_mutex_lock(&fs->lock);
	node->diverged |= rc < 0;
	/* Its pages are those of the uploaded version, and stay good. */
	if (--node->writers == 0 && node->named && !node->diverged) {
		struct afs_object_info saved = afs_draft_stat(handle->draft);

		g_strlcpy(node->version.etag, saved.etag, sizeof(node->version.etag));
		node->changed = ++fs->changes;
	}
	g_mutex_unlock(&fs->lock);
	return afs_draft_close(handle->draft, call) ?: rc;
}

/* What needs no request comes first, since close() has returned and its caller may be asking again. */
static void begin_closing(struct afs_shared_fs *fs, struct afs_handle *handle)
{
	AFS_LOCKED(&fs->lock);
	afs_handle_leave_flock(fs, handle);
}

static int close_handle(struct afs_shared_fs *fs, struct afs_handle *handle, struct afs_call *call)
{
	begin_closing(fs, handle);
	if ((handle->draft || handle->lock) && !call->may_wait)
		return -EWOULDBLOCK;

	int rc = handle->draft ? close_draft(fs, handle, call) : 0;

	afs_lock_release(handle->lock);

	AFS_LOCKED(&fs->lock);
	struct afs_node *node = handle->node;

	node->idle_flockers -= handle->is_idle_flocker;
	if (--node->handles == 0)
		afs_node_drop_reading(node);
	afs_node_free_if_unused(fs, node);
	g_hash_table_remove(fs->handles, handle);
	g_free(handle);
	return rc;
}

/* For when nobody can be told. What is unsaved stays owed. */
static void discard_handle(struct afs_shared_fs *fs, struct afs_handle *handle)
{
	struct afs_call call = { .may_wait = true };

	if (close_handle(fs, handle, &call) < 0 && call.err.code)
		afs_log("%s", call.err.msg);
}

void afs_shared_close_handles(struct afs_shared_fs *fs)
{
	g_autoptr(GList) handles = g_hash_table_get_keys(fs->handles);

	for (const GList *item = handles; item; item = item->next)
		discard_handle(fs, item->data);
}

/* -ESTALE if a new open would be better off with another node. */
static int check_for_reading(struct afs_shared_op *op, struct afs_node *node)
{
	struct afs_shared_fs *fs = op->fs;
	g_autoptr(GBytes) first = NULL;

	g_mutex_lock(&fs->lock);
	struct afs_node seen = *node;
	uint64_t flocks_taken = fs->flocks_taken;
	/* A flock on one file often guards others. */
	bool must_ask = g_hash_table_size(fs->flocks) && node->checked != flocks_taken && !node->writers;
	g_mutex_unlock(&fs->lock);

	if (!seen.named)
		return -ESTALE;
	if (must_ask || !*seen.version.etag) {
		g_autofree char *path = afs_node_path(fs, node);
		struct afs_found found = { 0 };
		int rc = must_ask ? afs_shared_ask_store(fs, &op->call, path) : 0;

		if (rc >= 0)
			rc = afs_shared_find(fs, &op->call, path, &found);
		if (rc < 0 && rc != -ENOENT)
			return rc;

		AFS_LOCKED(&fs->lock);
		if (must_ask)
			node->checked = flocks_taken;
		if (rc == 0 && afs_node_matches(node, &found))
			return 0;
		afs_node_unname(fs, node);
		return -ESTALE;
	}
	/* If the version has gone, this is the last moment at which the caller need not hear of it. */
	return seen.was_read || seen.version.size == 0 ? 0 : afs_node_read(op, node, 0, 1, &first);
}

static int open_for_reading(struct afs_shared_op *op, struct afs_node *node, struct afs_handle **ret)
{
	struct afs_shared_fs *fs = op->fs;
	void *thread = afs_shared_thread(op);

	g_mutex_lock(&fs->lock);
	/* The kernel retries only once, and flock must get its file however often that is replaced. */
	bool is_retry = g_strcmp0(g_hash_table_lookup(fs->retrying, thread), node->path) == 0;

	g_hash_table_remove(fs->retrying, thread);
	g_mutex_unlock(&fs->lock);

	int rc = is_retry ? 0 : check_for_reading(op, node);
	AFS_LOCKED(&fs->lock);

	if (rc == 0)
		*ret = handle_new(fs, node, NULL);
	if (rc == -ESTALE)
		g_hash_table_insert(fs->retrying, thread, g_strdup(node->path));
	if (rc < 0 && rc != -EWOULDBLOCK && !node->handles)
		afs_node_drop_reading(node);
	return rc;
}

/* Keeps the object's lock until the kernel's retry shares it, so that the retry cannot be outdated too. */
static void reply_outdated(struct afs_shared_op *op, const char *path, struct afs_draft *draft,
			   uint64_t changes)
{
	struct afs_shared_fs *fs = op->fs;
	int64_t until_us = g_get_monotonic_time() + RETRY_WAIT_US;
	const struct afs_node *next = NULL;

	fuse_reply_err(op->req, ESTALE);
	g_mutex_lock(&fs->lock);
	do
		next = g_hash_table_lookup(fs->by_path, path);
	while (!(next && next->changed > changes) && g_cond_wait_until(&fs->changed, &fs->lock, until_us));
	g_mutex_unlock(&fs->lock);
	afs_draft_close(draft, &(struct afs_call){ .may_wait = true });
}

/* NULL if it has failed, and dealt with the request. */
static struct afs_handle *open_for_writing(struct afs_shared_op *op, struct afs_node *node, bool truncates)
{
	struct afs_shared_fs *fs = op->fs;
	struct afs_draft *draft = NULL;

	if (afs_shared_failed(op, afs_shared_begin_change(op)))
		return NULL;

	g_mutex_lock(&fs->lock);
	g_autofree char *path = g_strdup(node->path);
	truncates &= node->named;
	g_mutex_unlock(&fs->lock);

	struct afs_found found = { .changes = UINT64_MAX };

	found.is_draft = afs_drafts_stat(fs->drafts, path, &found.listed.info);

	int rc = afs_draft_open(fs->drafts, path, truncates ? O_TRUNC : 0, &op->call, &draft);
	struct afs_handle *handle = NULL;

	g_mutex_lock(&fs->lock);
	uint64_t changes = fs->changes;

	if (rc == 0)
		found.listed.info = afs_draft_stat(draft);
	if (rc == 0 && node->named && (truncates || afs_node_matches(node, &found)))
		handle = handle_new(fs, node, draft);
	else if (rc == 0 || rc == -ENOENT)
		afs_node_unname(fs, node);
	if (handle && truncates)
		follow_draft(fs, handle);
	g_mutex_unlock(&fs->lock);

	if (!afs_shared_failed(op, rc == -ENOENT ? -ESTALE : rc) && !handle)
		reply_outdated(op, path, draft, changes);
	return handle;
}

static bool writes(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

static void attach(struct fuse_file_info *file, struct afs_handle *handle)
{
	file->fh = (uintptr_t)handle;
	file->keep_cache = 1;
	file->noflush = !handle->draft;
}

static void on_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	struct afs_node *node = afs_node_of(op.fs, ino);
	struct afs_handle *handle = NULL;

	if (writes(file->flags))
		handle = open_for_writing(&op, node, file->flags & O_TRUNC);
	else
		afs_shared_failed(&op, open_for_reading(&op, node, &handle));
	if (!handle)
		return;
	attach(file, handle);
	if (fuse_reply_open(req, file) != 0)
		discard_handle(op.fs, handle);
}

/* As flock(1) opens its file. That must work while another holds the lock, and so must its own open. */
static int create_for_reading(struct afs_shared_op *op, const char *path, int flags)
{
	struct afs_draft *draft = NULL;
	int rc = flags & O_EXCL ? 0 : afs_shared_ask_store(op->fs, &op->call, path);

	if (rc != 0)
		return MIN(rc, 0);
	rc = afs_draft_open(op->fs->drafts, path, O_CREAT | (flags & O_EXCL), &op->call, &draft);
	if (rc == 0)
		return afs_draft_close(draft, &op->call);
	return rc == -EBUSY && !(flags & O_EXCL) && afs_shared_ask_store(op->fs, &op->call, path) > 0 ? 0
												      : rc;
}

/* The kernel only believes that there is no such file. */
static void on_create(fuse_req_t req, fuse_ino_t dir, const char *name, G_GNUC_UNUSED mode_t mode,
		      struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	struct afs_shared_fs *fs = op.fs;
	g_autofree char *path = NULL;
	struct afs_draft *draft = NULL;
	struct afs_found found = { 0 };
	int rc = afs_request_opcode() == FUSE_TMPFILE ? -EOPNOTSUPP
						      : afs_shared_new_path(&op, dir, name, &path);

	if (rc == 0)
		rc = writes(file->flags)
			     ? afs_draft_open(fs->drafts, path, O_CREAT | (file->flags & (O_EXCL | O_TRUNC)),
					      &op.call, &draft)
			     : create_for_reading(&op, path, file->flags);
	if (rc == 0)
		rc = afs_shared_find(fs, &op.call, path, &found);
	if (rc == 0 && found.listed.is_directory)
		rc = -EISDIR;
	if (rc < 0 && draft)
		afs_draft_close(draft, &op.call);
	if (afs_shared_failed(&op, rc))
		return;

	struct fuse_entry_param entry = afs_nodes_enter(fs, path, &found);
	struct afs_node *node = afs_node_of(fs, entry.ino);

	g_mutex_lock(&fs->lock);
	struct afs_handle *handle = handle_new(fs, node, draft);

	if (draft && (file->flags & O_TRUNC))
		follow_draft(fs, handle);
	g_mutex_unlock(&fs->lock);

	entry.attr = afs_node_stat(fs, node);
	attach(file, handle);
	if (fuse_reply_create(req, &entry, file) == 0)
		return;
	discard_handle(fs, handle);
	afs_nodes_forget(fs, entry.ino, 1);
}

/* The kernel's offset is right for O_APPEND too, because the node is of the draft's version. */
static void on_write(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, const char *data, size_t size,
		     off_t offset, struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	const struct afs_handle *handle = afs_shared_opened(file);
	int rc = afs_draft_write(handle->draft, &op.call, afs_bytes_at(data, size), (uint64_t)offset);

	if (!afs_shared_failed(&op, note_change(op.fs, handle, rc)))
		fuse_reply_write(req, size);
}

/* For `>NEW` a shell opens the file, copies the descriptor and closes the first. Another close will come. */
static bool is_being_redirected(fuse_req_t req, const struct afs_handle *handle)
{
	struct afs_object_info draft = afs_draft_stat(handle->draft);

	return !*draft.etag && draft.size == 0 &&
	       afs_thread_prints_to(fuse_req_ctx(req)->pid, handle->node->id);
}

static void on_flush(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	const struct afs_handle *handle = afs_shared_opened(file);
	int rc = handle->draft && !is_being_redirected(req, handle) ? afs_draft_flush(handle->draft, &op.call)
								    : 0;

	afs_shared_reply_status(&op, note_upload(op.fs, handle->node, rc));
}

/* Any descriptor of the file will do, as for sync(1). */
static int save_node(struct afs_shared_op *op, struct afs_node *node)
{
	struct afs_draft *draft = NULL;

	if (afs_node_find_draft(op, node, &draft) < 0)
		return -EWOULDBLOCK;
	if (!draft)
		return 0;

	int rc = afs_draft_save(draft, &op->call);

	return afs_draft_close(draft, &op->call) ?: rc;
}

static void on_fsync(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, G_GNUC_UNUSED int data_only,
		     struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	const struct afs_handle *handle = afs_shared_opened(file);
	int rc = handle->draft ? afs_draft_save(handle->draft, &op.call) : save_node(&op, handle->node);

	afs_shared_reply_status(&op, note_upload(op.fs, handle->node, rc));
}

/* The path, if the kernel has it leading to a node that the bucket refused. */
static char *refused_path(struct afs_shared_fs *fs, const struct afs_node *node)
{
	AFS_LOCKED(&fs->lock);

	return node->diverged && !node->named && !node->removed ? g_strdup(node->path) : NULL;
}

static void on_release(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	struct afs_handle *handle = afs_shared_opened(file);
	g_autofree char *refused = op.call.may_wait ? refused_path(op.fs, handle->node) : NULL;

	afs_shared_reply_status(&op, close_handle(op.fs, handle, &op.call));
	if (refused)
		afs_shared_invalidate(op.fs, refused);
}

bool afs_node_resize(struct afs_shared_op *op, struct afs_node *node, const struct fuse_file_info *file,
		     uint64_t size)
{
	struct afs_handle *handle = file ? afs_shared_opened(file) : open_for_writing(op, node, false);

	if (!handle)
		return false;

	int rc = note_change(op->fs, handle,
			     handle->draft ? afs_draft_truncate(handle->draft, &op->call, size) : -EBADF);

	if (!file)
		rc = close_handle(op->fs, handle, &op->call) ?: rc;
	return !afs_shared_failed(op, rc);
}

/* libfuse's ENOSYS for the rest makes the kernel copy ranges and seek by itself, and give EOPNOTSUPP for
 * fallocate and extended attributes. */
void afs_add_shared_file_ops(struct fuse_lowlevel_ops *ops)
{
	ops->open = on_open;
	ops->create = on_create;
	ops->write = on_write;
	ops->flush = on_flush;
	ops->fsync = on_fsync;
	ops->release = on_release;
}
