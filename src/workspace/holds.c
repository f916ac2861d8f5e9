#include "workspace/holds.h"

#include "base/system.h"
#include "workspace/filemap.h"

/* The table maps an inode number to its count of holds, with this bit set if it may be an orphan. */
#define MAYBE_ORPHAN ((uint64_t)1 << 63)

G_STATIC_ASSERT(sizeof(void *) == sizeof(uint64_t));

static uint64_t holds_of(const struct afs_workspace *ws, uint64_t ino)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(ws->holds, GSIZE_TO_POINTER(ino)));
}

static void set_holds(struct afs_workspace *ws, uint64_t ino, uint64_t holds)
{
	ws->held_orphans += holds / MAYBE_ORPHAN - holds_of(ws, ino) / MAYBE_ORPHAN;
	if (holds)
		g_hash_table_insert(ws->holds, GSIZE_TO_POINTER(ino), GSIZE_TO_POINTER(holds));
	else
		g_hash_table_remove(ws->holds, GSIZE_TO_POINTER(ino));
}

bool afs_is_held(const struct afs_workspace *ws, uint64_t ino)
{
	return holds_of(ws, ino) != 0;
}

uint64_t afs_handle_of(const struct afs_workspace *ws, uint64_t ino)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(ws->handles, GSIZE_TO_POINTER(ino))) ?: ino;
}

void afs_handles_renew(struct afs_workspace *ws, GArray *inodes)
{
	for (guint i = 0; i < inodes->len; i++) {
		uint64_t *ino = &g_array_index(inodes, uint64_t, i);
		uint64_t old = afs_is_held(ws, *ino) ? afs_handle_of(ws, *ino) : 0;

		if (old)
			g_hash_table_insert(ws->handles, GSIZE_TO_POINTER(*ino),
					    GSIZE_TO_POINTER(old + AFS_INO_LIMIT));
		*ino = old;
	}
}

void afs_hold(struct afs_txn *txn, const struct afs_inode *inode)
{
	if (txn->call->hold)
		set_holds(txn->ws, inode->ino,
			  (holds_of(txn->ws, inode->ino) + 1) | (inode->nlink ? 0 : MAYBE_ORPHAN));
}

void afs_orphan_list(struct afs_txn *txn, uint64_t ino)
{
	struct afs_key key;

	afs_change_set(txn->change, afs_key_numbered(&key, 0, AFS_KEY_ORPHAN, ino), afs_bytes_of_text(""));
}

void afs_orphan_unlist(struct afs_txn *txn, uint64_t ino)
{
	struct afs_key key;

	afs_change_delete(txn->change, afs_key_numbered(&key, 0, AFS_KEY_ORPHAN, ino));
}

static int destroy(struct afs_txn *txn, struct afs_inode inode)
{
	AFS_AUTO_CURSOR xattrs;
	struct afs_key key;
	int rc = afs_filemap_punch(txn, &inode, 0, inode.size);

	afs_cursor_init_kind(&xattrs, &txn->view, inode.ino, AFS_KEY_XATTR);
	while (rc >= 0 && inode.xattr_bytes && (rc = afs_cursor_next(&xattrs)) > 0)
		afs_change_delete(txn->change, xattrs.record.key);
	if (S_ISLNK(inode.mode))
		afs_change_delete(txn->change, afs_key(&key, inode.ino, AFS_KEY_TARGET));
	afs_change_delete(txn->change, afs_key(&key, inode.ino, AFS_KEY_INODE));
	txn->usage.bytes -= inode.xattr_bytes;
	txn->usage.inodes--;
	return rc;
}

int afs_orphan_make(struct afs_txn *txn, const struct afs_inode *inode)
{
	uint64_t holds = holds_of(txn->ws, inode->ino);

	if (!holds)
		return destroy(txn, *inode);
	set_holds(txn->ws, inode->ino, holds | MAYBE_ORPHAN);
	txn->ws->orphaned_ms = afs_system.monotonic_ms();
	afs_txn_put_inode(txn, inode);
	afs_orphan_list(txn, inode->ino);
	return 0;
}

static int reap(struct afs_txn *txn, uint64_t ino)
{
	struct afs_inode inode;
	int rc = afs_tree_inode(&txn->view, ino, &inode);

	if (rc < 0 || inode.nlink || holds_of(txn->ws, ino))
		return rc;
	rc = destroy(txn, inode);
	afs_orphan_unlist(txn, ino);
	txn->frees = true;
	return rc < 0 ? rc : afs_txn_commit(txn);
}

static int forget(struct afs_txn *txn, uint64_t ino, uint64_t count)
{
	uint64_t holds = holds_of(txn->ws, ino);

	if ((holds & ~MAYBE_ORPHAN) > count) {
		set_holds(txn->ws, ino, holds - count);
		return 0;
	}
	set_holds(txn->ws, ino, 0);
	g_hash_table_remove(txn->ws->handles, GSIZE_TO_POINTER(ino));
	if (!(holds & MAYBE_ORPHAN))
		return 0;
	if (reap(txn, ino) < 0)
		txn->ws->orphans_left = true;
	g_cond_broadcast(&txn->ws->saving.progress); /* for whoever waits at the quota */
	return 0;
}

void afs_forget(struct afs_workspace *ws, uint64_t ino, uint64_t holds)
{
	struct afs_call call = { 0 };

	AFS_ATOMICALLY(ws, &call, forget, afs_handle_ino(ino), holds);
}

static int list_orphans(struct afs_txn *txn, GArray *orphans)
{
	AFS_AUTO_CURSOR cursor;
	int rc;

	g_array_set_size(orphans, 0);
	afs_cursor_init_kind(&cursor, &txn->view, 0, AFS_KEY_ORPHAN);
	while ((rc = afs_cursor_next(&cursor)) > 0)
		g_array_append_vals(orphans, &(uint64_t){ afs_key_number(cursor.record.key, 0) }, 1);
	if (rc == 0)
		txn->ws->orphans_left = false;
	return rc;
}

/* The saver calls this, and cannot wait for room that only it can make. */
static int reap_if_room(struct afs_txn *txn, uint64_t ino)
{
	int rc = reap(txn, ino);

	txn->ws->orphans_left |= rc < 0 && !txn->view.missed;
	return txn->needs_room ? 0 : rc;
}

int afs_orphans_reap(struct afs_workspace *ws, struct afs_call *call)
{
	g_autoptr(GArray) orphans = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	int rc = AFS_ATOMICALLY(ws, call, list_orphans, orphans);

	for (guint i = 0; rc == 0 && i < orphans->len; i++)
		rc = AFS_ATOMICALLY(ws, call, reap_if_room, g_array_index(orphans, uint64_t, i));
	return rc;
}
