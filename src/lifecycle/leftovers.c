#include "lifecycle/leftovers.h"

#include <string.h>
#include <xxhash.h>

#include "base/order.h"
#include "workspace/dependents.h"

struct leftover {
	bool is_settled, is_listed;
	GPtrArray *children; /* the fingerprints of the forks that it waits for */
};

struct afs_leftovers {
	struct afs_store *store;
	GMutex lock;
	GHashTable *
		present; /* lock. Fingerprints: two ids that share one only cause a delay or an extra look. */
	GTree *added;    /* lock. Id to struct leftover. */
};

static void *fingerprint(const char *id, size_t length)
{
	return GSIZE_TO_POINTER(XXH3_64bits(id, length) | 1); /* NOLINT(performance-no-int-to-ptr) */
}

static void leftover_free(void *arg)
{
	struct leftover *leftover = arg;

	g_ptr_array_unref(leftover->children);
	g_free(leftover);
}

struct afs_leftovers *afs_leftovers_new(struct afs_store *store)
{
	struct afs_leftovers *leftovers = g_new0(struct afs_leftovers, 1);

	leftovers->store = store;
	g_mutex_init(&leftovers->lock);
	leftovers->present = g_hash_table_new(NULL, NULL);
	leftovers->added = g_tree_new_full(afs_compare_string_keys, NULL, g_free, leftover_free);
	return leftovers;
}

void afs_leftovers_free(struct afs_leftovers *leftovers)
{
	if (!leftovers)
		return;
	g_tree_unref(leftovers->added);
	g_hash_table_unref(leftovers->present);
	g_mutex_clear(&leftovers->lock);
	g_free(leftovers);
}

void afs_leftovers_set_present(struct afs_leftovers *leftovers, const char *id, bool present)
{
	AFS_LOCKED(&leftovers->lock);

	if (present) {
		g_hash_table_add(leftovers->present, fingerprint(id, strlen(id)));
	} else {
		g_hash_table_remove(leftovers->present, fingerprint(id, strlen(id)));
		g_tree_remove(leftovers->added, id);
	}
}

bool afs_leftovers_is_present(struct afs_leftovers *leftovers, const char *id)
{
	AFS_LOCKED(&leftovers->lock);

	return g_hash_table_contains(leftovers->present, fingerprint(id, strlen(id)));
}

void afs_leftovers_forget(struct afs_leftovers *leftovers, const char *id)
{
	AFS_LOCKED(&leftovers->lock);

	g_tree_remove(leftovers->added, id);
}

void afs_leftovers_add(struct afs_leftovers *leftovers, const char *id, bool is_settled)
{
	AFS_LOCKED(&leftovers->lock);
	struct leftover leftover = { .is_settled = is_settled, .children = g_ptr_array_new() };

	g_tree_insert(leftovers->added, g_strdup(id), g_memdup2(&leftover, sizeof(leftover)));
}

static struct leftover *find(struct afs_leftovers *leftovers, const char *id)
{
	AFS_LOCKED(&leftovers->lock);

	return g_tree_lookup(leftovers->added, id);
}

static int list_children(struct afs_store *store, const char *id, struct leftover *leftover,
			 struct afs_error *err)
{
	g_autoptr(GPtrArray) keys = NULL;

	leftover->is_listed = true;
	if (afs_pins_list(store, id, &keys, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < keys->len; i++) {
		const char *name = strrchr(keys->pdata[i], '/') + 1, *dot = strrchr(name, '.');

		g_ptr_array_add(leftover->children, fingerprint(name, dot ? (size_t)(dot - name) : 0));
	}
	leftover->is_settled &= keys->len > 0;
	return 0;
}

int afs_leftovers_claim(struct afs_leftovers *leftovers, const char *id, struct afs_error *err)
{
	struct leftover *leftover = find(leftovers, id);

	if (!leftover)
		return false;
	if (!leftover->is_listed && list_children(leftovers->store, id, leftover, err) < 0) {
		leftover->is_settled = true; /* so that it is left to the next sweep */
		return afs_error_result(err);
	}

	AFS_LOCKED(&leftovers->lock);
	bool is_due = !leftover->is_settled;

	for (guint i = leftover->children->len; i-- > 0;) {
		if (!g_hash_table_contains(leftovers->present, leftover->children->pdata[i])) {
			g_ptr_array_remove_index_fast(leftover->children, i);
			is_due = true;
		}
	}
	leftover->is_settled = true;
	return is_due;
}

GPtrArray *afs_leftovers_ids(struct afs_leftovers *leftovers)
{
	GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);

	for (GTreeNode *node = g_tree_node_first(leftovers->added); node; node = g_tree_node_next(node))
		g_ptr_array_add(ids, g_strdup(g_tree_node_key(node)));
	return ids;
}
