/* Callbacks for the contents of files. */
#include "fs/session/op.h"

/* A reply counts the bytes copied in 32 bits. */
#define COPY_BYTES_MAX AFS_GIB

/* After this the kernel opens and closes files, or directories, without telling us, and keeps their pages. */
static void on_open(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, G_GNUC_UNUSED struct fuse_file_info *file)
{
	fuse_reply_err(req, ENOSYS);
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		    G_GNUC_UNUSED struct fuse_file_info *file)
{
	struct afs_op op;
	void *buffer = afs_request_buffer();
	size_t filled = 0;

	g_assert(size <= AFS_TRANSFER_MAX);
	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, afs_read(op.ws, &op.call, ino, (uint64_t)offset, buffer, size, &filled)))
		fuse_reply_buf(req, buffer, filled);
}

static void on_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	unsigned flags = (file->writepage ? AFS_WRITE_MAPPED : 0) |
			 (afs_request_drops_setid() ? AFS_WRITE_DROP_SETID : 0);
	struct afs_op op;

	afs_op_begin(&op, req);
	if (!afs_op_failed(
		    &op, afs_write(op.ws, &op.call, ino, (uint64_t)offset, afs_bytes_at(data, size), flags)))
		fuse_reply_write(req, size);
}

static void on_fsync(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, G_GNUC_UNUSED int data_only,
		     G_GNUC_UNUSED struct fuse_file_info *file)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	afs_op_reply_status(&op, afs_workspace_fsync(op.ws, &op.call));
}

static void on_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t length,
			 G_GNUC_UNUSED struct fuse_file_info *file)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	afs_op_reply_status(&op,
			    afs_fallocate(op.ws, &op.call, ino, mode, (uint64_t)offset, (uint64_t)length));
}

static void on_copy_file_range(fuse_req_t req, fuse_ino_t from, off_t from_offset,
			       G_GNUC_UNUSED struct fuse_file_info *from_file, fuse_ino_t to, off_t to_offset,
			       G_GNUC_UNUSED struct fuse_file_info *to_file, size_t length,
			       G_GNUC_UNUSED int flags)
{
	struct afs_op op;
	uint64_t copied = 0;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, afs_copy_range(op.ws, &op.call, from, (uint64_t)from_offset, to,
					       (uint64_t)to_offset, MIN(length, COPY_BYTES_MAX), &copied)))
		fuse_reply_write(req, copied);
}

static void on_lseek(fuse_req_t req, fuse_ino_t ino, off_t offset, int whence,
		     G_GNUC_UNUSED struct fuse_file_info *file)
{
	struct afs_op op;
	uint64_t found = 0;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, afs_seek(op.ws, &op.call, ino, (uint64_t)offset, whence, &found)))
		fuse_reply_lseek(req, (off_t)found);
}

/* libfuse answers FLUSH, POLL and IOCTL with ENOSYS. The kernel then sends the first two no more, and gives
 * ENOTTY for the last. */
void afs_add_data_ops(struct fuse_lowlevel_ops *ops)
{
	ops->open = ops->opendir = on_open;
	ops->read = on_read;
	ops->write = on_write;
	ops->fsync = ops->fsyncdir = on_fsync;
	ops->fallocate = on_fallocate;
	ops->copy_file_range = on_copy_file_range;
	ops->lseek = on_lseek;
}
