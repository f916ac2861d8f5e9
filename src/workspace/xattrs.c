/* Extended attributes. */
#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/system.h"
#include "workspace/holds.h"
#include "workspace/inode.h"

/* Of one inode, names included. Listing must fit the kernel's XATTR_LIST_MAX as well. */
#define INODE_XATTR_BYTES_MAX AFS_MIB

/* As afs_view_get(). */
static int find(struct afs_txn *txn, uint64_t ino, const char *name, struct afs_inode *ret_inode,
		struct afs_bytes *ret)
{
	struct afs_key key;

	if (!*name || strlen(name) > XATTR_NAME_MAX)
		return -ERANGE;

	int rc = afs_inode_get(txn, ino, ret_inode);

	if (rc < 0 || !ret_inode->xattr_bytes)
		return rc;
	return afs_view_get(&txn->view, afs_key_named(&key, afs_handle_ino(ino), AFS_KEY_XATTR, name), ret);
}

static int get(struct afs_txn *txn, uint64_t ino, const char *name, GBytes **ret)
{
	struct afs_inode inode;
	struct afs_bytes value = { 0 };
	int rc = find(txn, ino, name, &inode, &value);

	if (rc <= 0)
		return rc < 0 ? rc : -ENODATA;
	*ret = g_bytes_new(value.data, value.size);
	return 0;
}

int afs_getxattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, const char *name,
		 GBytes **ret)
{
	return AFS_ATOMICALLY(ws, call, get, ino, name, ret);
}

static int list(struct afs_txn *txn, uint64_t ino, GBytes **ret)
{
	g_autoptr(GByteArray) names = g_byte_array_new();
	struct afs_inode inode;
	AFS_AUTO_CURSOR cursor;
	int rc = afs_inode_get(txn, ino, &inode);

	afs_cursor_init_kind(&cursor, &txn->view, afs_handle_ino(ino), AFS_KEY_XATTR);
	while (rc >= 0 && inode.xattr_bytes && (rc = afs_cursor_next(&cursor)) > 0) {
		struct afs_bytes name = afs_key_suffix(cursor.record.key);

		if (!name.size || memchr(name.data, 0, name.size))
			return afs_view_malformed(&txn->view, ino);
		afs_put_raw(names, name.data, name.size);
		afs_put_raw(names, "", 1);
	}
	if (rc == 0)
		*ret = g_byte_array_free_to_bytes(g_steal_pointer(&names));
	return rc;
}

int afs_listxattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, GBytes **ret)
{
	return AFS_ATOMICALLY(ws, call, list, ino, ret);
}

static int check_list_has_room(struct afs_txn *txn, const struct afs_inode *inode, const char *name)
{
	g_autoptr(GBytes) names = NULL;

	if (inode->xattr_bytes + strlen(name) < XATTR_LIST_MAX)
		return 0;

	int rc = list(txn, afs_handle_of(txn->ws, inode->ino), &names);

	return rc < 0 || g_bytes_get_size(names) + strlen(name) < XATTR_LIST_MAX ? rc : -ENOSPC;
}

/* A NULL value removes it. */
static int set(struct afs_txn *txn, uint64_t ino, const char *name, const struct afs_bytes *value, int flags)
{
	struct afs_inode inode;
	struct afs_bytes old = { 0 };
	struct afs_key key;
	int found = find(txn, ino, name, &inode, &old);

	if (found < 0)
		return found;
	if (flags & (found ? XATTR_CREATE : XATTR_REPLACE))
		return found ? -EEXIST : -ENODATA;

	uint64_t removed = found ? strlen(name) + 1 + old.size : 0,
		 added = value ? strlen(name) + 1 + value->size : 0;
	int rc = found ? 0 : check_list_has_room(txn, &inode, name);

	if (rc < 0)
		return rc;
	if (removed > inode.xattr_bytes)
		return afs_view_malformed(&txn->view, ino);
	inode.xattr_bytes += added - removed;
	if (added > removed && inode.xattr_bytes > INODE_XATTR_BYTES_MAX)
		return -ENOSPC;
	txn->usage.bytes += added - removed;
	txn->frees = !value;
	if (value)
		afs_change_set(txn->change, afs_key_named(&key, afs_handle_ino(ino), AFS_KEY_XATTR, name),
			       *value);
	else
		afs_change_delete(txn->change, afs_key_named(&key, afs_handle_ino(ino), AFS_KEY_XATTR, name));
	inode.ctime = afs_system.wall_time();
	afs_txn_put_inode(txn, &inode);
	return afs_txn_commit(txn);
}

int afs_setxattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, const char *name,
		 struct afs_bytes value, int flags)
{
	return value.size > XATTR_SIZE_MAX ? -E2BIG : AFS_ATOMICALLY(ws, call, set, ino, name, &value, flags);
}

int afs_removexattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, const char *name)
{
	return AFS_ATOMICALLY(ws, call, set, ino, name, NULL, XATTR_REPLACE);
}
