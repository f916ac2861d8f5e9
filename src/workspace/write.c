/* Changing the contents of files. */
#include <fcntl.h>

#include "workspace/filemap.h"
#include "workspace/inode.h"

/* One call holds up the caller's thread for no longer than this takes. */
#define COPY_BYTES_MAX (32 * AFS_MIB)
#define COPY_STEP_BYTES AFS_MIB

static bool fits_in_a_file(uint64_t offset, uint64_t length)
{
	return offset <= AFS_FILE_SIZE_MAX && length <= AFS_FILE_SIZE_MAX - offset;
}

static int write_data(struct afs_txn *txn, uint64_t ino, uint64_t offset, struct afs_bytes data,
		      unsigned flags)
{
	struct afs_inode inode;
	uint64_t replaced = 0;
	int rc = afs_inode_regular(txn, ino, &inode);

	if (rc < 0)
		return rc;
	if (flags & AFS_WRITE_MAPPED)
		data.size = MIN(data.size, inode.size - MIN(offset, inode.size));

	uint64_t end = offset + data.size;

	rc = afs_filemap_count(txn, &inode, offset, end, &replaced);
	if (rc < 0 || !data.size)
		return rc;
	inode.size = MAX(inode.size, end);
	inode.data_bytes += data.size - replaced;
	txn->usage.bytes += data.size - replaced;
	if (flags & AFS_WRITE_DROP_SETID)
		afs_inode_drop_setid(&inode);
	afs_inode_content_changed(txn, &inode);
	afs_txn_put_inode(txn, &inode);
	afs_change_write(txn->change, inode.ino, offset, end);
	return afs_txn_commit_data(txn, data);
}

int afs_write(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t offset,
	      struct afs_bytes data, unsigned flags)
{
	g_assert(data.size <= AFS_WRITE_MAX);
	return fits_in_a_file(offset, data.size)
		       ? AFS_ATOMICALLY(ws, call, write_data, ino, offset, data, flags)
		       : -EFBIG;
}

/* A bucket has no blocks to set aside, but a program that asks first should learn that its file cannot fit.
 */
static int check_would_fit(struct afs_txn *txn, const struct afs_inode *inode, uint64_t start, uint64_t end)
{
	struct afs_usage usage = txn->usage;
	uint64_t present = 0;
	int rc = afs_filemap_count(txn, inode, start, end, &present);

	usage.bytes += end - start - present;
	return rc < 0 ? rc : afs_txn_check_quota(txn, usage);
}

static int allocate(struct afs_txn *txn, uint64_t ino, int mode, uint64_t start, uint64_t end)
{
	bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
	struct afs_inode inode;
	int rc = afs_inode_regular(txn, ino, &inode);

	if (rc == 0)
		rc = zeroes ? afs_filemap_punch(txn, &inode, start, end)
			    : check_would_fit(txn, &inode, start, end);
	if (rc < 0)
		return rc;
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		inode.size = MAX(inode.size, end);
	txn->frees = mode & FALLOC_FL_PUNCH_HOLE;
	afs_inode_content_changed(txn, &inode);
	afs_txn_put_inode(txn, &inode);
	return afs_txn_commit(txn);
}

int afs_fallocate(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, int mode, uint64_t offset,
		  uint64_t length)
{
	int action = mode & ~FALLOC_FL_KEEP_SIZE;

	if (action && action != FALLOC_FL_ZERO_RANGE && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
		return -EOPNOTSUPP;
	if (!length)
		return -EINVAL;
	return fits_in_a_file(offset, length)
		       ? AFS_ATOMICALLY(ws, call, allocate, ino, mode, offset, offset + length)
		       : -EFBIG;
}

struct stretch {
	uint64_t length; /* 0 at the end of the file */
	bool hole;
};

static int extend_stretch(void *arg, const struct afs_segment *segment)
{
	struct stretch *stretch = arg;
	bool hole = segment->kind == AFS_SEGMENT_HOLE;

	if (stretch->length && hole != stretch->hole)
		return 1;
	stretch->hole = hole;
	stretch->length += segment->end - segment->start;
	return !hole && stretch->length >= COPY_STEP_BYTES;
}

/* The hole, or some of the data, that starts at offset. */
static int next_stretch(struct afs_txn *txn, uint64_t ino, uint64_t offset, uint64_t length,
			struct stretch *ret)
{
	struct afs_inode inode;
	int rc = afs_inode_regular(txn, ino, &inode);

	*ret = (struct stretch){ 0 };
	if (rc == 0)
		rc = afs_filemap_walk(txn, inode.ino, offset, MIN(offset + length, inode.size),
				      extend_stretch, ret);
	return MIN(rc, 0);
}

static int copy_data(struct afs_workspace *ws, struct afs_call *call, uint64_t from_ino, uint64_t from_offset,
		     uint64_t to_ino, uint64_t to_offset, uint64_t *length)
{
	size_t size = MIN(*length, COPY_STEP_BYTES);
	g_autofree void *buffer = g_malloc(size);
	int rc = afs_read(ws, call, from_ino, from_offset, buffer, size, &size);

	*length = size;
	return rc < 0 ? rc : afs_write(ws, call, to_ino, to_offset, afs_bytes_at(buffer, size), 0);
}

int afs_copy_range(struct afs_workspace *ws, struct afs_call *call, uint64_t from_ino, uint64_t from_offset,
		   uint64_t to_ino, uint64_t to_offset, uint64_t length, uint64_t *ret_length)
{
	uint64_t copied = 0, data_bytes = 0;
	int rc = 0;

	length = MIN(length, AFS_FILE_SIZE_MAX - MIN(from_offset, AFS_FILE_SIZE_MAX));
	while (copied < length && data_bytes < COPY_BYTES_MAX) {
		struct stretch stretch;

		rc = AFS_ATOMICALLY(ws, call, next_stretch, from_ino, from_offset + copied, length - copied,
				    &stretch);
		if (rc == 0 && stretch.hole)
			rc = afs_fallocate(ws, call, to_ino, FALLOC_FL_ZERO_RANGE, to_offset + copied,
					   stretch.length);
		else if (rc == 0 && stretch.length)
			rc = copy_data(ws, call, from_ino, from_offset + copied, to_ino, to_offset + copied,
				       &stretch.length);
		if (rc < 0 || !stretch.length)
			break;
		copied += stretch.length;
		data_bytes += stretch.hole ? 0 : stretch.length;
	}
	if (rc < 0 && !copied)
		return rc;
	call->err.code = 0;
	*ret_length = copied;
	return 0;
}
