/* Finding, making and removing names. */
#include "base/system.h"
#include "workspace/holds.h"
#include "workspace/links.h"

static int find(struct afs_txn *txn, uint64_t ino, const char *name, struct afs_inode *dir,
		struct afs_place *ret)
{
	int rc = afs_inode_directory(txn, ino, dir);

	return rc < 0 ? rc : afs_place_find(txn, dir, name, ret);
}

static int yield(struct afs_txn *txn, const struct afs_inode *inode, struct stat *ret)
{
	afs_hold(txn, inode);
	afs_inode_stat(txn, inode, ret);
	return 0;
}

static int lookup(struct afs_txn *txn, uint64_t dir_ino, const char *name, struct stat *ret)
{
	struct afs_inode dir;
	struct afs_place place;
	int rc = find(txn, dir_ino, name, &dir, &place);

	if (rc < 0)
		return rc;
	return place.taken ? yield(txn, &place.inode, ret) : -ENOENT;
}

int afs_lookup(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name,
	       struct stat *ret)
{
	return AFS_ATOMICALLY(ws, call, lookup, dir, name, ret);
}

static int check_new(const struct afs_new_inode *new)
{
	if (new->mode > UINT16_MAX || !afs_type_is_valid(new->mode))
		return -EINVAL;
	if (new->mtime && (new->mtime->tv_nsec < 0 || new->mtime->tv_nsec >= 1000000000))
		return -EINVAL;
	if (S_ISLNK(new->mode) && !*new->target)
		return -ENOENT;
	return S_ISLNK(new->mode) && strlen(new->target) >= PATH_MAX ? -ENAMETOOLONG : 0;
}

static struct afs_inode new_inode(struct afs_txn *txn, const struct afs_inode *dir,
				  const struct afs_new_inode *new)
{
	struct afs_inode inode = {
		.ino = txn->usage.next_ino++, .mode = new->mode, .uid = new->uid, .gid = new->gid, .nlink = 1
	};
	struct afs_key key;

	txn->usage.inodes++;
	if (dir->mode & S_ISGID) {
		inode.gid = dir->gid;
		inode.mode |= S_ISDIR(inode.mode) ? S_ISGID : 0;
	}
	if (S_ISDIR(inode.mode)) {
		inode.nlink = 2;
		inode.next_cookie = AFS_FIRST_COOKIE;
	} else if (S_ISLNK(inode.mode)) {
		inode.size = strlen(new->target);
		afs_change_set(txn->change, afs_key(&key, inode.ino, AFS_KEY_TARGET),
			       afs_bytes_of_text(new->target));
	} else if (S_ISCHR(inode.mode) || S_ISBLK(inode.mode)) {
		inode.rdev = new->rdev;
	} else if (new->data.size) {
		inode.size = inode.data_bytes = new->data.size;
		txn->usage.bytes += inode.size;
		afs_change_write(txn->change, inode.ino, 0, inode.size);
	}
	afs_inode_content_changed(txn, &inode);
	if (new->mtime)
		inode.mtime = *new->mtime;
	inode.atime = inode.mtime;
	return inode;
}

static int vacate(struct afs_txn *txn, struct afs_place *place, bool replace)
{
	if (!place->taken)
		return 0;
	if (!replace)
		return -EEXIST;
	return S_ISDIR(place->inode.mode) ? -EISDIR : afs_links_drop(txn, &place->inode);
}

static int create(struct afs_txn *txn, uint64_t dir_ino, const char *name, const struct afs_new_inode *new,
		  struct stat *ret)
{
	struct afs_inode dir;
	struct afs_place place = { 0 };
	int rc = name ? find(txn, dir_ino, name, &dir, &place) : afs_inode_directory(txn, dir_ino, &dir);

	if (rc == 0)
		rc = vacate(txn, &place, new->replace);
	if (rc < 0)
		return rc;
	if (txn->usage.next_ino >= AFS_INO_LIMIT)
		return -ENOSPC;
	if (S_ISDIR(new->mode) && dir.nlink >= AFS_LINKS_MAX)
		return -EMLINK;

	struct afs_inode inode = new_inode(txn, &dir, new);

	if (name) {
		afs_place_fill(txn, &place, &inode);
		afs_txn_put_inode(txn, &dir);
	} else {
		inode.nlink = 0;
		afs_orphan_list(txn, inode.ino);
	}
	afs_txn_put_inode(txn, &inode);
	rc = afs_txn_commit_data(txn, new->data);
	return rc < 0 ? rc : yield(txn, &inode, ret);
}

int afs_create(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name,
	       const struct afs_new_inode *inode, struct stat *ret)
{
	int rc = check_new(inode);

	g_assert(name || (call->hold && S_ISREG(inode->mode)));
	g_assert(inode->data.size <= (S_ISREG(inode->mode) ? AFS_WRITE_MAX : 0));
	return rc < 0 ? rc : AFS_ATOMICALLY(ws, call, create, dir, name, inode, ret);
}

static int create_root(struct afs_txn *txn, uint32_t uid, uint32_t gid)
{
	struct afs_inode root =
		new_inode(txn, &(struct afs_inode){ 0 },
			  &(struct afs_new_inode){ .mode = S_IFDIR | 0755, .uid = uid, .gid = gid });

	g_assert(root.ino == AFS_ROOT_INO);
	afs_txn_put_inode(txn, &root);
	return afs_txn_commit(txn);
}

int afs_create_root(struct afs_workspace *ws, struct afs_call *call)
{
	return AFS_ATOMICALLY(ws, call, create_root, ws->config.root_uid, ws->config.root_gid);
}

static int add_link(struct afs_txn *txn, uint64_t ino, uint64_t dir_ino, const char *name, bool replace,
		    struct stat *ret)
{
	struct afs_inode dir, inode;
	struct afs_place place = { 0 };
	int rc = find(txn, dir_ino, name, &dir, &place);

	if (rc == 0)
		rc = vacate(txn, &place, replace && place.link.ino != afs_handle_ino(ino));
	if (rc == 0)
		rc = afs_inode_get(txn, ino, &inode);
	if (rc != 0)
		return rc;
	if (S_ISDIR(inode.mode))
		return -EPERM;
	if (inode.nlink >= AFS_LINKS_MAX)
		return -EMLINK;
	if (inode.nlink++ == 0)
		afs_orphan_unlist(txn, inode.ino);
	afs_place_fill(txn, &place, &inode);
	inode.ctime = dir.ctime;
	afs_txn_put_inode(txn, &dir);
	afs_txn_put_inode(txn, &inode);
	rc = afs_txn_commit(txn);
	return rc < 0 ? rc : yield(txn, &inode, ret);
}

int afs_link(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t dir, const char *name,
	     struct stat *ret)
{
	return AFS_ATOMICALLY(ws, call, add_link, ino, dir, name, false, ret);
}

int afs_link_over(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t dir,
		  const char *name, struct stat *ret)
{
	return AFS_ATOMICALLY(ws, call, add_link, ino, dir, name, true, ret);
}

static int remove_name(struct afs_txn *txn, uint64_t dir_ino, const char *name, bool directory)
{
	struct afs_inode dir;
	struct afs_place place;
	int rc = find(txn, dir_ino, name, &dir, &place);

	if (rc < 0 || !place.taken)
		return rc < 0 ? rc : -ENOENT;
	if (S_ISDIR(place.inode.mode) != directory)
		return directory ? -ENOTDIR : -EISDIR;
	rc = afs_links_drop(txn, &place.inode);
	if (rc < 0)
		return rc;
	afs_place_clear(txn, &place);
	afs_txn_put_inode(txn, &dir);
	txn->frees = true;
	return afs_txn_commit(txn);
}

int afs_unlink(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name)
{
	return AFS_ATOMICALLY(ws, call, remove_name, dir, name, false);
}

int afs_rmdir(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name)
{
	return AFS_ATOMICALLY(ws, call, remove_name, dir, name, true);
}
