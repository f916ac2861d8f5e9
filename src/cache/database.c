#include "cache/database.h"

#include <sqlite3.h>

struct afs_db {
	sqlite3 *handle;
	GHashTable *statements; /* by the address of their text */
	int status;
};

static bool check(struct afs_db *db, int status)
{
	if (db->status == SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE)
		db->status = status;
	return db->status == SQLITE_OK;
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

struct afs_db *afs_db_open(const char *path, int busy_timeout_ms)
{
	struct afs_db *db = g_new0(struct afs_db, 1);

	db->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
	if (!check(db, sqlite3_open_v2(path, &db->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL)))
		return db;
	sqlite3_busy_timeout(db->handle, busy_timeout_ms);
	/* Otherwise closing would lock readers out, and delete a log that may be a newer database's. */
	sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	afs_db_script(db, "PRAGMA synchronous = OFF; PRAGMA cache_size = -256; PRAGMA mmap_size = 0;"
			  "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF;"
			  "PRAGMA wal_autocheckpoint = 0; PRAGMA cell_size_check = ON");
	return db;
}

void afs_db_free(struct afs_db *db)
{
	if (!db)
		return;
	g_hash_table_unref(db->statements);
	sqlite3_close(db->handle);
	g_free(db);
}

void afs_db_script(struct afs_db *db, const char *sql)
{
	if (db->status == SQLITE_OK)
		check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static int bind_parameter(sqlite3_stmt *statement, int position, const struct afs_db_args *args)
{
	if (position == 1)
		return sqlite3_bind_text(statement, position, args->id ? args->id->text : NULL, -1,
					 SQLITE_STATIC);
	if (position == 5)
		return sqlite3_bind_blob64(statement, position, args->value.data, args->value.size,
					   SQLITE_STATIC);
	if (position > 5)
		return sqlite3_bind_text(statement, position, args->texts[position - 6], -1, SQLITE_STATIC);
	return sqlite3_bind_int64(statement, position, args->numbers[position - 2]);
}

/* The statement at its first row, for the caller to reset; NULL if there is none. */
static sqlite3_stmt *first_row(struct afs_db *db, const char *sql, const struct afs_db_args *args)
{
	sqlite3_stmt *statement = g_hash_table_lookup(db->statements, sql);

	if (db->status != SQLITE_OK)
		return NULL;
	if (!statement) {
		if (!check(db, sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL)))
			return NULL;
		g_hash_table_insert(db->statements, (void *)sql, statement);
	}
	for (int position = 1; args && position <= sqlite3_bind_parameter_count(statement); position++)
		if (!check(db, bind_parameter(statement, position, args)))
			return NULL;
	if (sqlite3_step(statement) == SQLITE_ROW)
		return statement;
	check(db, sqlite3_reset(statement));
	return NULL;
}

int64_t afs_db_run(struct afs_db *db, const char *sql, const struct afs_db_args *args)
{
	sqlite3_stmt *row = first_row(db, sql, args);

	if (!row)
		return 0;

	int64_t number = sqlite3_column_int64(row, 0);

	check(db, sqlite3_reset(row));
	return number;
}

GBytes *afs_db_fetch(struct afs_db *db, const char *sql, const struct afs_db_args *args)
{
	sqlite3_stmt *row = first_row(db, sql, args);

	if (!row)
		return NULL;

	const char *data = sqlite3_column_blob(row, 0);
	size_t size = data ? (size_t)sqlite3_column_bytes(row, 0) : 0;
	char *copy = g_malloc(size + 1);

	if (data)
		memcpy(copy, data, size);
	copy[size] = '\0';
	check(db, sqlite3_reset(row));
	return g_bytes_new_take(copy, size);
}

void afs_db_visit(struct afs_db *db, const char *sql, const struct afs_db_args *args,
		  bool (*visit)(void *arg, struct sqlite3_stmt *row), void *arg)
{
	sqlite3_stmt *row = first_row(db, sql, args);

	if (!row)
		return;
	while (visit(arg, row) && sqlite3_step(row) == SQLITE_ROW)
		continue;
	check(db, sqlite3_reset(row));
}

void afs_db_checkpoint(struct afs_db *db)
{
	if (db->status == SQLITE_OK)
		check(db,
		      sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL));
}

const char *afs_db_failure(const struct afs_db *db)
{
	return db->status == SQLITE_OK ? NULL : sqlite3_errstr(db->status);
}

/* A full disk counts as damage: deleting rows needs space, and deleting the database does not. */
bool afs_db_is_damaged(const struct afs_db *db)
{
	switch (db->status) {
	case SQLITE_OK:
	case SQLITE_BUSY:
	case SQLITE_PROTOCOL:
	case SQLITE_NOMEM:
	case SQLITE_TOOBIG:
	case SQLITE_CANTOPEN:
		return false;
	default:
		return true;
	}
}

void afs_db_set_damaged(struct afs_db *db)
{
	check(db, SQLITE_CORRUPT);
}

void afs_db_recover(struct afs_db *db)
{
	if (!sqlite3_get_autocommit(db->handle))
		sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
	if (!afs_db_is_damaged(db))
		db->status = SQLITE_OK;
}
