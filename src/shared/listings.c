#include "shared/listings.h"

#include <limits.h>

#include "base/system.h"
#include "shared/key_order.h"
#include "shared/lister.h"
#include "workspace/layout.h"

/* Bounds how long one reader holds the catalog. */
#define ENTRIES_PER_READ 512
/* A directory is read in many calls, which would otherwise each list a page when the lifetime is 0. */
#define MIN_CONTINUED_TTL_MS 2000

struct afs_listings {
	int64_t ttl_ms, deadline_ms;
	char *prefix; /* of the store in its bucket: "" or ending in '/' */
	struct afs_catalog *catalog;
	struct afs_lister *lister;
};

/* One call's look at one directory. */
struct survey {
	struct afs_listings *listings;
	int64_t since_us;
	struct afs_gap gap; /* all is known from where the look began up to gap.from */
	int64_t oldest_us;  /* of the spans relied on */
};

enum finding {
	UNKNOWN,
	ABSENT,
	PRESENT
};

int afs_listings_open(const struct afs_listings_config *config, struct afs_listings **ret,
		      struct afs_error *err)
{
	const struct afs_store *store = config->store;
	const char *slash = store->is_local ? NULL : strchr(store->url + strlen("s3://"), '/');
	AFS_AUTO(afs_listings) *listings = g_new0(struct afs_listings, 1);

	listings->ttl_ms = config->ttl_ms;
	listings->deadline_ms = config->deadline_ms;
	listings->prefix = slash ? g_strconcat(slash + 1, "/", NULL) : g_strdup("");
	g_assert(g_str_has_suffix(store->identity, listings->prefix));

	g_autofree char *bucket =
		g_strndup(store->identity, strlen(store->identity) - strlen(listings->prefix));

	if (afs_catalog_open(config->cache_dir, bucket, config->ttl_ms, &listings->catalog, err) < 0)
		return afs_error_result(err);
	listings->lister = afs_lister_new(config, listings->catalog, listings->prefix);
	*ret = g_steal_pointer(&listings);
	return 0;
}

void afs_listings_free(struct afs_listings *listings)
{
	if (!listings)
		return;
	afs_lister_free(listings->lister);
	afs_catalog_free(listings->catalog);
	g_free(listings->prefix);
	g_free(listings);
}

bool afs_listings_shows_name(const char *name)
{
	size_t length = strlen(name);
	bool is_ours = length == strlen(AFS_OWN_PREFIX) - 1 && g_str_has_prefix(AFS_OWN_PREFIX, name);

	return length > 0 && length <= NAME_MAX && !is_ours && !g_str_equal(name, ".") &&
	       !g_str_equal(name, "..") && !strchr(name, '/') && g_utf8_validate(name, -1, NULL);
}

static bool shows_path(const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);

	for (char **name = names; *name; name++)
		if (!afs_listings_shows_name(*name))
			return false;
	return true;
}

static char *directory_key(const struct afs_listings *listings, const char *path)
{
	return g_strconcat(listings->prefix, path, *path ? "/" : "", NULL);
}

/* The directory that holds a file's or a directory's key. */
static char *parent_key(const char *key)
{
	const char *slash = *key ? memrchr(key, '/', strlen(key) - 1) : NULL;

	return g_strndup(key, slash ? (size_t)(slash + 1 - key) : 0);
}

static void survey_from(struct survey *survey, const char *position)
{
	g_free(survey->gap.from);
	survey->gap.from = g_strdup(position);
}

/* Returns whether all is known up to target, which is exclusive. */
static bool survey_reaches(struct survey *survey, const char *target)
{
	struct afs_catalog *catalog = survey->listings->catalog;
	struct afs_gap *gap = &survey->gap;

	while (strcmp(gap->from, target) < 0) {
		int64_t asked_us;
		char *end =
			afs_catalog_span_end(catalog, gap->directory, gap->from, survey->since_us, &asked_us);

		if (!end)
			end = afs_catalog_span_end(catalog, AFS_SCOPE_FLAT, gap->from, survey->since_us,
						   &asked_us);
		if (!end)
			return false;
		g_free(gap->from);
		gap->from = end;
		survey->oldest_us = MIN(survey->oldest_us, asked_us);
	}
	return true;
}

static int64_t fresh_ms(const struct survey *survey)
{
	return MAX(survey->listings->ttl_ms - (afs_catalog_now_us() - survey->oldest_us) / 1000, 0);
}

static bool take_first(void *arg, const char *key, const struct afs_object_info *info)
{
	*(struct afs_catalog_key *)arg = (struct afs_catalog_key){ g_strdup(key), *info };
	return false;
}

/* The first key in [from, to). ret_key, which the caller frees, and ret_info may be NULL. */
static enum finding find_first(struct survey *survey, const char *from, const char *to, char **ret_key,
			       struct afs_object_info *ret_info)
{
	struct afs_catalog_key first = { 0 };

	afs_catalog_scan(survey->listings->catalog, from, to, take_first, &first);

	g_autofree char *key = first.key;
	g_autofree char *target = key ? afs_key_successor(key) : g_strdup(to);

	if (!survey_reaches(survey, target) || !afs_catalog_is_sound(survey->listings->catalog))
		return UNKNOWN;
	if (!key)
		return ABSENT;
	if (ret_key)
		*ret_key = g_steal_pointer(&key);
	if (ret_info)
		*ret_info = first.info;
	return PRESENT;
}

static enum finding find_directory(struct survey *survey, const char *key)
{
	g_autofree char *from = g_strconcat(key, "/", NULL);
	g_autofree char *to = afs_key_end_of(from);

	return find_first(survey, from, to, NULL, NULL);
}

/* Looks in the catalog, and fills its gaps, until look has an answer. */
static int conduct(struct survey *survey, struct afs_call *call,
		   bool (*look)(struct survey *survey, void *arg), void *arg)
{
	struct afs_listings *listings = survey->listings;
	int64_t deadline_ms = afs_system.monotonic_ms() + listings->deadline_ms;
	int rc = 0;

	while (rc == 0) {
		uint64_t progress = afs_lister_progress(listings->lister);

		survey->oldest_us = afs_catalog_now_us();
		survey->since_us = MIN(survey->since_us, survey->oldest_us); /* the clock may be set back */
		afs_catalog_begin(listings->catalog);

		bool is_answered = look(survey, arg);

		afs_catalog_end(listings->catalog);
		if (is_answered)
			break;
		if (afs_system.monotonic_ms() > deadline_ms)
			rc = afs_fail(&call->err, EIO, "list /%s: no usable listing in %d s",
				      survey->gap.directory, (int)(listings->deadline_ms / 1000));
		else
			rc = afs_lister_fill(listings->lister, call, &survey->gap, progress);
	}
	g_clear_pointer(&survey->gap.from, g_free);
	return rc;
}

struct lookup {
	const char *key;
	struct afs_listed entry;
	bool exists;
};

static bool look_up(struct survey *survey, void *arg)
{
	struct lookup *lookup = arg;
	g_autofree char *inside = g_strconcat(lookup->key, "/", NULL);
	g_autofree char *next = afs_key_successor(lookup->key);

	survey_from(survey, inside);

	enum finding directory = find_directory(survey, lookup->key);

	if (directory == PRESENT) {
		lookup->entry = (struct afs_listed){ .is_directory = true };
		lookup->exists = true;
		return true;
	}

	g_autofree char *directory_gap = g_strdup(survey->gap.from);

	/* If both are unknown, a page from the file's key is likely to tell of the directory too. */
	survey_from(survey, lookup->key);

	enum finding file = find_first(survey, lookup->key, next, NULL, &lookup->entry.info);

	if (file != UNKNOWN)
		survey_from(survey, directory_gap);
	lookup->exists = file == PRESENT;
	return file != UNKNOWN && directory != UNKNOWN;
}

int afs_listings_lookup(struct afs_listings *listings, struct afs_call *call, const char *path,
			struct afs_listed *ret)
{
	g_autofree char *key = g_strconcat(listings->prefix, path, NULL);

	if (!*path || strlen(key) > AFS_KEY_MAX || !shows_path(path)) {
		*ret = (struct afs_listed){ .is_directory = !*path, .fresh_ms = listings->ttl_ms };
		return *path ? -ENOENT : 0;
	}

	g_autofree char *directory = parent_key(key);
	struct survey survey = { .listings = listings,
				 .since_us = afs_catalog_now_us() - listings->ttl_ms * 1000,
				 .gap.directory = directory };
	struct lookup lookup = { .key = key };
	int rc = conduct(&survey, call, look_up, &lookup);

	if (rc < 0)
		return rc;
	*ret = lookup.entry;
	ret->fresh_ms = fresh_ms(&survey);
	return lookup.exists ? 0 : -ENOENT;
}

struct reading {
	GString *cursor;
	afs_listed_visitor *visit;
	void *arg;
	unsigned visited;
};

/* Offers the entry that key belongs to, and cuts key down to that entry's. ABSENT: the visitor wants no more.
 */
static enum finding offer(struct survey *survey, struct reading *reading, char *key,
			  const struct afs_object_info *info)
{
	char *rest = key + strlen(survey->gap.directory);
	char *slash = strchr(rest, '/');
	g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));
	struct afs_listed entry = { .is_directory = slash };

	if (slash)
		slash[1] = '\0';
	else
		entry.info = *info;
	if (!afs_listings_shows_name(name))
		return PRESENT;

	enum finding namesake = slash ? ABSENT : find_directory(survey, key);

	if (namesake != ABSENT)
		return namesake;
	entry.fresh_ms = fresh_ms(survey);
	if (!reading->visit(reading->arg, name, &entry))
		return ABSENT;
	g_string_assign(reading->cursor, rest);
	return ++reading->visited < ENTRIES_PER_READ ? PRESENT : ABSENT;
}

static bool read_entries(struct survey *survey, void *arg)
{
	struct reading *reading = arg;
	const char *directory = survey->gap.directory;
	g_autofree char *end = afs_key_end_of(directory);
	g_autofree char *last = g_strconcat(directory, reading->cursor->str, NULL);
	enum finding finding = PRESENT;

	survey_from(survey, directory);
	while (finding == PRESENT) {
		/* The directory's own marker is no entry, and must not be taken for a subdirectory's. */
		bool is_first = g_str_equal(last, directory);
		g_autofree char *position = is_first ? afs_key_successor(last) : afs_key_past(last);
		struct afs_object_info info;

		if (!is_first && strcmp(position, survey->gap.from) > 0)
			survey_from(survey, position);
		g_clear_pointer(&last, g_free);
		finding = find_first(survey, position, end, &last, &info);
		if (finding == PRESENT)
			finding = offer(survey, reading, last, &info);
	}
	survey->gap.is_mid_directory = finding == UNKNOWN && !g_str_equal(survey->gap.from, directory);
	return finding != UNKNOWN || reading->visited > 0;
}

int afs_listings_read(struct afs_listings *listings, struct afs_call *call, const char *path, GString *cursor,
		      afs_listed_visitor *visit, void *arg)
{
	g_autofree char *directory = directory_key(listings, path);

	if (strlen(directory) > AFS_KEY_MAX || !shows_path(path))
		return 0;

	bool from_start = cursor->len == 0;
	int64_t ttl_ms = from_start ? listings->ttl_ms : MAX(listings->ttl_ms, MIN_CONTINUED_TTL_MS);
	struct survey survey = { .listings = listings,
				 .since_us = afs_catalog_now_us() - ttl_ms * 1000,
				 .gap.directory = directory };
	struct reading reading = { .cursor = cursor, .visit = visit, .arg = arg };
	int rc = conduct(&survey, call, read_entries, &reading);

	if (rc < 0)
		return rc;
	afs_lister_note_reading(listings->lister, directory, from_start, reading.visited);
	return (int)reading.visited;
}

struct peek {
	size_t prefix_length;
	unsigned left;
	afs_listed_visitor *visit;
	void *arg;
};

static bool peek_at(void *arg, const char *key, const struct afs_object_info *info)
{
	struct peek *peek = arg;
	const char *path = key + peek->prefix_length;

	if (shows_path(path) && !peek->visit(peek->arg, path, &(struct afs_listed){ .info = *info }))
		return false;
	return --peek->left > 0;
}

void afs_listings_peek(struct afs_listings *listings, const char *path, unsigned count,
		       afs_listed_visitor *visit, void *arg)
{
	g_autofree char *key = g_strconcat(listings->prefix, path, NULL);
	g_autofree char *from = afs_key_successor(key);
	g_autofree char *to = afs_key_end_of(listings->prefix);

	afs_catalog_begin(listings->catalog);
	if (count > 0)
		afs_catalog_scan(listings->catalog, from, to, peek_at,
				 &(struct peek){ strlen(listings->prefix), count, visit, arg });
	afs_catalog_end(listings->catalog);
}

void afs_listings_note_put(struct afs_listings *listings, const char *key, const struct afs_object_info *info)
{
	g_autofree char *whole = g_strconcat(listings->prefix, key, NULL);

	afs_catalog_note_put(listings->catalog, whole, info ?: &(struct afs_object_info){ 0 });
}

void afs_listings_note_removal(struct afs_listings *listings, const char *key)
{
	g_autofree char *from = g_strconcat(listings->prefix, key, NULL);
	g_autofree char *to = afs_key_past(from);
	g_autofree char *parent = parent_key(from);

	afs_catalog_note_removal(listings->catalog, from, to, parent);
}

void afs_listings_drop(struct afs_listings *listings, const char *path)
{
	g_autofree char *from = g_strconcat(listings->prefix, path, NULL);
	g_autofree char *directory = directory_key(listings, path);
	g_autofree char *to = afs_key_end_of(directory);

	afs_catalog_drop(listings->catalog, from, to);
}
