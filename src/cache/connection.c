#include "cache/connection.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "cache/blocks.h"
#include "cache/directory.h"
#include "cache/index.h"

/* Writers take turns by the folder's lock, so this is only how long a checkpoint waits for readers. */
#define WRITER_BUSY_TIMEOUT_MS 100

static const char *const file_names[AFS_CACHE_FILE_COUNT] = { "index.db", "index.db-wal", "index.db-shm" };

/* All zeros if the file is missing. */
static struct stat stat_file(const struct afs_cache_connection *connection, int file)
{
	g_autofree char *path = g_build_filename(connection->folder, file_names[file], NULL);
	struct stat st;

	return lstat(path, &st) == 0 ? st : (struct stat){ 0 };
}

/* The open files keep their inode numbers from being reused. */
static bool was_replaced(const struct afs_cache_connection *connection, int file)
{
	return stat_file(connection, file).st_ino != connection->inodes[file];
}

/* SQLite maps this file, so using it once it has been cut short would kill the process. */
static bool log_index_is_intact(const struct afs_cache_connection *connection)
{
	struct stat st = stat_file(connection, AFS_CACHE_LOG_INDEX);

	return st.st_ino == connection->inodes[AFS_CACHE_LOG_INDEX] &&
	       (uint64_t)st.st_size >= AFS_CACHE_LOG_INDEX_BYTES;
}

static void set_reader(struct afs_cache_connection *connection, struct afs_db *reader)
{
	g_mutex_lock(&connection->reader_lock);

	struct afs_db *old = connection->reader;

	connection->reader = reader;
	g_mutex_unlock(&connection->reader_lock);
	afs_db_free(old);
}

void afs_cache_connection_close(struct afs_cache_connection *connection)
{
	set_reader(connection, NULL);
	g_clear_pointer(&connection->writer, afs_db_free);
	g_clear_pointer(&connection->unaudited, closedir);
}

void afs_cache_connection_close_if_gone(struct afs_cache_connection *connection)
{
	if (connection->writer && was_replaced(connection, AFS_CACHE_DATABASE))
		afs_cache_connection_close(connection);
}

static bool is_damaged(struct afs_cache_connection *connection)
{
	/* Processes that hold different logs for one database would corrupt it. */
	if (afs_db_is_damaged(connection->writer) || was_replaced(connection, AFS_CACHE_LOG) ||
	    !log_index_is_intact(connection))
		return true;

	AFS_LOCKED(&connection->reader_lock);
	return afs_db_is_damaged(connection->reader);
}

static void remove_files(int folder_fd)
{
	for (int file = 0; file < AFS_CACHE_FILE_COUNT; file++)
		unlinkat(folder_fd, file_names[file], 0);
}

/* -EUCLEAN: the database is damaged. */
static int attach(struct afs_cache_connection *connection, bool create, struct afs_error *err)
{
	g_autofree char *path = g_build_filename(connection->folder, file_names[AFS_CACHE_DATABASE], NULL);
	struct afs_db *writer = afs_db_open(path, WRITER_BUSY_TIMEOUT_MS);

	if (create)
		afs_cache_index_create(writer, connection->folder);
	afs_cache_index_check_version(writer);

	/* The check makes the reader open the log now, while the lock keeps the files from being replaced. */
	struct afs_db *reader = afs_db_open(path, 0);

	afs_cache_index_check_version(reader);

	const struct afs_db *failed = afs_db_failure(writer) ? writer : reader;

	if (afs_db_failure(failed)) {
		int result = afs_fail(err, afs_db_is_damaged(failed) ? EUCLEAN : EAGAIN, "open %s: %s", path,
				      afs_db_failure(failed));

		afs_db_free(reader);
		afs_db_free(writer);
		return result;
	}
	for (int file = 0; file < AFS_CACHE_FILE_COUNT; file++)
		connection->inodes[file] = stat_file(connection, file).st_ino;
	connection->writer = writer;
	connection->unaudited = create ? NULL : opendir(connection->folder);
	set_reader(connection, reader);
	return 0;
}

static int create_database(struct afs_cache_connection *connection, int folder_fd, struct afs_error *err)
{
	if (afs_cache_folder_spare_bytes(connection->folder) <= 0)
		return afs_fail(err, ENOSPC, "the disk of %s is nearly full", connection->folder);
	/* Made here for its mode, which SQLite passes on to the log. */
	if (mknodat(folder_fd, file_names[AFS_CACHE_DATABASE], S_IFREG | 0600, 0) < 0)
		return afs_fail_errno(err, "create a database in %s", connection->folder);
	return attach(connection, true, err);
}

static int replace_database(struct afs_cache_connection *connection, int folder_fd, struct afs_error *err)
{
	afs_cache_connection_close(connection);
	remove_files(folder_fd);

	int result = create_database(connection, folder_fd, err);

	/* With no index, nothing could ever evict the blocks. */
	if (result < 0) {
		remove_files(folder_fd);
		afs_cache_block_remove_all(connection->folder);
	}
	return result;
}

int afs_cache_connection_open(struct afs_cache_connection *connection, int folder_fd, struct afs_error *err)
{
	afs_cache_connection_close_if_gone(connection);
	if (connection->writer) {
		if (!is_damaged(connection))
			return 0;
	} else if (stat_file(connection, AFS_CACHE_DATABASE).st_size == 0) {
		return replace_database(connection, folder_fd, err);
	} else {
		int result = attach(connection, false, err);

		if (result != -EUCLEAN)
			return result;
	}
	afs_log("cache: replacing the unusable database in %s", connection->folder);
	return replace_database(connection, folder_fd, err);
}

uint64_t afs_cache_connection_file_bytes(const struct afs_cache_connection *connection)
{
	return (uint64_t)(stat_file(connection, AFS_CACHE_DATABASE).st_size +
			  stat_file(connection, AFS_CACHE_LOG).st_size);
}

GBytes *afs_cache_connection_lookup(struct afs_cache_connection *connection, const struct afs_cache_id *id)
{
	AFS_LOCKED(&connection->reader_lock);
	if (!connection->reader || !log_index_is_intact(connection))
		return NULL;

	GBytes *value = afs_cache_index_get_record(connection->reader, id);

	afs_db_recover(connection->reader);
	return value;
}
