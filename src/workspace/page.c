#include "workspace/page.h"

void afs_record_put(GByteArray *out, const struct afs_record *record)
{
	uint8_t sizes[2 * AFS_VARINT_MAX];
	uint8_t *end = afs_store_varint(sizes, record->key.size);

	end = afs_store_varint(end, record->deleted ? 0 : record->value.size + 1);
	afs_put_raw(out, sizes, (size_t)(end - sizes));
	afs_put_raw(out, record->key.data, record->key.size);
	afs_put_raw(out, record->value.data, record->value.size);
}

struct afs_record afs_record_take(struct afs_decoder *in)
{
	uint64_t key_size = afs_take_varint(in);
	uint64_t value_tag = afs_take_at_most(in, AFS_RECORD_VALUE_MAX + 1);
	struct afs_record record = { .deleted = value_tag == 0 };

	in->bad |= !afs_key_size_is_valid(key_size);
	record.key = afs_take_span(in, key_size);
	record.value = afs_take_span(in, record.deleted ? 0 : value_tag - 1);
	return record;
}

static bool holds_reference(struct afs_record record)
{
	struct afs_decoder in = { .rest = record.value };
	struct afs_ref ref;

	afs_ref_take(&in, &ref);
	return afs_decoded_whole(&in);
}

struct afs_page *afs_page_parse(GBytes *content)
{
	struct afs_decoder in = { .rest = afs_bytes_of(content) };
	unsigned level = (unsigned)afs_take_at_most(&in, AFS_TREE_LEVELS_MAX - 1);
	struct afs_decoder check = in;
	struct afs_bytes previous = { 0 };
	uint32_t count = 0;

	for (; !check.bad && check.rest.size; count++) {
		struct afs_record record = afs_record_take(&check);

		check.bad |=
			afs_bytes_compare(previous, record.key) >= 0 || (level && !holds_reference(record));
		previous = record.key;
	}
	if (check.bad)
		return NULL;

	struct afs_page *page = g_malloc(sizeof(*page) + count * sizeof(page->slots[0]));

	*page = (struct afs_page){ .level = level, .content = g_bytes_ref(content), .count = count };
	g_atomic_ref_count_init(&page->references);
	for (uint32_t i = 0; i < count; i++) {
		struct afs_record record = afs_record_take(&in);

		page->slots[i] = (struct afs_page_slot){ record.key.data, (uint32_t)record.value.size,
							 (uint16_t)record.key.size, record.deleted };
	}
	return page;
}

struct afs_page *afs_page_ref(struct afs_page *page)
{
	if (page)
		g_atomic_ref_count_inc(&page->references);
	return page;
}

void afs_page_unref(struct afs_page *page)
{
	if (!page || !g_atomic_ref_count_dec(&page->references))
		return;
	g_bytes_unref(page->content);
	g_free(page);
}

size_t afs_page_memory(const struct afs_page *page)
{
	return g_bytes_get_size(page->content) + page->count * sizeof(page->slots[0]);
}

uint32_t afs_page_seek(const struct afs_page *page, struct afs_bytes key)
{
	uint32_t low = 0, high = page->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (afs_key_compare(afs_page_record(page, middle).key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool afs_page_find(const struct afs_page *page, struct afs_bytes key, struct afs_record *ret)
{
	uint32_t index = afs_page_seek(page, key);

	if (index == page->count)
		return false;
	*ret = afs_page_record(page, index);
	return afs_key_compare(ret->key, key) == 0;
}

uint32_t afs_page_route(const struct afs_page *page, struct afs_bytes key)
{
	uint32_t index = afs_page_seek(page, key);

	if (index < page->count && afs_key_compare(afs_page_record(page, index).key, key) == 0)
		return index;
	return index ? index - 1 : 0;
}

void afs_page_child(const struct afs_page *page, uint32_t index, struct afs_ref *ret)
{
	afs_ref_take(&(struct afs_decoder){ .rest = afs_page_record(page, index).value }, ret);
}
