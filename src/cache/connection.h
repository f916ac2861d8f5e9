/* A process's hold on the database: one SQLite connection for changes and one for lookups, which follow
 * the database when it is replaced. The caller serialises every call but afs_cache_connection_lookup(). */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/error.h"
#include "cache/database.h"

/* The least that SQLite maps of the log's index. */
#define AFS_CACHE_LOG_INDEX_BYTES (32 * AFS_KIB)

enum {
	AFS_CACHE_DATABASE,
	AFS_CACHE_LOG,
	AFS_CACHE_LOG_INDEX,
	AFS_CACHE_FILE_COUNT
};

/* Starts zeroed but for folder. */
struct afs_cache_connection {
	const char *folder;
	struct afs_db *writer; /* NULL while closed */
	DIR *unaudited;        /* the files not yet compared with the index since opening, or NULL */
	ino_t inodes[AFS_CACHE_FILE_COUNT]; /* change only while reader is NULL */
	GMutex reader_lock;
	struct afs_db *reader; /* reader_lock */
};

/* Under the folder's lock: opens the database unless it is open, making a new one if it is missing or
 * damaged. On success writer is ready. */
int afs_cache_connection_open(struct afs_cache_connection *connection, int folder_fd, struct afs_error *err);
void afs_cache_connection_close(struct afs_cache_connection *connection);
/* Closes a database that has been deleted or replaced, which frees its disk space. */
void afs_cache_connection_close_if_gone(struct afs_cache_connection *connection);
/* What the database and its log take on disk. */
uint64_t afs_cache_connection_file_bytes(const struct afs_cache_connection *connection);

GBytes *afs_cache_connection_lookup(struct afs_cache_connection *connection, const struct afs_cache_id *id);
