/* Which inodes are in use, and the end of those that have no name. Such an orphan is listed in the tree, so
 * that whoever opens the session after a crash can finish it off. */
#pragma once

#include "workspace/txn.h"

/* These three need the lock. */
bool afs_is_held(const struct afs_workspace *ws, uint64_t ino);
uint64_t afs_handle_of(const struct afs_workspace *ws, uint64_t ino);
/* Gives each of these inodes that is held a new handle, and puts its old one in its place; 0 for the others.
 */
void afs_handles_renew(struct afs_workspace *ws, GArray *inodes);

/* Takes a hold on inode, if the call asks for holds. */
void afs_hold(struct afs_txn *txn, const struct afs_inode *inode);

/* Adds to the change that inode, which has no name, is destroyed, or is an orphan while it has holds. */
int afs_orphan_make(struct afs_txn *txn, const struct afs_inode *inode);
/* Adds to the change that inode is an orphan, or is one no longer. */
void afs_orphan_list(struct afs_txn *txn, uint64_t ino);
void afs_orphan_unlist(struct afs_txn *txn, uint64_t ino);

/* Destroys the orphans that have no hold. Without the lock. */
int afs_orphans_reap(struct afs_workspace *ws, struct afs_call *call);
