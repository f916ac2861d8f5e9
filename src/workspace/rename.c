/* Renaming and exchanging. */
#include <stdio.h>

#include "workspace/links.h"

/* A directory may not move beneath itself. */
static int check_not_ancestor(struct afs_txn *txn, const struct afs_place *moved, const struct afs_place *to)
{
	uint64_t at = to->dir->ino;

	if (!S_ISDIR(moved->inode.mode) || moved->dir == to->dir)
		return 0;
	/* A forged tree could hold a cycle, which comes back to a mark that moves ever more rarely. */
	for (uint64_t steps = 1, mark = 0; at > AFS_ROOT_INO; steps++) {
		if (at == moved->inode.ino)
			return -EINVAL;
		if (at == mark)
			return afs_view_malformed(&txn->view, at);
		if ((steps & (steps - 1)) == 0)
			mark = at;

		int rc = afs_tree_parent(&txn->view, at, &at);

		if (rc < 0)
			return rc;
	}
	return to->dir->nlink >= AFS_LINKS_MAX ? -EMLINK : 0;
}

static void move(struct afs_txn *txn, struct afs_inode *inode, struct afs_place *to)
{
	afs_place_fill(txn, to, inode);
	inode->ctime = to->dir->ctime;
	afs_txn_put_inode(txn, inode);
}

static int exchange(struct afs_txn *txn, struct afs_place *from, struct afs_place *to)
{
	int rc = check_not_ancestor(txn, to, from);

	if (rc < 0)
		return rc;
	move(txn, &from->inode, to);
	move(txn, &to->inode, from);
	return 0;
}

static int replace(struct afs_txn *txn, struct afs_place *from, struct afs_place *to)
{
	if (to->taken && S_ISDIR(from->inode.mode) != S_ISDIR(to->inode.mode))
		return S_ISDIR(to->inode.mode) ? -EISDIR : -ENOTDIR;

	int rc = to->taken ? afs_links_drop(txn, &to->inode) : 0;

	if (rc < 0)
		return rc;
	afs_place_clear(txn, from);
	move(txn, &from->inode, to);
	return 0;
}

static int rename_places(struct afs_txn *txn, struct afs_place *from, struct afs_place *to, unsigned flags)
{
	if (!from->taken || (flags == RENAME_EXCHANGE && !to->taken))
		return -ENOENT;
	if (flags == RENAME_NOREPLACE && to->taken)
		return -EEXIST;
	if (to->taken && to->inode.ino == from->inode.ino)
		return 0;

	int rc = check_not_ancestor(txn, from, to);

	if (rc == 0)
		rc = flags == RENAME_EXCHANGE ? exchange(txn, from, to) : replace(txn, from, to);
	if (rc < 0)
		return rc;
	afs_txn_put_inode(txn, from->dir);
	if (to->dir != from->dir)
		afs_txn_put_inode(txn, to->dir);
	return afs_txn_commit(txn);
}

static int rename_names(struct afs_txn *txn, uint64_t from_ino, const char *from_name, uint64_t to_ino,
			const char *to_name, unsigned flags)
{
	struct afs_inode from_dir, to_dir;
	struct afs_place from, to;
	int rc = afs_inode_directory(txn, from_ino, &from_dir);

	if (rc == 0 && to_ino != from_ino)
		rc = afs_inode_directory(txn, to_ino, &to_dir);
	if (rc == 0)
		rc = afs_place_find(txn, &from_dir, from_name, &from);
	if (rc == 0)
		rc = afs_place_find(txn, to_ino == from_ino ? &from_dir : &to_dir, to_name, &to);
	return rc == 0 ? rename_places(txn, &from, &to, flags) : rc;
}

int afs_rename(struct afs_workspace *ws, struct afs_call *call, uint64_t from_dir, const char *from_name,
	       uint64_t to_dir, const char *to_name, unsigned flags)
{
	if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;
	return AFS_ATOMICALLY(ws, call, rename_names, from_dir, from_name, to_dir, to_name, flags);
}
