/* What the database holds: the records, and the size and last use of every block file and record.
 * Failures stick to db. All but afs_cache_index_get_record() need the folder's lock. */
#pragma once

#include <dirent.h>

#include "cache/database.h"

/* Lays out an empty database, and counts the block files that are already in the folder. */
void afs_cache_index_create(struct afs_db *db, const char *folder);
/* A database of any other layout is damaged. */
void afs_cache_index_check_version(struct afs_db *db);
/* Counts up to max_files more of a listing of the folder. True when the listing is finished. */
bool afs_cache_index_audit(struct afs_db *db, DIR *listing, size_t max_files);

uint64_t afs_cache_index_database_bytes(struct afs_db *db);
/* The database and the block files together. */
uint64_t afs_cache_index_total_bytes(struct afs_db *db);
/* Removes the least recently used until the total is within target_bytes or nothing is left. False if it
 * stopped short at max_entries. */
bool afs_cache_index_evict(struct afs_db *db, const char *folder, uint64_t target_bytes, size_t max_entries);

/* Uses are ordered by a counter, which no change of the time of day can upset. This is its highest value. */
int64_t afs_cache_index_last_use(struct afs_db *db);
void afs_cache_index_set_use(struct afs_db *db, const struct afs_cache_id *id, int64_t use);
bool afs_cache_index_has(struct afs_db *db, const struct afs_cache_id *id);
/* Removes a record, or a block file, and its entry. */
void afs_cache_index_remove(struct afs_db *db, const char *folder, const struct afs_cache_id *id);

/* The most that writing a range can add to the total. */
uint64_t afs_cache_index_range_cost(uint64_t offset, size_t size);
void afs_cache_index_add_range(struct afs_db *db, const struct afs_cache_id *id, uint64_t offset,
			       size_t size);

void afs_cache_index_put_record(struct afs_db *db, const struct afs_cache_id *id, struct afs_bytes value);
GBytes *afs_cache_index_get_record(struct afs_db *db, const struct afs_cache_id *id);
