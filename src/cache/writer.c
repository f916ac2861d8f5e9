#include "cache/writer.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "cache/directory.h"
#include "cache/index.h"

#define LOCK_WAIT_US G_TIME_SPAN_SECOND
#define LOG_INTERVAL_US (10 * G_TIME_SPAN_MINUTE)
#define MAX_SLACK_BYTES (2 * AFS_MIB)
#define AUDIT_FILES_PER_CHANGE 1000
#define EVICTIONS_PER_COMMIT 256
#define MAX_BUSY_STREAK 20

/* The part of the limit set aside for the write-ahead log, and for freed pages until a checkpoint. */
static uint64_t slack_bytes(const struct afs_cache_writer *writer)
{
	return MIN(writer->limit_bytes / 8, MAX_SLACK_BYTES);
}

static void trim_files(struct afs_cache_writer *writer)
{
	struct afs_db *db = writer->connection.writer;

	if (afs_cache_connection_file_bytes(&writer->connection) >
	    afs_cache_index_database_bytes(db) + slack_bytes(writer))
		afs_db_checkpoint(db);
}

/* The total that both the limit and the disk allow. */
static uint64_t ceiling_bytes(struct afs_cache_writer *writer)
{
	uint64_t by_limit = writer->limit_bytes - slack_bytes(writer) - AFS_CACHE_LOG_INDEX_BYTES;
	int64_t by_disk = (int64_t)afs_cache_index_total_bytes(writer->connection.writer) +
			  afs_cache_folder_spare_bytes(writer->connection.folder);

	return MIN(by_limit, (uint64_t)MAX(by_disk, 0));
}

/* A process that dies cannot leave a file uncounted, but a power cut can, by undoing commits. */
static void audit(struct afs_cache_connection *connection)
{
	if (connection->unaudited &&
	    afs_cache_index_audit(connection->writer, connection->unaudited, AUDIT_FILES_PER_CHANGE))
		g_clear_pointer(&connection->unaudited, closedir);
}

/* In steps, since the pages that fill the gaps pass through the log, and the disk may be short. */
static void evict(struct afs_cache_writer *writer, uint64_t target_bytes)
{
	struct afs_db *db = writer->connection.writer;

	while (!afs_cache_index_evict(db, writer->connection.folder, target_bytes, EVICTIONS_PER_COMMIT)) {
		afs_db_run(db, "COMMIT", NULL);
		trim_files(writer);
		afs_db_run(db, "BEGIN IMMEDIATE", NULL);
	}
}

static bool make_room(struct afs_cache_writer *writer, uint64_t ceiling, uint64_t cost_bytes)
{
	if (cost_bytes == 0)
		return true;
	if (cost_bytes > ceiling)
		return false;
	evict(writer, ceiling - cost_bytes);
	/* Evicting frees less than the index counted if, say, someone has deleted the files. */
	return afs_cache_folder_spare_bytes(writer->connection.folder) >= -(int64_t)slack_bytes(writer);
}

/* False if there was no room for the change. */
static bool transact(struct afs_cache_writer *writer, int folder_fd, const struct afs_cache_change *change)
{
	struct afs_db *db = writer->connection.writer;

	/* If a stuck reader pins the log, this fails and so the log stops growing. */
	trim_files(writer);
	afs_db_run(db, "BEGIN IMMEDIATE", NULL);
	afs_cache_uses_save(&writer->uses, db);
	if (!change->apply)
		audit(&writer->connection);

	uint64_t ceiling = ceiling_bytes(writer);
	bool fits = make_room(writer, ceiling, change->cost_bytes);

	if (fits && change->apply)
		change->apply(db, change->context);
	evict(writer, ceiling);
	afs_db_run(db, "COMMIT", NULL);
	if (fits && change->committed && !afs_db_failure(db))
		change->committed(db, folder_fd, change->context);
	trim_files(writer);
	return fits;
}

/* -EUCLEAN: the database is damaged, and the next attempt replaces it. */
static int attempt(struct afs_cache_writer *writer, int folder_fd, const struct afs_cache_change *change,
		   struct afs_error *err)
{
	int result = afs_cache_connection_open(&writer->connection, folder_fd, err);

	if (result < 0)
		return result;

	struct afs_db *db = writer->connection.writer;
	const char *folder = writer->connection.folder;

	if (!transact(writer, folder_fd, change))
		result = afs_fail(err, ENOSPC,
				  "the size limit or the disk of %s leaves no room for %" PRIu64 " bytes",
				  folder, change->cost_bytes);
	if (afs_db_failure(db))
		result = afs_fail(err, afs_db_is_damaged(db) ? EUCLEAN : EAGAIN, "database in %s: %s", folder,
				  afs_db_failure(db));
	afs_db_recover(db);

	/* Whoever keeps the database busy for this long is stuck, and is left behind with the old one. */
	writer->busy_streak = result == -EAGAIN ? writer->busy_streak + 1 : 0;
	if (writer->busy_streak >= MAX_BUSY_STREAK)
		afs_db_set_damaged(db);
	return result;
}

static int commit(struct afs_cache_writer *writer, const struct afs_cache_change *change, int64_t deadline_us,
		  struct afs_error *err)
{
	AFS_AUTO_FD int folder_fd = afs_cache_folder_open(writer->connection.folder, err);

	if (folder_fd < 0)
		return folder_fd;
	/* A stopped process that holds the lock costs one wait, not one for each change. */
	writer->stalled = !afs_cache_folder_lock(folder_fd, writer->stalled ? 0 : deadline_us);
	if (writer->stalled)
		return afs_fail_errno(err, "lock %s", writer->connection.folder);

	int result = attempt(writer, folder_fd, change, err);

	if (result == -EUCLEAN)
		result = attempt(writer, folder_fd, change, err);
	afs_cache_folder_unlock(folder_fd);
	return result;
}

void afs_cache_writer_commit(struct afs_cache_writer *writer, const struct afs_cache_change *change)
{
	struct afs_error err;

	AFS_LOCKED(&writer->lock);
	int64_t now_us = g_get_monotonic_time();

	if (commit(writer, change, now_us + LOCK_WAIT_US, &err) < 0 && now_us >= writer->quiet_until_us) {
		afs_log("cache: writes may be dropped: %s", err.msg);
		writer->quiet_until_us = now_us + LOG_INTERVAL_US;
	}
}

bool afs_cache_writer_needs_upkeep(struct afs_cache_writer *writer)
{
	struct afs_cache_connection *connection = &writer->connection;

	AFS_LOCKED(&writer->lock);
	afs_cache_connection_close_if_gone(connection);
	return connection->writer &&
	       (connection->unaudited || afs_cache_folder_spare_bytes(connection->folder) < 0);
}

void afs_cache_writer_clear(struct afs_cache_writer *writer)
{
	afs_cache_connection_close_if_gone(&writer->connection);
	if (writer->connection.writer && writer->uses.order)
		afs_cache_writer_commit(writer, &(struct afs_cache_change){ 0 });
	afs_cache_connection_close(&writer->connection);
	afs_cache_uses_clear(&writer->uses);
	g_mutex_clear(&writer->connection.reader_lock);
	g_mutex_clear(&writer->lock);
}
