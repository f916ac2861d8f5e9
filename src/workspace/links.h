/* One name in one directory: the steps that making, removing and renaming share. */
#pragma once

#include "workspace/inode.h"

#define AFS_LINKS_MAX (UINT32_MAX - 1)

struct afs_place {
	struct afs_inode *dir; /* as the operation will leave it; the operation writes it once */
	struct afs_link link;  /* its name and dir are set even if it is not taken */
	bool taken;
	struct afs_inode inode; /* if taken */
};

/* Looks name up in dir. -ENOENT: dir has been removed. */
int afs_place_find(struct afs_txn *txn, struct afs_inode *dir, const char *name, struct afs_place *ret);

/* Points the name at inode, and counts a directory in its parent. A name that was taken keeps its cookie, so
 * that a listing in progress still meets it. inode's own count of links is the caller's business. */
void afs_place_fill(struct afs_txn *txn, struct afs_place *place, const struct afs_inode *inode);
/* Removes the name. The same applies. */
void afs_place_clear(struct afs_txn *txn, struct afs_place *place);

/* Takes one link from inode, or with a directory's last, all. -ENOTEMPTY. */
int afs_links_drop(struct afs_txn *txn, struct afs_inode *inode);

/* The first change of a new session. */
int afs_create_root(struct afs_workspace *ws, struct afs_call *call);
