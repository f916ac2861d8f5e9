/* What the cache's test programs share. Each test runs in an empty working directory of its own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sqlite3.h>

#include "cache/cache.h"

#define CACHE_DIR "cache"
#define FOLDER CACHE_DIR "/agentfs.cache"
#define DATABASE FOLDER "/index.db"
#define STORE "s3://bucket"
#define LIMIT (4 * AFS_MIB)
#define BLOCK (100 * AFS_KIB)
#define RECORD (20 * AFS_KIB)

#define CACHE_TEST(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
#define CACHE_ROW(name, test, row)                                                                           \
	((struct CMUnitTest){ name, test, enter_scratch, leave_scratch, (void *)(row) })

int enter_scratch(void **state);
int leave_scratch(void **state);
void remove_tree(const char *path);

struct afs_cache *open_cache(uint64_t limit_bytes);
/* A connection such as another program would have, after running sql. */
sqlite3 *open_outsider(const char *sql);
/* What the regular files in the cache's folder take on disk. */
uint64_t disk_usage(void);
char *block_path(int number);

/* Objects and records are known by a number, which fixes their content. A hit must have that content. */
void put_block(struct afs_cache *cache, int number, uint64_t offset, size_t size);
bool hit_block(struct afs_cache *cache, int number, uint64_t offset, size_t size);
void put_records(struct afs_cache *cache, int first, int count);
bool hit_record(struct afs_cache *cache, int number);

/* Both kinds of entry can be stored and read back. */
void assert_works(struct afs_cache *cache);
/* New blocks can push out all old ones, which shows that the index had counted those, and counts no more
 * than there is. For a cache of LIMIT bytes. */
void assert_accounts_for_everything(struct afs_cache *cache);
