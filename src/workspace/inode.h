/* What the operations on inodes share. */
#pragma once

#include "workspace/txn.h"

#define AFS_BLOCK_BYTES 4096

void afs_inode_stat(const struct afs_txn *txn, const struct afs_inode *inode, struct stat *ret);

/* As afs_tree_inode(), for a caller's handle. */
int afs_inode_get(struct afs_txn *txn, uint64_t handle, struct afs_inode *ret);

/* The same, and -ENOTDIR for anything but a directory. */
int afs_inode_directory(struct afs_txn *txn, uint64_t ino, struct afs_inode *ret);
/* The same, and -EISDIR or -EINVAL for anything but a regular file. */
int afs_inode_regular(struct afs_txn *txn, uint64_t ino, struct afs_inode *ret);
/* The inode that a link names, which must exist and have the link's type. */
int afs_inode_of_link(struct afs_txn *txn, const struct afs_link *link, struct afs_inode *ret);

/* Gives it a new stamp, mtime and ctime. */
void afs_inode_content_changed(struct afs_txn *txn, struct afs_inode *inode);
void afs_inode_drop_setid(struct afs_inode *inode);
