#include "cache/index.h"

#include <unistd.h>

#include "cache/blocks.h"

#define SCHEMA_VERSION 1

/* An entry's bytes are never less than its file takes on disk, and its span is what the file would take
 * with no holes. Both are 0 for a record, which is counted in the database's pages. Entries are apart
 * from values so that noting a use rewrites only a small row. */
static const char schema[] =
	"CREATE TABLE entries (id TEXT PRIMARY KEY, used INTEGER NOT NULL, bytes INTEGER NOT NULL,"
	"  span INTEGER NOT NULL) WITHOUT ROWID;"
	"CREATE INDEX entries_by_use ON entries (used);"
	"CREATE TABLE records (id TEXT PRIMARY KEY, value BLOB);"
	"CREATE TABLE total (bytes INTEGER NOT NULL);"
	"INSERT INTO total VALUES (0);"
	"CREATE TRIGGER added AFTER INSERT ON entries WHEN new.bytes BEGIN"
	"  UPDATE total SET bytes = bytes + new.bytes; END;"
	"CREATE TRIGGER grown AFTER UPDATE OF bytes ON entries BEGIN"
	"  UPDATE total SET bytes = bytes + new.bytes - old.bytes; END;"
	"CREATE TRIGGER removed AFTER DELETE ON entries BEGIN"
	"  UPDATE total SET bytes = bytes - old.bytes; DELETE FROM records WHERE id = old.id; END;"
	"PRAGMA user_version = " G_STRINGIFY(SCHEMA_VERSION);

#define PAGE_BYTES 4096

/* Filesystems allocate in blocks no larger than a page of memory. One more pays for a file's inode,
 * name and extent map. */
static int64_t unit_bytes(void)
{
	return getpagesize();
}

static int64_t round_up(uint64_t bytes)
{
	return ((int64_t)bytes + unit_bytes() - 1) / unit_bytes() * unit_bytes();
}

static int64_t range_bytes(uint64_t offset, size_t size)
{
	return round_up(offset % (uint64_t)unit_bytes() + size);
}

void afs_cache_index_create(struct afs_db *db, const char *folder)
{
	DIR *listing = opendir(folder);

	if (!listing) {
		afs_db_set_damaged(db);
		return;
	}
	afs_db_script(db, "PRAGMA page_size = " G_STRINGIFY(PAGE_BYTES));
	afs_db_script(db, "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE");
	afs_db_script(db, schema);
	afs_cache_index_audit(db, listing, SIZE_MAX);
	afs_db_script(db, "COMMIT");
	closedir(listing);
}

void afs_cache_index_check_version(struct afs_db *db)
{
	if (afs_db_run(db, "PRAGMA user_version", NULL) != SCHEMA_VERSION)
		afs_db_set_damaged(db);
}

bool afs_cache_index_audit(struct afs_db *db, DIR *listing, size_t max_files)
{
	struct afs_cache_id id;
	struct stat st;

	for (size_t i = 0; i < max_files; i++) {
		if (!afs_cache_block_next(listing, &id, &st)) {
			afs_db_script(db, "UPDATE total SET bytes = (SELECT total(bytes) FROM entries)");
			return true;
		}

		int64_t bytes = MAX(st.st_blocks * 512, unit_bytes());
		int64_t span = MAX(bytes, round_up((uint64_t)st.st_size)) + unit_bytes();

		afs_db_run(db,
			   "INSERT INTO entries VALUES (?1, 0, ?2, ?3) ON CONFLICT (id) DO UPDATE"
			   " SET bytes = ?2, span = max(span, ?3) WHERE bytes < ?2",
			   AFS_DB_ARGS(&id, .numbers = { bytes, span }));
	}
	return false;
}

uint64_t afs_cache_index_database_bytes(struct afs_db *db)
{
	int64_t pages = afs_db_run(db, "PRAGMA page_count", NULL);
	int64_t free_pages = afs_db_run(db, "PRAGMA freelist_count", NULL);

	return (uint64_t)MAX(pages - free_pages, 0) * PAGE_BYTES;
}

uint64_t afs_cache_index_total_bytes(struct afs_db *db)
{
	int64_t block_bytes = afs_db_run(db, "SELECT bytes FROM total", NULL);

	if (block_bytes >= 0 && block_bytes <= INT64_MAX / 4)
		return (uint64_t)block_bytes + afs_cache_index_database_bytes(db);
	afs_db_set_damaged(db);
	return 0;
}

bool afs_cache_index_evict(struct afs_db *db, const char *folder, uint64_t target_bytes, size_t max_entries)
{
	for (size_t i = 0; i < max_entries; i++) {
		if (afs_cache_index_total_bytes(db) <= target_bytes)
			return true;

		g_autoptr(GBytes) oldest =
			afs_db_fetch(db, "SELECT id FROM entries ORDER BY used LIMIT 1", NULL);
		struct afs_cache_id id;

		if (!oldest) {
			if (afs_db_run(db, "SELECT bytes FROM total", NULL) != 0)
				afs_db_set_damaged(db);
			return true;
		}
		if (afs_cache_id_parse(g_bytes_get_data(oldest, NULL), &id) && afs_cache_index_has(db, &id))
			afs_cache_index_remove(db, folder, &id);
		else
			afs_db_set_damaged(db);
	}
	return false;
}

int64_t afs_cache_index_last_use(struct afs_db *db)
{
	int64_t use = afs_db_run(db, "SELECT max(used) FROM entries", NULL);

	if (use <= INT64_MAX / 2)
		return use;
	afs_db_set_damaged(db);
	return 0;
}

void afs_cache_index_set_use(struct afs_db *db, const struct afs_cache_id *id, int64_t use)
{
	afs_db_run(db, "UPDATE entries SET used = ?2 WHERE id = ?1", AFS_DB_ARGS(id, .numbers = { use }));
}

bool afs_cache_index_has(struct afs_db *db, const struct afs_cache_id *id)
{
	return afs_db_run(db, "SELECT 1 FROM entries WHERE id = ?1", AFS_DB_ARGS(.id = id));
}

/* The file goes before the commit, so a crash leaves an entry without a file and never the reverse. */
void afs_cache_index_remove(struct afs_db *db, const char *folder, const struct afs_cache_id *id)
{
	afs_cache_block_remove(folder, id);
	afs_db_run(db, "DELETE FROM entries WHERE id = ?1", AFS_DB_ARGS(.id = id));
}

uint64_t afs_cache_index_range_cost(uint64_t offset, size_t size)
{
	return (uint64_t)(range_bytes(offset, size) + unit_bytes());
}

/* Ranges that overlap are counted twice, up to the span: the file cannot tell what is new, because other
 * writes to it may be under way. */
void afs_cache_index_add_range(struct afs_db *db, const struct afs_cache_id *id, uint64_t offset, size_t size)
{
	int64_t span = round_up(offset + size) + unit_bytes();

	afs_db_run(db,
		   "INSERT INTO entries VALUES (?1, 0, ?2 + ?4, ?3) ON CONFLICT (id) DO UPDATE"
		   " SET bytes = min(bytes + ?2, max(span, ?3)), span = max(span, ?3)",
		   AFS_DB_ARGS(id, .numbers = { range_bytes(offset, size), span, unit_bytes() }));
	afs_cache_index_set_use(db, id, afs_cache_index_last_use(db) + 1);
}

void afs_cache_index_put_record(struct afs_db *db, const struct afs_cache_id *id, struct afs_bytes value)
{
	afs_db_run(db, "INSERT INTO entries VALUES (?1, ?2, 0, 0) ON CONFLICT (id) DO UPDATE SET used = ?2",
		   AFS_DB_ARGS(id, .numbers = { afs_cache_index_last_use(db) + 1 }));
	afs_db_run(db, "INSERT OR REPLACE INTO records VALUES (?1, ?5)", AFS_DB_ARGS(id, .value = value));
}

GBytes *afs_cache_index_get_record(struct afs_db *db, const struct afs_cache_id *id)
{
	return afs_db_fetch(db, "SELECT value FROM records WHERE id = ?1", AFS_DB_ARGS(.id = id));
}
