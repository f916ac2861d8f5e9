/* What an object or a record is called inside the cache: a SHA-256 digest in hex, so that no key can
 * reach another's entry, or a path outside the folder. */
#pragma once

#include <stdbool.h>

#define AFS_CACHE_ID_LENGTH 64

struct afs_cache_id {
	char text[AFS_CACHE_ID_LENGTH + 1];
};

struct afs_cache_id afs_cache_id_of_object(const char *store_identity, const char *key);
struct afs_cache_id afs_cache_id_of_record(const char *store_identity, const char *name);
bool afs_cache_id_parse(const char *text, struct afs_cache_id *ret);
