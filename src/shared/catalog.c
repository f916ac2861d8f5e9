#include "shared/catalog.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/system.h"
#include "cache/database.h"
#include "cache/directory.h"
#include "shared/key_order.h"

#define BUSY_TIMEOUT_MS 2000
#define MAX_BYTES ((int64_t)(128 * AFS_MIB))
/* Another mount may have a longer lifetime than this one. */
#define MIN_KEPT_US G_TIME_SPAN_HOUR
#define PRUNE_INTERVAL_US (10 * G_TIME_SPAN_MINUTE)

/* A key with no etag is one that we removed. Spans of one scope never overlap. A drop refuses the pages that
 * were asked for before it. A time in the future is from before the clock was set back, and counts as old. */
static const char schema[] =
	"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000;"
	"PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -4096;"
	"CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, at INTEGER, size INTEGER, modified INTEGER,"
	" etag TEXT, class TEXT) WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS spans (scope TEXT, hi TEXT, lo TEXT, at INTEGER, PRIMARY KEY (scope, hi))"
	" WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS drops (lo TEXT, hi TEXT, at INTEGER);"
	"CREATE INDEX IF NOT EXISTS drops_by_time ON drops (at)";

struct afs_catalog {
	char *path;
	int64_t kept_us;
	GMutex lock;
	struct afs_db *db; /* lock */
	int64_t pruned_us; /* lock */
};

int64_t afs_catalog_now_us(void)
{
	struct timespec now = afs_system.wall_time();

	return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
}

static struct afs_db *open_database(const char *path)
{
	struct afs_db *db = afs_db_open(path, BUSY_TIMEOUT_MS);

	afs_db_script(db, schema);
	return db;
}

static void refuse_pages(struct afs_db *db, const char *from, const char *to, int64_t until_us)
{
	afs_db_run(db, "INSERT INTO drops VALUES (?6, ?7, ?2)",
		   AFS_DB_ARGS(.numbers = { until_us }, .texts = { from, to }));
}

static void refuse_all_pages(struct afs_db *db, int64_t until_us)
{
	g_autofree char *end = afs_key_end_of("");

	refuse_pages(db, "", end, until_us);
}

static void move_to_memory(struct afs_catalog *catalog)
{
	static const char *const suffixes[] = { "", "-wal", "-shm" };

	afs_log("listings: %s: %s; this mount keeps its own in memory from now on", catalog->path,
		afs_db_failure(catalog->db));
	for (size_t i = 0; afs_db_is_damaged(catalog->db) && i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *path = g_strconcat(catalog->path, suffixes[i], NULL);

		unlink(path);
	}
	afs_db_free(catalog->db);
	catalog->db = open_database(":memory:");
	refuse_all_pages(catalog->db, afs_catalog_now_us());
}

int afs_catalog_open(const char *cache_dir, const char *bucket_identity, int64_t ttl_ms,
		     struct afs_catalog **ret, struct afs_error *err)
{
	g_autofree char *base = g_canonicalize_filename(cache_dir, NULL);
	g_autofree char *folder = g_build_filename(base, "agentfs.listings", NULL);
	g_autofree char *name =
		g_strconcat(afs_cache_id_of_record(bucket_identity, "listings 1").text, ".db", NULL);
	AFS_AUTO_FD int folder_fd = afs_cache_folder_open(folder, err);

	if (folder_fd < 0 && folder_fd != -ENOSPC && folder_fd != -EDQUOT)
		return folder_fd;

	struct afs_catalog *catalog = g_new0(struct afs_catalog, 1);

	catalog->path = g_build_filename(folder, name, NULL);
	catalog->kept_us = MAX(ttl_ms * 1000, MIN_KEPT_US);
	/* SQLite does not wait its turn to start a log, and passes this mode on to it. */
	afs_cache_folder_lock(folder_fd, g_get_monotonic_time() + BUSY_TIMEOUT_MS * G_TIME_SPAN_MILLISECOND);
	mknodat(folder_fd, name, S_IFREG | 0600, 0);
	catalog->db = open_database(catalog->path);
	afs_cache_folder_unlock(folder_fd);
	if (afs_db_failure(catalog->db))
		move_to_memory(catalog);
	*ret = catalog;
	return 0;
}

void afs_catalog_free(struct afs_catalog *catalog)
{
	if (!catalog)
		return;
	afs_db_free(catalog->db);
	g_free(catalog->path);
	g_free(catalog);
}

void afs_catalog_begin(struct afs_catalog *catalog)
{
	g_mutex_lock(&catalog->lock);
	afs_db_run(catalog->db, "BEGIN", NULL);
}

bool afs_catalog_is_sound(const struct afs_catalog *catalog)
{
	return !afs_db_failure(catalog->db);
}

bool afs_catalog_end(struct afs_catalog *catalog)
{
	afs_db_run(catalog->db, "COMMIT", NULL);

	bool is_sound = afs_catalog_is_sound(catalog);

	if (!is_sound)
		move_to_memory(catalog);
	g_mutex_unlock(&catalog->lock);
	return is_sound;
}

/* Forgets what is old, and the older half of the rest if the database is too large. */
static void prune(struct afs_catalog *catalog)
{
	struct afs_db *db = catalog->db;
	int64_t now_us = afs_catalog_now_us(), cutoff_us = now_us - catalog->kept_us;
	int64_t pages =
		afs_db_run(db, "PRAGMA page_count", NULL) - afs_db_run(db, "PRAGMA freelist_count", NULL);

	if (pages * afs_db_run(db, "PRAGMA page_size", NULL) > MAX_BYTES)
		cutoff_us = afs_db_run(db, "SELECT avg(at) + 1 FROM keys", NULL);
	else if (now_us - catalog->pruned_us < PRUNE_INTERVAL_US)
		return;

	const struct afs_db_args *kept = AFS_DB_ARGS(.numbers = { MIN(cutoff_us, now_us), now_us });

	afs_db_run(db, "DELETE FROM spans WHERE at NOT BETWEEN ?2 AND ?3", kept);
	afs_db_run(db, "DELETE FROM keys WHERE at < ?2", kept);
	afs_db_run(db, "DELETE FROM drops WHERE at NOT BETWEEN ?2 AND ?3", kept);
	refuse_all_pages(db, kept->numbers[0]);
	catalog->pruned_us = now_us;
}

static struct afs_db *begin_change(struct afs_catalog *catalog)
{
	g_mutex_lock(&catalog->lock);
	afs_db_run(catalog->db, "BEGIN IMMEDIATE", NULL);
	return catalog->db;
}

/* Leaves alone what has been learnt since at_us. */
static void put_key(struct afs_db *db, const char *key, const struct afs_object_info *info, int64_t at_us)
{
	afs_db_run(db,
		   "INSERT INTO keys VALUES (?6, ?2, ?3, ?4, ?7, ?8) ON CONFLICT (key) DO UPDATE"
		   " SET at = ?2, size = ?3, modified = ?4, etag = ?7, class = ?8 WHERE at <= ?2",
		   AFS_DB_ARGS(.numbers = { at_us, (int64_t)info->size, info->modified_ms },
			       .texts = { key, info->etag, info->storage_class }));
}

/* Removals stay, since a page that is older still may yet arrive. */
static void clear_keys(struct afs_db *db, const char *from, const char *to, int64_t before_us)
{
	afs_db_run(db,
		   "DELETE FROM keys WHERE key >= ?6 AND key < ?7 AND (at < ?2 AND etag NOTNULL OR at > ?3)",
		   AFS_DB_ARGS(.numbers = { before_us, afs_catalog_now_us() }, .texts = { from, to }));
}

/* A folded listing says nothing of what is inside the subdirectories that it names. */
static void clear_listed_keys(struct afs_db *db, const struct afs_catalog_page *page)
{
	g_autofree char *from = g_strdup(page->from);

	for (guint i = 0; !g_str_equal(page->scope, AFS_SCOPE_FLAT) && i < page->keys->len; i++) {
		const char *key = g_array_index(page->keys, struct afs_catalog_key, i).key;

		if (g_str_has_suffix(key, "/") && !g_str_equal(key, page->scope)) {
			g_autofree char *inside = afs_key_successor(key);

			clear_keys(db, from, inside, page->asked_us);
			g_free(from);
			from = afs_key_end_of(key);
		}
	}
	clear_keys(db, from, page->to, page->asked_us);
}

static void put_span(struct afs_db *db, const struct afs_catalog_page *page)
{
	const struct afs_db_args *span =
		AFS_DB_ARGS(.numbers = { page->asked_us }, .texts = { page->from, page->to, page->scope });

	afs_db_run(db,
		   "INSERT OR REPLACE INTO spans SELECT scope, ?6, lo, at FROM"
		   " (SELECT * FROM spans WHERE scope = ?8 AND hi > ?6 ORDER BY hi LIMIT 1) WHERE lo < ?6",
		   span);
	afs_db_run(db, "DELETE FROM spans WHERE scope = ?8 AND hi > ?6 AND hi <= ?7", span);
	afs_db_run(db,
		   "UPDATE spans SET lo = max(lo, ?7) WHERE scope = ?8"
		   " AND hi = (SELECT min(hi) FROM spans WHERE scope = ?8 AND hi > ?7)",
		   span);
	afs_db_run(db, "INSERT INTO spans VALUES (?8, ?7, ?6, ?2)", span);
}

void afs_catalog_add_page(struct afs_catalog *catalog, const struct afs_catalog_page *page)
{
	struct afs_db *db = begin_change(catalog);

	prune(catalog);
	if (!afs_db_run(db, "SELECT 1 FROM drops WHERE at BETWEEN ?2 AND ?3 AND lo < ?7 AND hi > ?6",
			AFS_DB_ARGS(.numbers = { page->asked_us, afs_catalog_now_us() },
				    .texts = { page->from, page->to }))) {
		clear_listed_keys(db, page);
		for (guint i = 0; i < page->keys->len; i++) {
			const struct afs_catalog_key *listed =
				&g_array_index(page->keys, struct afs_catalog_key, i);

			put_key(db, listed->key, &listed->info, page->asked_us);
		}
		put_span(db, page);
	}
	afs_catalog_end(catalog);
}

void afs_catalog_note_put(struct afs_catalog *catalog, const char *key, const struct afs_object_info *info)
{
	struct afs_db *db = begin_change(catalog);

	afs_db_run(db, "DELETE FROM keys WHERE key = ?6", AFS_DB_ARGS(.texts = { key }));
	put_key(db, key, info, afs_catalog_now_us());
	afs_catalog_end(catalog);
}

void afs_catalog_note_removal(struct afs_catalog *catalog, const char *from, const char *to,
			      const char *parent)
{
	struct afs_db *db = begin_change(catalog);
	const struct afs_db_args *gone =
		AFS_DB_ARGS(.numbers = { afs_catalog_now_us() }, .texts = { from, to });

	afs_db_run(db, "UPDATE keys SET at = ?2, etag = NULL WHERE key >= ?6 AND key < ?7", gone);
	afs_db_run(db, "INSERT OR IGNORE INTO keys (key, at) VALUES (?6, ?2)", gone);
	put_key(db, parent, &(struct afs_object_info){ 0 }, gone->numbers[0]);
	afs_catalog_end(catalog);
}

void afs_catalog_drop(struct afs_catalog *catalog, const char *from, const char *to)
{
	struct afs_db *db = begin_change(catalog);

	afs_db_run(db, "DELETE FROM spans WHERE lo < ?7 AND hi > ?6", AFS_DB_ARGS(.texts = { from, to }));
	refuse_pages(db, from, to, afs_catalog_now_us());
	afs_catalog_end(catalog);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
	return (const char *)sqlite3_column_text(row, column) ?: "";
}

struct found_span {
	char *end;
	int64_t asked_us;
};

static bool take_span(void *arg, sqlite3_stmt *row)
{
	*(struct found_span *)arg =
		(struct found_span){ g_strdup(text_at(row, 0)), sqlite3_column_int64(row, 1) };
	return false;
}

char *afs_catalog_span_end(struct afs_catalog *catalog, const char *scope, const char *position,
			   int64_t since_us, int64_t *ret_asked_us)
{
	struct found_span span = { 0 };

	afs_db_visit(
		catalog->db,
		"SELECT hi, at FROM (SELECT * FROM spans WHERE scope = ?6 AND hi > ?7 ORDER BY hi LIMIT 1)"
		" WHERE lo <= ?7 AND at BETWEEN ?2 AND ?3",
		AFS_DB_ARGS(.numbers = { since_us, afs_catalog_now_us() }, .texts = { scope, position }),
		take_span, &span);
	*ret_asked_us = span.asked_us;
	return span.end;
}

struct scan {
	bool (*visit)(void *arg, const char *key, const struct afs_object_info *info);
	void *arg;
};

static bool take_key(void *arg, sqlite3_stmt *row)
{
	const struct scan *scan = arg;
	struct afs_object_info info = { .size = (uint64_t)sqlite3_column_int64(row, 1),
					.modified_ms = sqlite3_column_int64(row, 2) };

	g_strlcpy(info.etag, text_at(row, 3), sizeof(info.etag));
	g_strlcpy(info.storage_class, text_at(row, 4), sizeof(info.storage_class));
	return scan->visit(scan->arg, text_at(row, 0), &info);
}

void afs_catalog_scan(struct afs_catalog *catalog, const char *from, const char *to,
		      bool (*visit)(void *arg, const char *key, const struct afs_object_info *info),
		      void *arg)
{
	afs_db_visit(catalog->db,
		     "SELECT key, size, modified, etag, class FROM keys"
		     " WHERE key >= ?6 AND key < ?7 AND etag NOTNULL ORDER BY key",
		     AFS_DB_ARGS(.texts = { from, to }), take_key, &(struct scan){ visit, arg });
}
