#include "shared/copies.h"

#include "base/hash.h"

/* A block's record is its hash, followed by its bytes if they are too few to be worth a file. */
#define INLINE_MAX (32 * AFS_KIB)
#define HASH_SIZE sizeof(uint64_t)

static char *record_name(const char *name, uint64_t offset)
{
	return g_strdup_printf("plain %" G_GUINT64_FORMAT " %s", offset, name);
}

/* Seeded, so that a block in the wrong place does not pass. */
static uint64_t hash_of(const char *record, const uint8_t *data, size_t size)
{
	return afs_hash(afs_bytes_at(data, size), afs_hash(afs_bytes_of_text(record), 0));
}

GBytes *afs_copy_load(struct afs_cache *cache, const char *name, uint64_t start, uint64_t end)
{
	g_autofree uint8_t *buffer = NULL;

	for (uint64_t offset = start; offset < end; offset += AFS_COPY_BLOCK) {
		size_t size = MIN(end - offset, AFS_COPY_BLOCK), inlined = size <= INLINE_MAX ? size : 0;
		g_autofree char *record = record_name(name, offset);
		g_autoptr(GBytes) value = afs_cache_get_record(cache, record);

		if (!value || g_bytes_get_size(value) != HASH_SIZE + inlined)
			return NULL;
		if (!buffer)
			buffer = g_malloc(end - start);

		const uint8_t *stored = g_bytes_get_data(value, NULL);
		uint8_t *block = buffer + (offset - start);

		if (inlined)
			memcpy(block, stored + HASH_SIZE, size);
		else if (!afs_cache_read_range(cache, name, offset, block, size))
			return NULL;

		uint64_t hash = hash_of(record, block, size);

		if (memcmp(&hash, stored, HASH_SIZE) != 0)
			return NULL;
	}
	return g_bytes_new_take(g_steal_pointer(&buffer), end - start);
}

void afs_copy_keep(struct afs_cache *cache, const char *name, uint64_t start, GBytes *bytes)
{
	if (!cache)
		return;

	struct afs_bytes all = afs_bytes_of(bytes);
	g_autoptr(GArray) records = g_array_new(FALSE, FALSE, sizeof(struct afs_cache_record));
	g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);

	if (all.size >= AFS_COPY_BLOCK)
		afs_cache_write_bulk(cache, name, start, all);
	else if (all.size > INLINE_MAX)
		afs_cache_write_range(cache, name, start, all);
	for (size_t at = 0; at < all.size; at += AFS_COPY_BLOCK) {
		size_t size = MIN(all.size - at, AFS_COPY_BLOCK), inlined = size <= INLINE_MAX ? size : 0;
		char *record = record_name(name, start + at);
		uint8_t *value = g_malloc(HASH_SIZE + inlined);
		uint64_t hash = hash_of(record, all.data + at, size);

		memcpy(value, &hash, HASH_SIZE);
		memcpy(value + HASH_SIZE, all.data + at, inlined);
		g_ptr_array_add(owned, record);
		g_ptr_array_add(owned, value);
		g_array_append_vals(records,
				    &(struct afs_cache_record){ record, { value, HASH_SIZE + inlined } }, 1);
	}
	afs_cache_put_records(cache, (const void *)records->data, records->len);
}
