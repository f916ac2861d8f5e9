#include "workspace/inventory.h"

#include "workspace/entry.h"

static int compare_items(const void *left, const void *right)
{
	const struct afs_item *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	return memcmp(&a->id, &b->id, sizeof(a->id));
}

char *afs_item_key(const struct afs_inventory *inventory, const struct afs_item *item)
{
	return item->kind == AFS_OBJECT_PACK ? afs_pack_key(inventory->session, item->number, item->id)
					     : afs_log_key(inventory->session, item->number);
}

bool afs_item_is_fence(const struct afs_item *item)
{
	return item->kind == AFS_OBJECT_ENTRY && item->size == AFS_ENTRY_HEADER_SIZE;
}

static int add_key(void *arg, const char *key, const struct afs_object_info *info,
		   struct afs_error *err G_GNUC_UNUSED)
{
	struct afs_inventory *inventory = arg;
	struct afs_item item = { .size = info->size, .storage_class = g_intern_string(info->storage_class) };
	g_autofree char *pins = afs_session_prefix(inventory->session, "pins");
	g_autofree char *ours = NULL;

	item.kind = afs_log_key_parse(key, &item.number) ? AFS_OBJECT_ENTRY : AFS_OBJECT_PACK;
	if (item.kind == AFS_OBJECT_ENTRY || afs_pack_key_parse(key, &item.number, &item.id))
		ours = afs_item_key(inventory, &item);
	if (g_strcmp0(key, ours) == 0)
		g_array_append_val(inventory->items, item);
	else
		g_ptr_array_add(g_str_has_prefix(key, pins) ? inventory->pins : inventory->strays,
				g_strdup(key));
	return 0;
}

int afs_inventory_take(struct afs_store *store, const char *session, struct afs_inventory **ret,
		       struct afs_error *err)
{
	g_autofree char *prefix = afs_session_root(session);
	AFS_AUTO(afs_inventory) *inventory = g_new(struct afs_inventory, 1);

	*inventory =
		(struct afs_inventory){ g_strdup(session), g_array_new(FALSE, FALSE, sizeof(struct afs_item)),
					g_ptr_array_new_with_free_func(g_free),
					g_ptr_array_new_with_free_func(g_free) };
	if (afs_store_list(store, &(struct afs_list){ .prefix = prefix, .visit = add_key, .arg = inventory },
			   err) < 0)
		return afs_error_result(err);
	g_array_sort(inventory->items, compare_items);
	*ret = g_steal_pointer(&inventory);
	return 0;
}

void afs_inventory_free(struct afs_inventory *inventory)
{
	if (!inventory)
		return;
	g_array_unref(inventory->items);
	g_ptr_array_unref(inventory->pins);
	g_ptr_array_unref(inventory->strays);
	g_free(inventory->session);
	g_free(inventory);
}

struct afs_item *afs_inventory_find(const struct afs_inventory *inventory, const struct afs_ref *ref)
{
	struct afs_item wanted = { .kind = ref->kind, .number = ref->number };

	if (!inventory->items->len || strcmp(ref->owner, inventory->session) != 0)
		return NULL;
	if (ref->kind == AFS_OBJECT_PACK)
		wanted.id = ref->id;
	return bsearch(&wanted, inventory->items->data, inventory->items->len, sizeof(wanted), compare_items);
}
