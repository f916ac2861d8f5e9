#include "workspace/table.h"

#define NODE_OVERHEAD 72 /* a GTree node and two allocations' headers */

static int compare_records(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return afs_key_compare(((const struct afs_record *)a)->key, ((const struct afs_record *)b)->key);
}

struct afs_table *afs_table_new(void)
{
	struct afs_table *table = g_new0(struct afs_table, 1);

	table->records = g_tree_new_full(compare_records, NULL, g_free, NULL);
	return table;
}

void afs_table_free(struct afs_table *table)
{
	if (!table)
		return;
	g_tree_unref(table->records);
	g_free(table);
}

void afs_table_set(struct afs_table *table, const struct afs_record *record)
{
	size_t size = record->key.size + record->value.size;
	struct afs_record *copy = g_malloc(sizeof(*copy) + size);
	uint8_t *key = (uint8_t *)(copy + 1);
	uint8_t *value = mempcpy(key, record->key.data, record->key.size);
	int count = g_tree_nnodes(table->records);

	if (record->value.size)
		memcpy(value, record->value.data, record->value.size);
	*copy = (struct afs_record){ { key, record->key.size },
				     { value, record->value.size },
				     record->deleted };
	g_tree_replace(table->records, copy, copy);

	/* Replacing a small value, as every write does, changes too little to be worth a second search. */
	if (g_tree_nnodes(table->records) > count || record->value.size > sizeof(struct afs_value)) {
		table->memory += sizeof(*copy) + size + NODE_OVERHEAD;
		table->encoded_size += size + 2;
	}
}

const struct afs_record *afs_table_find(const struct afs_table *table, struct afs_bytes key)
{
	return g_tree_lookup(table->records, &(struct afs_record){ .key = key });
}

GTreeNode *afs_table_seek(const struct afs_table *table, struct afs_bytes key)
{
	return g_tree_lower_bound(table->records, &(struct afs_record){ .key = key });
}

void afs_table_set_extent(struct afs_table *table, uint64_t ino, const struct afs_extent *extent)
{
	struct afs_value value;
	struct afs_key key;

	afs_table_set(table,
		      &(struct afs_record){ .key = afs_key_numbered(&key, ino, AFS_KEY_EXTENT, extent->end),
					    .value = afs_extent_encode(extent, &value) });
}

void afs_table_delete_extent(struct afs_table *table, uint64_t ino, const struct afs_extent *extent)
{
	struct afs_key key;

	afs_table_set(table,
		      &(struct afs_record){ .key = afs_key_numbered(&key, ino, AFS_KEY_EXTENT, extent->end),
					    .deleted = true });
}
