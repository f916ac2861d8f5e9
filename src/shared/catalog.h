/* What the user's mounts know of one bucket: keys, and the spans of keys that were listed, with their times.
 * A key counts only inside a span, and there a missing key is known not to exist. Keys are the bucket's own,
 * whatever prefix is mounted. If the database fails, the catalog starts again empty, in memory.
 * Threads: the calls that change it may overlap anything; the others go between _begin() and _end(). */
#pragma once

#include "store/store.h"

/* The scope of a flat listing. Any other scope is the directory whose listing folded its subdirectories. */
#define AFS_SCOPE_FLAT "*"

struct afs_catalog;

struct afs_catalog_key {
	char *key;
	struct afs_object_info info;
};

/* All that a listing found in [from, to). */
struct afs_catalog_page {
	const char *scope, *from, *to;
	int64_t asked_us;
	const GArray *keys; /* of struct afs_catalog_key, in order */
};

/* The clock of the catalog's times. */
int64_t afs_catalog_now_us(void);

int afs_catalog_open(const char *cache_dir, const char *bucket_identity, int64_t ttl_ms,
		     struct afs_catalog **ret, struct afs_error *err);
void afs_catalog_free(struct afs_catalog *catalog);

/* What was noted or dropped since the page was asked for stays so. */
void afs_catalog_add_page(struct afs_catalog *catalog, const struct afs_catalog_page *page);
void afs_catalog_note_put(struct afs_catalog *catalog, const char *key, const struct afs_object_info *info);
/* Marks [from, to) as gone, and keeps the directory parent in being. */
void afs_catalog_note_removal(struct afs_catalog *catalog, const char *from, const char *to,
			      const char *parent);
void afs_catalog_drop(struct afs_catalog *catalog, const char *from, const char *to);

void afs_catalog_begin(struct afs_catalog *catalog);
/* False if the database failed meanwhile, so that keys may have been missed. */
bool afs_catalog_end(struct afs_catalog *catalog);
/* Whether the database has not failed since _begin(). */
bool afs_catalog_is_sound(const struct afs_catalog *catalog);

/* The end of the span of scope that holds position, for the caller to free; NULL if there is none that was
 * asked for at since_us or later. */
char *afs_catalog_span_end(struct afs_catalog *catalog, const char *scope, const char *position,
			   int64_t since_us, int64_t *ret_asked_us);
/* Visits the keys in [from, to) in order, until visit returns false. */
void afs_catalog_scan(struct afs_catalog *catalog, const char *from, const char *to,
		      bool (*visit)(void *arg, const char *key, const struct afs_object_info *info),
		      void *arg);
