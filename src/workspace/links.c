#include "workspace/links.h"

#include "base/system.h"
#include "workspace/holds.h"

int afs_place_find(struct afs_txn *txn, struct afs_inode *dir, const char *name, struct afs_place *ret)
{
	if (strlen(name) > NAME_MAX)
		return -ENAMETOOLONG;
	if (!afs_name_is_valid(name))
		return -EINVAL;
	if (!dir->nlink)
		return -ENOENT;

	int rc = afs_tree_link(&txn->view, dir->ino, name, &ret->link);

	ret->dir = dir;
	ret->taken = rc > 0;
	if (rc > 0)
		return afs_inode_of_link(txn, &ret->link, &ret->inode);
	ret->link.dir = dir->ino;
	g_strlcpy(ret->link.name, name, sizeof(ret->link.name));
	return rc;
}

static struct afs_bytes name_key(struct afs_key *key, const struct afs_link *link)
{
	return afs_key_named(key, link->dir, AFS_KEY_NAME, link->name);
}

static struct afs_bytes listing_key(struct afs_key *key, const struct afs_link *link)
{
	return afs_key_numbered(key, link->dir, AFS_KEY_LISTING, ~link->cookie);
}

static struct afs_bytes parent_key(struct afs_key *key, const struct afs_link *link)
{
	afs_key_numbered(key, link->ino, AFS_KEY_PARENT, link->dir);
	return afs_key_add_number(key, link->cookie);
}

static void detach(struct afs_txn *txn, struct afs_place *place)
{
	struct afs_key key;

	afs_change_delete(txn->change, parent_key(&key, &place->link));
	place->dir->nlink -= S_ISDIR(place->link.type);
}

void afs_place_fill(struct afs_txn *txn, struct afs_place *place, const struct afs_inode *inode)
{
	struct afs_link *link = &place->link;
	struct afs_value value;
	struct afs_key key;

	if (place->taken)
		detach(txn, place);
	else
		link->cookie = place->dir->next_cookie++;
	link->ino = inode->ino;
	link->type = inode->mode & S_IFMT;
	afs_change_set(txn->change, name_key(&key, link), afs_name_encode(link, &value));
	afs_change_set(txn->change, listing_key(&key, link), afs_listing_encode(link, &value));
	afs_change_set(txn->change, parent_key(&key, link), afs_bytes_of_text(""));
	place->dir->nlink += S_ISDIR(link->type);
	afs_inode_content_changed(txn, place->dir);
}

void afs_place_clear(struct afs_txn *txn, struct afs_place *place)
{
	struct afs_key key;

	detach(txn, place);
	afs_change_delete(txn->change, name_key(&key, &place->link));
	afs_change_delete(txn->change, listing_key(&key, &place->link));
	afs_inode_content_changed(txn, place->dir);
}

static int check_empty(struct afs_txn *txn, uint64_t dir)
{
	AFS_AUTO_CURSOR cursor;

	afs_tree_list(&cursor, &txn->view, dir, 0);

	int rc = afs_cursor_next(&cursor);

	return rc > 0 ? -ENOTEMPTY : rc;
}

int afs_links_drop(struct afs_txn *txn, struct afs_inode *inode)
{
	int rc = S_ISDIR(inode->mode) ? check_empty(txn, inode->ino) : 0;

	if (rc < 0)
		return rc;
	inode->nlink = S_ISDIR(inode->mode) ? 0 : inode->nlink - 1;
	inode->ctime = afs_system.wall_time();
	if (!inode->nlink)
		return afs_orphan_make(txn, inode);
	afs_txn_put_inode(txn, inode);
	return 0;
}
