#include "cache/cache.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/io.h"
#include "base/parallel.h"
#include "cache/blocks.h"
#include "cache/directory.h"
#include "cache/index.h"
#include "cache/writer.h"

#define UPKEEP_INTERVAL_US G_TIME_SPAN_SECOND
#define MAX_OBJECT_BYTES ((uint64_t)1 << 50)
/* Roughly a record's rows in the tables and their indexes. */
#define RECORD_OVERHEAD_BYTES 512
/* Two passes over a file need not cut it into the same ranges. */
#define OFFER_PLACE_BYTES (4 * AFS_MIB)

struct afs_cache {
	char *folder;
	char *store_identity;
	struct afs_cache_writer writer;
	atomic_bool was_read; /* since the last upkeep */
	GThread *upkeep;
	GAsyncQueue *stop; /* anything pushed ends the upkeep thread */
};

static void *run_upkeep(void *context)
{
	struct afs_cache *cache = context;

	while (!g_async_queue_timeout_pop(cache->stop, UPKEEP_INTERVAL_US))
		if (atomic_exchange(&cache->was_read, false) || afs_cache_writer_needs_upkeep(&cache->writer))
			afs_cache_tidy(cache);
	return NULL;
}

/* With signals blocked, so that they go to the threads that the program meant them for. */
static void start_upkeep(struct afs_cache *cache)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	cache->stop = g_async_queue_new();
	cache->upkeep = afs_thread_start("cache", run_upkeep, cache);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int afs_cache_open(const char *dir, const char *store_identity, uint64_t limit_bytes, struct afs_cache **ret,
		   struct afs_error *err)
{
	if (!*dir)
		return afs_fail(err, EINVAL, "the cache directory's name is empty");
	if (limit_bytes < AFS_CACHE_MIN_LIMIT_BYTES) {
		*ret = NULL;
		return 0;
	}

	g_autofree char *folder = afs_cache_folder_path(dir);
	AFS_AUTO_FD int folder_fd = afs_cache_folder_open(folder, err);

	/* A full disk may pass, and each write tries again. */
	if (folder_fd < 0 && folder_fd != -ENOSPC && folder_fd != -EDQUOT)
		return folder_fd;

	struct afs_cache *cache = g_new0(struct afs_cache, 1);

	cache->folder = g_steal_pointer(&folder);
	cache->store_identity = g_strdup(store_identity);
	cache->writer.limit_bytes = limit_bytes;
	cache->writer.connection.folder = cache->folder;
	afs_cache_tidy(cache);
	start_upkeep(cache);
	*ret = cache;
	return 0;
}

void afs_cache_free(struct afs_cache *cache)
{
	if (!cache)
		return;
	g_async_queue_push(cache->stop, cache);
	g_thread_join(cache->upkeep);
	g_async_queue_unref(cache->stop);
	afs_cache_writer_clear(&cache->writer);
	g_free(cache->store_identity);
	g_free(cache->folder);
	g_free(cache);
}

uint64_t afs_cache_limit_bytes(const struct afs_cache *cache)
{
	return cache ? cache->writer.limit_bytes : 0;
}

void afs_cache_tidy(struct afs_cache *cache)
{
	if (cache)
		afs_cache_writer_commit(&cache->writer, &(struct afs_cache_change){ 0 });
}

/* A miss counts as reading too: it may come of a database that is damaged or was replaced. */
static void note_read(struct afs_cache *cache, const struct afs_cache_id *id, bool hit)
{
	if (hit)
		afs_cache_uses_note(&cache->writer.uses, id);
	cache->was_read = true;
}

static bool can_hold(const struct afs_cache *cache, uint64_t offset, size_t size)
{
	return cache && offset <= MAX_OBJECT_BYTES && size <= MAX_OBJECT_BYTES - offset;
}

bool afs_cache_read_range(struct afs_cache *cache, const char *key, uint64_t offset, void *buffer,
			  size_t size)
{
	if (!can_hold(cache, offset, size))
		return false;

	struct afs_cache_id id = afs_cache_id_of_object(cache->store_identity, key);
	AFS_AUTO_FD int fd = afs_cache_block_open(cache->folder, &id, offset, size);
	bool hit = fd >= 0 && afs_pread_all(fd, buffer, size, offset) == 0;

	note_read(cache, &id, hit);
	return hit;
}

bool afs_cache_has_range(struct afs_cache *cache, const char *key, uint64_t offset, size_t size)
{
	if (!can_hold(cache, offset, size))
		return false;

	struct afs_cache_id id = afs_cache_id_of_object(cache->store_identity, key);
	AFS_AUTO_FD int fd = afs_cache_block_open(cache->folder, &id, offset, size);

	return fd >= 0;
}

struct range_write {
	struct afs_cache_id id;
	uint64_t offset;
	size_t size;
	int fd;
};

static void count_range(struct afs_db *db, void *context)
{
	const struct range_write *range = context;

	afs_cache_index_add_range(db, &range->id, range->offset, range->size);
}

/* A file is made only after its entry is committed, and before anyone can evict that entry. If they do
 * so afterwards, the bytes go to a file with no name. */
static void create_range(struct afs_db *db, int folder_fd, void *context)
{
	struct range_write *range = context;

	if (range->fd < 0 && afs_cache_index_has(db, &range->id))
		range->fd = afs_cache_block_create(folder_fd, &range->id, range->offset, range->size);
}

static void write_range(struct afs_cache *cache, const char *key, uint64_t offset, struct afs_bytes bytes,
			int (*write_all)(int fd, struct afs_bytes bytes, uint64_t offset))
{
	if (!can_hold(cache, offset, bytes.size) || bytes.size == 0)
		return;

	struct range_write range = { afs_cache_id_of_object(cache->store_identity, key), offset, bytes.size,
				     -1 };
	struct afs_cache_change change = { afs_cache_index_range_cost(offset, bytes.size), count_range,
					   create_range, &range };

	afs_cache_writer_commit(&cache->writer, &change);

	AFS_AUTO_FD int fd = range.fd;

	if (fd >= 0 && write_all(fd, bytes, offset) < 0)
		afs_cache_drop_object(cache, key);
}

void afs_cache_write_range(struct afs_cache *cache, const char *key, uint64_t offset, struct afs_bytes bytes)
{
	write_range(cache, key, offset, bytes, afs_pwrite_all);
}

void afs_cache_write_bulk(struct afs_cache *cache, const char *key, uint64_t offset, struct afs_bytes bytes)
{
	write_range(cache, key, offset, bytes, afs_pwrite_direct);
}

bool afs_cache_was_offered(struct afs_cache *cache, const char *key, uint64_t offset)
{
	g_autofree char *name =
		g_strdup_printf("offered %" G_GUINT64_FORMAT " %s", offset / OFFER_PLACE_BYTES, key);
	g_autoptr(GBytes) mark = afs_cache_get_record(cache, name);

	if (!mark)
		afs_cache_put_records(cache, &(struct afs_cache_record){ name, afs_bytes_of_text("1") }, 1);
	return mark;
}

struct object_drop {
	const char *folder;
	struct afs_cache_id id;
};

static void forget_object(struct afs_db *db, void *context)
{
	const struct object_drop *drop = context;

	afs_cache_index_remove(db, drop->folder, &drop->id);
}

void afs_cache_drop_object(struct afs_cache *cache, const char *key)
{
	if (!cache)
		return;

	struct object_drop drop = { cache->folder, afs_cache_id_of_object(cache->store_identity, key) };

	/* Bad bytes must go even if the index is busy. */
	afs_cache_block_remove(drop.folder, &drop.id);
	afs_cache_writer_commit(&cache->writer,
				&(struct afs_cache_change){ .apply = forget_object, .context = &drop });
}

GBytes *afs_cache_get_record(struct afs_cache *cache, const char *name)
{
	if (!cache)
		return NULL;

	struct afs_cache_id id = afs_cache_id_of_record(cache->store_identity, name);
	GBytes *value = afs_cache_connection_lookup(&cache->writer.connection, &id);

	note_read(cache, &id, value != NULL);
	return value;
}

struct record_batch {
	const char *store_identity;
	const struct afs_cache_record *records;
	size_t count;
};

static void insert_records(struct afs_db *db, void *context)
{
	const struct record_batch *batch = context;

	for (size_t i = 0; i < batch->count; i++) {
		struct afs_cache_id id =
			afs_cache_id_of_record(batch->store_identity, batch->records[i].name);

		afs_cache_index_put_record(db, &id, batch->records[i].value);
	}
}

void afs_cache_put_records(struct afs_cache *cache, const struct afs_cache_record *records, size_t count)
{
	if (!cache || count == 0)
		return;

	struct record_batch batch = { cache->store_identity, records, count };
	struct afs_cache_change change = { .apply = insert_records, .context = &batch };

	for (size_t i = 0; i < count; i++)
		change.cost_bytes += records[i].value.size + RECORD_OVERHEAD_BYTES;
	afs_cache_writer_commit(&cache->writer, &change);
}
