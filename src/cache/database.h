/* One SQLite connection whose first failure sticks: later calls do nothing until afs_db_recover(), so a
 * caller runs a whole transaction and checks once. For one thread at a time. */
#pragma once

#include "base/bytes.h"
#include "cache/id.h"

struct afs_db;
struct sqlite3_stmt;

/* The parameters of a statement. */
struct afs_db_args {
	const struct afs_cache_id *id; /* ?1 */
	int64_t numbers[3];            /* ?2, ?3, ?4 */
	struct afs_bytes value;        /* ?5 */
	const char *texts[3];          /* ?6, ?7, ?8 */
};

#define AFS_DB_ARGS(...) (&(const struct afs_db_args){ __VA_ARGS__ })

/* Never NULL: a failure sticks like any other. The file must exist. */
struct afs_db *afs_db_open(const char *path, int busy_timeout_ms);
void afs_db_free(struct afs_db *db);

void afs_db_script(struct afs_db *db, const char *sql);
/* These run one statement, which stays prepared under the address of sql; args may be NULL. They yield
 * the first column of the first row, or else 0 and NULL. Bytes are followed by a terminator. */
int64_t afs_db_run(struct afs_db *db, const char *sql, const struct afs_db_args *args);
GBytes *afs_db_fetch(struct afs_db *db, const char *sql, const struct afs_db_args *args);
/* Hands visit each row in turn, until it returns false. */
void afs_db_visit(struct afs_db *db, const char *sql, const struct afs_db_args *args,
		  bool (*visit)(void *arg, struct sqlite3_stmt *row), void *arg);
/* Empties the write-ahead log into the database, and cuts both files to size. */
void afs_db_checkpoint(struct afs_db *db);

/* NULL while all is well. */
const char *afs_db_failure(const struct afs_db *db);
/* Whether the failure is one that only a new database cures. */
bool afs_db_is_damaged(const struct afs_db *db);
void afs_db_set_damaged(struct afs_db *db);
/* Rolls back, and forgets any failure but damage. */
void afs_db_recover(struct afs_db *db);
