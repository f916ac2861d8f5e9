#include "shared/contents.h"

#include <stdatomic.h>

#include "cache/fetcher.h"
#include "shared/copies.h"
#include "shared/object.h"

#define BLOCK AFS_COPY_BLOCK
#define MEMORY_BYTES (64 * AFS_MIB)
/* A stream is fetched in ranges of this size, further ahead the longer it has run. */
#define RANGE_BYTES (8 * AFS_MIB)
#define STREAM_MIN_BYTES (512 * AFS_KIB)
#define STREAM_AHEAD_FACTOR 8
#define STREAM_AHEAD_MAX (48 * AFS_MIB)
/* The kernel's own reads ahead arrive out of order. */
#define STREAM_SLACK (2 * AFS_MIB)
/* Several programs may be at different places in one file. */
#define STREAMS 4

/* A scan reads files of one block that follow each other. */
#define SCAN_MIN_STREAK 2
#define SCAN_AHEAD_FILES 64
#define SCAN_AHEAD_PER_STREAK 4
#define SCAN_SIBLINGS 24
#define SCAN_PLAN_EVERY 8
#define SCAN_GUESSES_MAX 4096

struct afs_contents {
	struct afs_store *store;
	struct afs_cache *cache;
	struct afs_listings *listings;
	struct afs_fetcher *fetcher;
	_Atomic uint64_t cache_hits, cache_misses;
	GMutex lock;
	/* Under the lock: */
	GHashTable
		*guesses; /* from the names of the files that may be read next to whether they were fetched */
	unsigned streak;  /* grows with right guesses */
	unsigned unplanned; /* files read since the last guesses */
	char *directory;    /* of the last file read */
};

struct stream {
	uint64_t start, next; /* what has been read in order */
	uint64_t fetched;     /* how far ahead has been asked for */
};

struct afs_reading {
	struct afs_contents *contents;
	char *name;
	uint64_t size;
	atomic_bool was_read;
	GMutex lock;
	struct stream streams[STREAMS]; /* lock; the last used comes first */
};

/* What the fetcher and the cache call one version. Escaping keeps spaces out of the ETag. */
static char *version_name(const char *path, const struct afs_object_info *version)
{
	g_autofree char *etag = g_uri_escape_string(version->etag, NULL, FALSE);

	return g_strdup_printf("%" G_GUINT64_FORMAT " %s %s", version->size, etag, path);
}

static const char *path_in(const char *name)
{
	return strchr(strchr(name, ' ') + 1, ' ') + 1;
}

static GBytes *load_copy(struct afs_contents *contents, const char *name, uint64_t start, uint64_t end)
{
	GBytes *bytes = afs_copy_load(contents->cache, name, start, end);

	contents->cache_hits += bytes != NULL;
	return bytes;
}

struct afs_contents_stats afs_contents_read_stats(const struct afs_contents *contents)
{
	return (struct afs_contents_stats){ contents->cache_hits, contents->cache_misses };
}

static int load(void *arg, struct afs_span span, GBytes **ret, struct afs_error *err)
{
	struct afs_contents *contents = arg;

	*ret = load_copy(contents, span.key, span.start, span.end);
	if (*ret)
		return 1;
	contents->cache_misses++;

	char *after_size;
	struct afs_object_info version = { .size = g_ascii_strtoull(span.key, &after_size, 10) };
	const char *path = path_in(span.key);
	g_autofree char *etag = g_uri_unescape_segment(after_size + 1, path - 1, NULL);

	if (!*etag)
		return afs_fail(err, EPROTO,
				"read %s: the server lists no ETag, so versions cannot be told apart", path);
	g_strlcpy(version.etag, etag, sizeof(version.etag));

	int rc = afs_object_read(contents->store, path, &version, span.start, span.end, ret, err);

	if (rc != -ESTALE)
		return rc;
	afs_listings_drop(contents->listings, path);
	return afs_fail(err, ENOENT, "%s has changed", path);
}

static void keep(void *arg, struct afs_span span, GBytes *bytes)
{
	const struct afs_contents *contents = arg;

	if (span.start < AFS_CACHE_AT_ONCE_BYTES ||
	    afs_cache_was_offered(contents->cache, span.key, span.start))
		afs_copy_keep(contents->cache, span.key, span.start, bytes);
}

struct afs_contents *afs_contents_new(struct afs_store *store, struct afs_cache *cache,
				      struct afs_listings *listings, int64_t deadline_ms)
{
	struct afs_contents *contents = g_new(struct afs_contents, 1);

	*contents = (struct afs_contents){
		.store = store,
		.cache = cache,
		.listings = listings,
		.fetcher = afs_fetcher_new(store, NULL, deadline_ms, MEMORY_BYTES),
		.guesses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	afs_fetcher_set_origin(contents->fetcher, (struct afs_fetch_origin){ load, keep, contents });
	return contents;
}

void afs_contents_free(struct afs_contents *contents)
{
	if (!contents)
		return;
	afs_fetcher_free(contents->fetcher);
	g_hash_table_unref(contents->guesses);
	g_free(contents->directory);
	g_free(contents);
}

struct afs_reading *afs_reading_open(struct afs_contents *contents, const char *path,
				     const struct afs_object_info *version)
{
	struct afs_reading *reading = g_new0(struct afs_reading, 1);

	reading->contents = contents;
	reading->name = version_name(path, version);
	reading->size = version->size;
	return reading;
}

void afs_reading_close(struct afs_reading *reading)
{
	if (!reading)
		return;
	/* Makes room for files that are yet to be read. A large one may have other readers. */
	afs_fetcher_forget(reading->contents->fetcher, reading->size <= BLOCK ? reading->name : NULL);
	g_free(reading->name);
	g_free(reading);
}

struct guessing {
	struct afs_contents *contents;
	const char *directory; /* goes before each name */
	unsigned to_fetch, to_see;
};

static bool guess(void *arg, const char *name, const struct afs_listed *entry)
{
	struct guessing *guessing = arg;
	struct afs_contents *contents = guessing->contents;

	if (entry->info.size > 0 && entry->info.size <= BLOCK) {
		g_autofree char *path = g_strconcat(guessing->directory, name, NULL);
		char *version = version_name(path, &entry->info);
		bool is_fetched = g_hash_table_lookup(contents->guesses, version);

		if (guessing->to_fetch > 0) {
			guessing->to_fetch--;
			is_fetched = is_fetched ||
				     afs_fetcher_start(contents->fetcher,
						       (struct afs_span){ version, 0, entry->info.size },
						       AFS_FETCH_OPTIONAL);
		}
		g_hash_table_insert(contents->guesses, version, is_fetched ? contents : NULL);
	}
	return --guessing->to_see > 0;
}

/* Some programs take a directory's files before its subdirectories, and some go by the order of keys. */
static void guess_neighbours(struct afs_contents *contents, const char *path)
{
	unsigned count = contents->streak < SCAN_MIN_STREAK ? 0 : contents->streak * SCAN_AHEAD_PER_STREAK;
	size_t length = strlen(contents->directory);
	g_autofree char *directory = g_strndup(path, length ? length - 1 : 0);
	g_autoptr(GString) cursor = g_string_new(path + length);

	if (g_hash_table_size(contents->guesses) > SCAN_GUESSES_MAX)
		g_hash_table_remove_all(contents->guesses);
	afs_listings_read(contents->listings, &(struct afs_call){ 0 }, directory, cursor, guess,
			  &(struct guessing){ contents, contents->directory, count, SCAN_SIBLINGS });
	afs_listings_peek(contents->listings, path, SCAN_AHEAD_FILES, guess,
			  &(struct guessing){ contents, "", count, SCAN_AHEAD_FILES });
	contents->unplanned = 0;
}

static void follow_scan(struct afs_contents *contents, const char *name, bool was_cached)
{
	const char *path = path_in(name), *slash = strrchr(path, '/');
	void *was_fetched = NULL;
	AFS_LOCKED(&contents->lock);
	bool was_guessed = g_hash_table_lookup_extended(contents->guesses, name, NULL, &was_fetched);

	if (was_cached && !was_fetched)
		return;

	g_autofree char *before = contents->directory;

	contents->directory = g_strndup(path, slash ? (size_t)(slash + 1 - path) : 0);
	contents->streak = was_guessed ? MIN(contents->streak + 1, SCAN_AHEAD_FILES / SCAN_AHEAD_PER_STREAK)
				       : contents->streak / 2;
	if (!was_fetched || ++contents->unplanned >= SCAN_PLAN_EVERY ||
	    g_strcmp0(before, contents->directory) != 0)
		guess_neighbours(contents, path);
}

static uint64_t boundary_after(const struct afs_reading *reading, uint64_t offset, uint64_t unit)
{
	return MIN((offset / unit + 1) * unit, reading->size);
}

/* The stream that a read continues, or else a new one in place of the least recently used. */
static struct stream *stream_at(struct afs_reading *reading, uint64_t start, uint64_t end)
{
	struct stream found = { start, start, start }, *streams = reading->streams;
	size_t place = STREAMS - 1;

	for (size_t i = 0; i < STREAMS; i++)
		if (streams[i].next && start <= streams[i].next + STREAM_SLACK &&
		    end + STREAM_SLACK >= streams[i].next) {
			found = streams[place = i];
			break;
		}
	memmove(streams + 1, streams, place * sizeof(*streams));
	streams[0] = found;
	return streams;
}

static void follow_stream(struct afs_reading *reading, uint64_t start, uint64_t end)
{
	AFS_LOCKED(&reading->lock);
	struct stream *stream = stream_at(reading, start, end);

	stream->next = MAX(stream->next, end);
	stream->fetched = MAX(stream->fetched, boundary_after(reading, end - 1, BLOCK));

	uint64_t run = stream->next - stream->start;
	uint64_t ahead = run < STREAM_MIN_BYTES ? 0 : MIN(run * STREAM_AHEAD_FACTOR, STREAM_AHEAD_MAX);

	while (stream->fetched < MIN(stream->next + ahead, reading->size)) {
		struct afs_span span = { reading->name, stream->fetched,
					 boundary_after(reading, stream->fetched, RANGE_BYTES) };

		if (!afs_fetcher_start(reading->contents->fetcher, span, AFS_FETCH_OPTIONAL | AFS_FETCH_BULK))
			break;
		stream->fetched = span.end;
	}
}

static struct afs_span block_at(const struct afs_reading *reading, uint64_t offset)
{
	return (struct afs_span){ reading->name, offset / BLOCK * BLOCK,
				  boundary_after(reading, offset, BLOCK) };
}

/* [start, end) is inside one block. */
static int read_part(struct afs_reading *reading, struct afs_call *call, uint64_t start, uint64_t end,
		     GBytes **ret)
{
	int rc = afs_fetcher_get(reading->contents->fetcher, call,
				 (struct afs_span){ reading->name, start, end }, block_at(reading, start), 0,
				 ret);

	if (rc == -ESTALE)
		return afs_fail(&call->err, ESTALE, "%s was replaced or deleted while it was open",
				path_in(reading->name));
	return rc;
}

/* A hit in the cache is served at once, and not by way of the fetcher's threads. */
static int read_small(struct afs_reading *reading, struct afs_call *call, uint64_t start, uint64_t end,
		      GBytes **ret)
{
	struct afs_contents *contents = reading->contents;
	struct afs_span all = block_at(reading, 0);
	g_autoptr(GBytes) bytes = afs_fetcher_peek(contents->fetcher, all);

	if (!bytes)
		bytes = load_copy(contents, reading->name, 0, reading->size);
	if (!bytes)
		afs_fetcher_start(contents->fetcher, all, 0);
	if (!atomic_exchange(&reading->was_read, true) && !call->scattered)
		follow_scan(contents, reading->name, bytes);
	if (!bytes)
		return read_part(reading, call, start, end, ret);
	*ret = g_bytes_new_from_bytes(bytes, start, end - start);
	return 0;
}

static int read_large(struct afs_reading *reading, struct afs_call *call, uint64_t start, uint64_t end,
		      GBytes **ret)
{
	for (uint64_t at = start; at < end; at = block_at(reading, at).end)
		afs_fetcher_start(reading->contents->fetcher, block_at(reading, at), 0);
	follow_stream(reading, start, end);
	if (end <= block_at(reading, start).end)
		return read_part(reading, call, start, end, ret);

	g_autoptr(GByteArray) joined = g_byte_array_sized_new((guint)(end - start));

	for (uint64_t at = start; at < end; at = block_at(reading, at).end) {
		g_autoptr(GBytes) part = NULL;
		int rc = read_part(reading, call, at, MIN(block_at(reading, at).end, end), &part);

		if (rc < 0)
			return rc;
		g_byte_array_append(joined, g_bytes_get_data(part, NULL), (guint)g_bytes_get_size(part));
	}
	*ret = g_byte_array_free_to_bytes(g_steal_pointer(&joined));
	return 0;
}

int afs_reading_read(struct afs_reading *reading, struct afs_call *call, uint64_t offset, size_t size,
		     GBytes **ret)
{
	if (offset >= reading->size || size == 0) {
		*ret = g_bytes_new(NULL, 0);
		return 0;
	}

	uint64_t end = offset + MIN(size, reading->size - offset);

	return reading->size <= BLOCK ? read_small(reading, call, offset, end, ret)
				      : read_large(reading, call, offset, end, ret);
}
