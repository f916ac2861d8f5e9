#include "workspace/notes.h"

#include "workspace/txn.h"

G_STATIC_ASSERT(AFS_NOTE_NAME_MAX + sizeof(uint64_t) == AFS_KEY_SUFFIX_MAX);

/* A fork's tree has its ancestors' notes too, under other numbers. */
static struct afs_bytes note_key(struct afs_key *key, const struct afs_workspace *ws, const char *name)
{
	afs_key_numbered(key, 0, AFS_KEY_NOTE,
			 g_str_has_prefix(name, AFS_NOTE_INHERITED)
				 ? 0
				 : afs_hash(afs_bytes_of_text(ws->config.session), ws->incarnation));
	return afs_key_add_text(key, name);
}

static int get(struct afs_txn *txn, const char *name, GBytes **ret)
{
	struct afs_bytes value;
	struct afs_key key;
	int rc = afs_view_get(&txn->view, note_key(&key, txn->ws, name), &value);

	if (rc <= 0)
		return rc < 0 ? rc : -ENODATA;
	*ret = g_bytes_new(value.data, value.size);
	return 0;
}

int afs_note_get(struct afs_workspace *ws, struct afs_call *call, const char *name, GBytes **ret)
{
	return strlen(name) > AFS_NOTE_NAME_MAX ? -ENAMETOOLONG : AFS_ATOMICALLY(ws, call, get, name, ret);
}

void afs_change_note(GByteArray *change, const struct afs_workspace *ws, const char *name,
		     struct afs_bytes value)
{
	struct afs_key key;

	afs_change_set(change, note_key(&key, ws, name), value);
}

static int set(struct afs_txn *txn, const char *name, const struct afs_bytes *value)
{
	struct afs_key key;

	if (value)
		afs_change_note(txn->change, txn->ws, name, *value);
	else
		afs_change_delete(txn->change, note_key(&key, txn->ws, name));
	return afs_txn_commit(txn);
}

int afs_note_set(struct afs_workspace *ws, struct afs_call *call, const char *name,
		 const struct afs_bytes *value)
{
	g_assert(!value || value->size <= AFS_NOTE_VALUE_MAX);
	return strlen(name) > AFS_NOTE_NAME_MAX ? -ENAMETOOLONG : AFS_ATOMICALLY(ws, call, set, name, value);
}

static int list(struct afs_txn *txn, const char *prefix, GHashTable *notes)
{
	struct afs_key key;
	struct afs_bytes from = note_key(&key, txn->ws, prefix);
	size_t name_start = from.size - strlen(prefix);
	AFS_AUTO_CURSOR cursor;
	int rc;

	g_hash_table_remove_all(notes);
	afs_cursor_init(&cursor, &txn->view, from, from.size);
	while ((rc = afs_cursor_next(&cursor)) > 0) {
		struct afs_record record = cursor.record;

		g_hash_table_insert(
			notes,
			g_strndup((const char *)record.key.data + name_start, record.key.size - name_start),
			g_bytes_new(record.value.data, record.value.size));
	}
	return rc;
}

int afs_notes_list(struct afs_workspace *ws, struct afs_call *call, const char *prefix, GHashTable **ret)
{
	g_autoptr(GHashTable) notes =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
	int rc = strlen(prefix) > AFS_NOTE_NAME_MAX ? -ENAMETOOLONG
						    : AFS_ATOMICALLY(ws, call, list, prefix, notes);

	if (rc == 0)
		*ret = g_steal_pointer(&notes);
	return rc;
}
