#include "workspace/lru.h"

#include "base/cleanup.h"

struct slot {
	struct afs_id object;
	uint64_t hash;
	uint32_t offset, frame_size;
	void *item;
	size_t size;
	GList link;
};

struct afs_lru {
	GMutex lock;
	GHashTable *slots;
	GQueue by_age; /* newest first */
	size_t used, budget;
	afs_lru_ref ref;
	GDestroyNotify unref;
};

static struct slot slot_for(const struct afs_ref *ref)
{
	return (struct slot){
		.object = ref->id, .hash = ref->hash, .offset = ref->offset, .frame_size = ref->size
	};
}

static guint hash_slot(const void *key)
{
	const struct slot *slot = key;

	return (guint)slot->hash ^ slot->offset;
}

static gboolean slots_equal(const void *left, const void *right)
{
	const struct slot *a = left, *b = right;

	return a->hash == b->hash && a->offset == b->offset && a->frame_size == b->frame_size &&
	       afs_id_equal(a->object, b->object);
}

struct afs_lru *afs_lru_new(size_t budget_bytes, afs_lru_ref ref, GDestroyNotify unref)
{
	struct afs_lru *lru = g_new0(struct afs_lru, 1);

	lru->slots = g_hash_table_new_full(hash_slot, slots_equal, g_free, NULL);
	lru->budget = budget_bytes;
	lru->ref = ref;
	lru->unref = unref;
	return lru;
}

static void shrink_to(struct afs_lru *lru, size_t limit)
{
	while (lru->used > limit) {
		struct slot *oldest = g_queue_pop_tail_link(&lru->by_age)->data;

		lru->used -= oldest->size;
		lru->unref(oldest->item);
		g_hash_table_remove(lru->slots, oldest);
	}
}

void afs_lru_clear(struct afs_lru *lru)
{
	AFS_LOCKED(&lru->lock);

	shrink_to(lru, 0);
}

void afs_lru_free(struct afs_lru *lru)
{
	if (!lru)
		return;
	afs_lru_clear(lru);
	g_hash_table_unref(lru->slots);
	g_free(lru);
}

void *afs_lru_get(struct afs_lru *lru, const struct afs_ref *ref)
{
	struct slot wanted = slot_for(ref);
	AFS_LOCKED(&lru->lock);
	struct slot *slot = g_hash_table_lookup(lru->slots, &wanted);

	if (!slot)
		return NULL;
	g_queue_unlink(&lru->by_age, &slot->link);
	g_queue_push_head_link(&lru->by_age, &slot->link);
	return lru->ref(slot->item);
}

void afs_lru_put(struct afs_lru *lru, const struct afs_ref *ref, void *item, size_t size)
{
	struct slot wanted = slot_for(ref);
	AFS_LOCKED(&lru->lock);

	if (g_hash_table_contains(lru->slots, &wanted))
		return;

	struct slot *slot = g_memdup2(&wanted, sizeof(wanted));

	slot->item = lru->ref(item);
	slot->size = size + sizeof(*slot);
	slot->link.data = slot;
	shrink_to(lru, lru->budget - MIN(lru->budget, slot->size));
	g_hash_table_add(lru->slots, slot);
	g_queue_push_head_link(&lru->by_age, &slot->link);
	lru->used += slot->size;
}
