/* An immutable, sorted run of records: a node of the tree, or a commit's delta. Reference-counted. */
#pragma once

#include "base/cleanup.h"
#include "workspace/schema.h"

#define AFS_TREE_LEVELS_MAX 12
#define AFS_RECORD_VALUE_MAX (64 * AFS_KIB) /* so that the few records of any page fit in a frame */

struct afs_record {
	struct afs_bytes key, value;
	bool deleted; /* hides the key in the layers below */
};

struct afs_page {
	gatomicrefcount references;
	unsigned level; /* 0 for a leaf. A branch's records are each child's first key and reference. */
	GBytes *content;
	uint32_t count;
	unsigned misses; /* of its children: the one thing that changes, under its reader's scan.lock */
	struct afs_page_slot {
		const uint8_t *key;
		uint32_t value_size;
		uint16_t key_size;
		bool deleted;
	} slots[]; /* a value follows its key */
};

/* A page's content is its level, as one byte, and then its records. */
void afs_record_put(GByteArray *out, const struct afs_record *record);
struct afs_record afs_record_take(struct afs_decoder *in);

/* NULL if content is malformed. */
struct afs_page *afs_page_parse(GBytes *content);
struct afs_page *afs_page_ref(struct afs_page *page);
void afs_page_unref(struct afs_page *page);
AFS_DEFINE_AUTO(afs_page, afs_page_unref)

size_t afs_page_memory(const struct afs_page *page);
/* The index of the first record at or after key; count if there is none. */
uint32_t afs_page_seek(const struct afs_page *page, struct afs_bytes key);
/* False if it has no record with that key. */
bool afs_page_find(const struct afs_page *page, struct afs_bytes key, struct afs_record *ret);
/* In a branch, the index of the child whose range holds key. */
uint32_t afs_page_route(const struct afs_page *page, struct afs_bytes key);
void afs_page_child(const struct afs_page *page, uint32_t index, struct afs_ref *ret);

static inline struct afs_record afs_page_record(const struct afs_page *page, uint32_t index)
{
	const struct afs_page_slot *slot = &page->slots[index];

	return (struct afs_record){ { slot->key, slot->key_size },
				    { slot->key + slot->key_size, slot->value_size },
				    slot->deleted };
}
