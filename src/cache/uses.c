#include "cache/uses.h"

#include "base/cleanup.h"
#include "cache/index.h"

/* About half a MiB. Forgetting a hit only lets its entry be evicted sooner. */
#define MAX_PENDING 4096

void afs_cache_uses_note(struct afs_cache_uses *uses, const struct afs_cache_id *id)
{
	AFS_LOCKED(&uses->lock);
	if (!uses->order)
		uses->order = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (g_hash_table_size(uses->order) < MAX_PENDING)
		g_hash_table_insert(uses->order, g_strdup(id->text), GSIZE_TO_POINTER(++uses->count));
}

static GHashTable *take(struct afs_cache_uses *uses)
{
	AFS_LOCKED(&uses->lock);
	uses->count = 0;
	return g_steal_pointer(&uses->order);
}

void afs_cache_uses_save(struct afs_cache_uses *uses, struct afs_db *db)
{
	g_autoptr(GHashTable) order = take(uses);

	if (!order)
		return;

	int64_t last_use = afs_cache_index_last_use(db);
	GHashTableIter iter;
	void *text, *number;
	struct afs_cache_id id;

	g_hash_table_iter_init(&iter, order);
	while (g_hash_table_iter_next(&iter, &text, &number)) {
		g_strlcpy(id.text, text, sizeof(id.text));
		afs_cache_index_set_use(db, &id, last_use + (int64_t)GPOINTER_TO_SIZE(number));
	}
}

void afs_cache_uses_clear(struct afs_cache_uses *uses)
{
	g_clear_pointer(&uses->order, g_hash_table_unref);
	g_mutex_clear(&uses->lock);
}
