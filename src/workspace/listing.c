/* Reading directories. */
#include "workspace/holds.h"
#include "workspace/inode.h"

enum {
	AFTER_DOT = 1,
	AFTER_DOT_DOT
};

struct listing {
	struct afs_txn *txn;
	const struct afs_readdir *request;
	bool visited, full;
};

static bool offer(struct listing *listing, const char *name, const struct stat *st, uint64_t next_cookie)
{
	listing->full = !listing->request->visit(listing->request->arg, name, st, next_cookie);
	listing->visited |= !listing->full;
	return !listing->full;
}

static int list_dots(struct listing *listing, uint64_t dir)
{
	uint64_t cookie = listing->request->cookie, parent = 0;
	int rc = cookie < AFTER_DOT_DOT ? afs_tree_parent(&listing->txn->view, dir, &parent) : 0;

	if (rc == 0 && cookie < AFTER_DOT)
		offer(listing, ".", &(struct stat){ .st_ino = dir, .st_mode = S_IFDIR }, AFTER_DOT);
	if (rc == 0 && cookie < AFTER_DOT_DOT && !listing->full)
		offer(listing, "..", &(struct stat){ .st_ino = parent ? parent : dir, .st_mode = S_IFDIR },
		      AFTER_DOT_DOT);
	return rc;
}

static int list_link(struct listing *listing, const struct afs_link *link)
{
	struct stat st = { .st_ino = link->ino, .st_mode = link->type };
	struct afs_inode inode;

	if (!listing->request->attributes) {
		offer(listing, link->name, &st, link->cookie);
		return 0;
	}

	int rc = afs_inode_of_link(listing->txn, link, &inode);

	if (rc < 0)
		return rc;
	afs_inode_stat(listing->txn, &inode, &st);
	if (offer(listing, link->name, &st, link->cookie))
		afs_hold(listing->txn, &inode);
	return 0;
}

static int list(struct afs_txn *txn, uint64_t ino, const struct afs_readdir *request)
{
	struct listing listing = { .txn = txn, .request = request };
	struct afs_inode dir;
	struct afs_link link;
	AFS_AUTO_CURSOR cursor;
	int rc = afs_inode_directory(txn, ino, &dir);

	afs_tree_list(&cursor, &txn->view, ino, request->cookie < AFS_FIRST_COOKIE ? 0 : request->cookie);
	if (rc == 0)
		rc = list_dots(&listing, ino);
	while (rc == 0 && !listing.full && (rc = afs_tree_next_link(&cursor, &link)) > 0)
		rc = list_link(&listing, &link);
	/* The next call meets the same obstacle, with nothing to lose by waiting or failing. */
	if (listing.visited)
		rc = txn->call->err.code = 0;
	return rc;
}

int afs_readdir(struct afs_workspace *ws, struct afs_call *call, uint64_t dir,
		const struct afs_readdir *request)
{
	return AFS_ATOMICALLY(ws, call, list, dir, request);
}
