#include "lifecycle/orphans.h"

#include "workspace/inventory.h"
#include "workspace/log.h"

int afs_orphan_has_remains(struct afs_store *store, const char *id, struct afs_error *err)
{
	AFS_AUTO(afs_inventory) *inventory = NULL;
	AFS_AUTO_HEAD head = { 0 };

	if (afs_inventory_take(store, id, &inventory, err) < 0)
		return afs_error_result(err);
	if (inventory->pins->len)
		return true;
	for (guint i = 0; i < inventory->items->len; i++)
		if (!afs_item_is_fence(&g_array_index(inventory->items, struct afs_item, i)))
			return true;
	/* A fork that got no further than its opening may have left a pin with its parent. */
	if (afs_head_read(store, id, &head, err) < 0)
		return afs_error_result(err);
	return head.newest && head.newest->kind != AFS_ENTRY_TOMBSTONE;
}
