/* A shared mount's reads: from the draft if the file has one, or else from its version of the object. */
#include "fs/shared/fs.h"

/* NULL if the node is of no version. */
static struct afs_reading **ref_reading(struct afs_shared_fs *fs, struct afs_node *node)
{
	AFS_LOCKED(&fs->lock);
	if (!*node->version.etag)
		return NULL;
	if (!node->reading) {
		node->reading = g_atomic_rc_box_new(struct afs_reading *);
		*node->reading = afs_reading_open(fs->contents, node->path, &node->version);
	}
	return g_atomic_rc_box_acquire(node->reading);
}

static int read_draft(struct afs_shared_op *op, struct afs_draft *draft, uint64_t offset, size_t size,
		      GBytes **ret)
{
	void *buffer = afs_request_buffer();
	ssize_t got = afs_draft_read(draft, &op->call, buffer, size, offset);

	if (got < 0)
		return (int)got;
	*ret = g_bytes_new_static(buffer, (size_t)got);
	return 0;
}

static int read_version(struct afs_shared_op *op, struct afs_node *node, uint64_t offset, size_t size,
			GBytes **ret)
{
	struct afs_reading **reading = ref_reading(op->fs, node);

	if (!reading)
		return -ESTALE;

	int rc = afs_reading_read(*reading, &op->call, offset, size, ret);

	afs_reading_unref(reading);
	return rc;
}

/* The path whose draft has the node's bytes, or NULL. */
static char *drafted_path(struct afs_shared_fs *fs, const struct afs_node *node)
{
	AFS_LOCKED(&fs->lock);

	return node->named && (node->writers || !*node->version.etag) ? g_strdup(node->path) : NULL;
}

int afs_node_find_draft(struct afs_shared_op *op, const struct afs_node *node, struct afs_draft **ret)
{
	g_autofree char *path = op->fs->drafts ? drafted_path(op->fs, node) : NULL;

	/* Ours may turn out to be the draft's last reference. */
	if (path && !op->call.may_wait)
		return -EWOULDBLOCK;
	*ret = path ? afs_draft_find(op->fs->drafts, path) : NULL;
	return 0;
}

int afs_node_read(struct afs_shared_op *op, struct afs_node *node, uint64_t offset, size_t size, GBytes **ret)
{
	struct afs_draft *draft = NULL;

	if (afs_node_find_draft(op, node, &draft) < 0)
		return -EWOULDBLOCK;

	int rc = draft ? read_draft(op, draft, offset, size, ret) : read_version(op, node, offset, size, ret);

	if (draft)
		afs_draft_close(draft, &(struct afs_call){ .may_wait = true });

	AFS_LOCKED(&op->fs->lock);
	node->was_read |= rc == 0;
	if (rc == -ESTALE && !node->writers)
		afs_node_unname(op->fs, node);
	return rc;
}

static void on_read(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, size_t size, off_t offset,
		    struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	const struct afs_handle *handle = afs_shared_opened(file);
	g_autoptr(GBytes) bytes = NULL;

	g_assert(size <= AFS_TRANSFER_MAX);
	if (!afs_shared_failed(
		    &op, handle->draft ? read_draft(&op, handle->draft, (uint64_t)offset, size, &bytes)
				       : afs_node_read(&op, handle->node, (uint64_t)offset, size, &bytes)))
		fuse_reply_buf(req, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

void afs_add_shared_read_ops(struct fuse_lowlevel_ops *ops)
{
	ops->read = on_read;
}
