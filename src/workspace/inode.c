/* Inodes' attributes. */
#include "workspace/inode.h"

#include "base/system.h"
#include "workspace/filemap.h"
#include "workspace/holds.h"

/* What statfs reports without a quota: a bucket has no size. */
#define UNLIMITED_BYTES ((uint64_t)1 << 50)
#define UNLIMITED_INODES ((uint64_t)1 << 32)

void afs_inode_stat(const struct afs_txn *txn, const struct afs_inode *inode, struct stat *ret)
{
	uint64_t bytes = S_ISDIR(inode->mode) ? AFS_BLOCK_BYTES : inode->data_bytes;

	*ret = (struct stat){
		.st_ino = afs_handle_of(txn->ws, inode->ino),
		.st_mode = inode->mode,
		.st_nlink = inode->nlink,
		.st_uid = inode->uid,
		.st_gid = inode->gid,
		.st_rdev = inode->rdev,
		.st_size = (off_t)(S_ISDIR(inode->mode) ? AFS_BLOCK_BYTES : inode->size),
		/* Programs size their buffers by this, and each write is a round trip. */
		.st_blksize = 128 * AFS_KIB,
		.st_blocks =
			(blkcnt_t)((bytes + AFS_BLOCK_BYTES - 1) / AFS_BLOCK_BYTES * (AFS_BLOCK_BYTES / 512)),
		.st_atim = inode->atime,
		.st_mtim = inode->mtime,
		.st_ctim = inode->ctime,
	};
}

int afs_inode_get(struct afs_txn *txn, uint64_t handle, struct afs_inode *ret)
{
	uint64_t ino = afs_handle_ino(handle);

	return handle == afs_handle_of(txn->ws, ino) ? afs_tree_inode(&txn->view, ino, ret) : -ESTALE;
}

int afs_inode_directory(struct afs_txn *txn, uint64_t ino, struct afs_inode *ret)
{
	int rc = afs_inode_get(txn, ino, ret);

	return rc < 0 || S_ISDIR(ret->mode) ? rc : -ENOTDIR;
}

int afs_inode_regular(struct afs_txn *txn, uint64_t ino, struct afs_inode *ret)
{
	int rc = afs_inode_get(txn, ino, ret);

	if (rc < 0 || S_ISREG(ret->mode))
		return rc;
	return S_ISDIR(ret->mode) ? -EISDIR : -EINVAL;
}

int afs_inode_of_link(struct afs_txn *txn, const struct afs_link *link, struct afs_inode *ret)
{
	int rc = afs_tree_inode(&txn->view, link->ino, ret);

	if ((rc == -ESTALE && !txn->call->err.code) ||
	    (rc == 0 && ((ret->mode & S_IFMT) != link->type || !ret->nlink)))
		return afs_view_malformed(&txn->view, link->dir);
	return rc;
}

void afs_inode_content_changed(struct afs_txn *txn, struct afs_inode *inode)
{
	inode->stamp = txn->ws->next_stamp++;
	inode->mtime = inode->ctime = afs_system.wall_time();
}

void afs_inode_drop_setid(struct afs_inode *inode)
{
	inode->mode &= ~(uint32_t)(S_ISUID | (inode->mode & S_IXGRP ? S_ISGID : 0));
}

static int getattr(struct afs_txn *txn, uint64_t ino, struct stat *ret, uint64_t *ret_stamp)
{
	struct afs_inode inode;
	int rc = afs_inode_get(txn, ino, &inode);

	if (rc < 0)
		return rc;
	afs_inode_stat(txn, &inode, ret);
	*ret_stamp = inode.stamp;
	return 0;
}

int afs_getstamp(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, struct stat *ret,
		 uint64_t *ret_stamp)
{
	return AFS_ATOMICALLY(ws, call, getattr, ino, ret, ret_stamp);
}

int afs_getattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, struct stat *ret)
{
	return afs_getstamp(ws, call, ino, ret, &(uint64_t){ 0 });
}

static int resize(struct afs_txn *txn, struct afs_inode *inode, off_t size)
{
	if (S_ISDIR(inode->mode))
		return -EISDIR;
	if (!S_ISREG(inode->mode) || size < 0)
		return -EINVAL;

	int rc = afs_filemap_punch(txn, inode, (uint64_t)size, inode->size);

	txn->frees = (uint64_t)size < inode->size;
	inode->size = (uint64_t)size;
	afs_inode_content_changed(txn, inode);
	return rc;
}

static int set_time(struct timespec *field, struct timespec value, struct timespec now)
{
	*field = value.tv_nsec == UTIME_NOW ? now : value;
	return field->tv_nsec < 0 || field->tv_nsec > 999999999 ? -EINVAL : 0;
}

static int setattr(struct afs_txn *txn, uint64_t ino, unsigned which, const struct stat *values,
		   struct stat *ret)
{
	struct afs_inode inode;
	int rc = afs_inode_get(txn, ino, &inode);

	if (rc < 0)
		return rc;
	inode.ctime = afs_system.wall_time();
	if (which & AFS_SET_SIZE)
		rc = resize(txn, &inode, values->st_size);
	if (rc == 0 && (which & AFS_SET_ATIME))
		rc = set_time(&inode.atime, values->st_atim, inode.ctime);
	if (rc == 0 && (which & AFS_SET_MTIME))
		rc = set_time(&inode.mtime, values->st_mtim, inode.ctime);
	if (rc < 0)
		return rc;
	if (which & AFS_SET_MODE)
		inode.mode = (inode.mode & S_IFMT) | (values->st_mode & ALLPERMS);
	if (which & AFS_SET_DROP_SETID)
		afs_inode_drop_setid(&inode);
	if (which & AFS_SET_UID)
		inode.uid = values->st_uid;
	if (which & AFS_SET_GID)
		inode.gid = values->st_gid;
	afs_txn_put_inode(txn, &inode);
	rc = afs_txn_commit(txn);
	if (rc == 0)
		afs_inode_stat(txn, &inode, ret);
	return rc;
}

int afs_setattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, unsigned which,
		const struct stat *values, struct stat *ret)
{
	return AFS_ATOMICALLY(ws, call, setattr, ino, which, values, ret);
}

static int read_link(struct afs_txn *txn, uint64_t ino, char **ret)
{
	struct afs_inode inode;
	int rc = afs_inode_get(txn, ino, &inode);

	if (rc < 0)
		return rc;
	return S_ISLNK(inode.mode) ? afs_tree_target(&txn->view, ino, ret) : -EINVAL;
}

int afs_readlink(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, char **ret)
{
	return AFS_ATOMICALLY(ws, call, read_link, ino, ret);
}

int afs_statfs(struct afs_workspace *ws, struct statvfs *ret)
{
	AFS_LOCKED(&ws->lock);
	struct afs_usage usage = afs_workspace_usage(ws);
	uint64_t bytes = ws->config.quota_bytes ? ws->config.quota_bytes : UNLIMITED_BYTES;
	uint64_t inodes = ws->config.quota_inodes ? ws->config.quota_inodes : UNLIMITED_INODES;
	uint64_t free_blocks = (bytes - MIN(usage.bytes, bytes)) / AFS_BLOCK_BYTES;
	uint64_t free_inodes = inodes - MIN(usage.inodes, inodes);

	*ret = (struct statvfs){
		.f_bsize = AFS_BLOCK_BYTES,
		.f_frsize = AFS_BLOCK_BYTES,
		.f_blocks = bytes / AFS_BLOCK_BYTES,
		.f_bfree = free_blocks,
		.f_bavail = free_blocks,
		.f_files = inodes,
		.f_ffree = free_inodes,
		.f_favail = free_inodes,
		.f_namemax = NAME_MAX,
	};
	return 0;
}
