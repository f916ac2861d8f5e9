/* Where a session's objects live in a store. The caller frees each key. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define AFS_FORMAT_VERSION 1
#define AFS_OWN_PREFIX "_agentfs/"
#define AFS_SESSIONS_PREFIX AFS_OWN_PREFIX "sessions/"
#define AFS_LIVE_PREFIX AFS_OWN_PREFIX "live/"

/* 128 random bits. */
struct afs_id {
	uint8_t bytes[16];
};

struct afs_id afs_id_new(void);

static inline bool afs_id_equal(struct afs_id a, struct afs_id b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

/* What all of a session's own keys start with. */
char *afs_session_root(const char *session);
/* folder is "log", "packs" or "pins". The result ends in '/'. */
char *afs_session_prefix(const char *session, const char *folder);
char *afs_log_key(const char *session, uint64_t number);
char *afs_pack_key(const char *session, uint64_t epoch, struct afs_id id);
char *afs_pin_key(const char *session, const char *child, uint64_t child_epoch);
char *afs_live_key(const char *session);

/* False for a key that we did not make. */
bool afs_log_key_parse(const char *key, uint64_t *ret_number);
bool afs_pack_key_parse(const char *key, uint64_t *ret_epoch, struct afs_id *ret_id);
