/* Sorted records in memory: changes that are not in a commit yet. Not thread-safe while it changes. */
#pragma once

#include "workspace/page.h"

struct afs_table {
	GTree *records; /* each key is a struct afs_record */
	size_t memory;
	size_t encoded_size; /* about what the records would take in a page */
};

struct afs_table *afs_table_new(void);
void afs_table_free(struct afs_table *table);
AFS_DEFINE_AUTO(afs_table, afs_table_free)

/* Copies record, in place of any with its key. */
void afs_table_set(struct afs_table *table, const struct afs_record *record);
const struct afs_record *afs_table_find(const struct afs_table *table, struct afs_bytes key);
/* The first record at or after key. */
GTreeNode *afs_table_seek(const struct afs_table *table, struct afs_bytes key);

void afs_table_set_extent(struct afs_table *table, uint64_t ino, const struct afs_extent *extent);
void afs_table_delete_extent(struct afs_table *table, uint64_t ino, const struct afs_extent *extent);
