/* The keys that sign requests: found in the first source that has some, and looked for again when they near
 * their expiry or are refused. Thread-safe. One caller at a time asks the sources, with no lock held, and
 * only callers that have no usable keys wait for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

/* Immutable and reference-counted. */
struct afs_keys {
	char *id, *secret;
	char *token;        /* or NULL */
	char *origin;       /* for messages, as in "the keys from ORIGIN" */
	int64_t expires_ms; /* since 1970; 0: never */
};

/* Trims each part, and refuses those that are missing or could not be sent in a header. */
int afs_keys_new(const struct afs_keys *parts, struct afs_keys **ret, struct afs_error *err);
void afs_keys_unref(struct afs_keys *keys);
AFS_DEFINE_AUTO(afs_keys, afs_keys_unref)

struct afs_key_query {
	char **env;
	const char *profile; /* as the user named it in an option, or NULL */
	const char *region, *ca_bundle;
	const char *directory; /* where relative paths start, since a daemon leaves it */
	bool instance_metadata;
	const _Atomic bool *aborted;
	const _Atomic int64_t *clock_offset_ms; /* the store's clock less ours; NULL for none */
};

/* By the store's clock, which is the one that keys expire by. */
int64_t afs_key_query_now_ms(const struct afs_key_query *query);

/* Returns 1 and sets *ret, 0 to leave it to the next source, or an error that ends the search. */
typedef int afs_key_source(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err);

/* AWS's sources in AWS's order, ending in NULL. */
extern afs_key_source *const afs_aws_key_sources[];

struct afs_credentials;

/* Copies query's env and profile, fills in its directory and borrows the rest. The sources are not asked
 * until keys are needed. */
struct afs_credentials *afs_credentials_new(afs_key_source *const *sources,
					    const struct afs_key_query *query);
/* Waits for a renewal in progress, which the query's aborted ends. */
void afs_credentials_free(struct afs_credentials *credentials);
AFS_DEFINE_AUTO(afs_credentials, afs_credentials_free)

/* The caller unrefs *ret. -EACCES: no source has keys. -EAGAIN: their source is down. */
int afs_credentials_get(struct afs_credentials *credentials, struct afs_keys **ret, struct afs_error *err);
/* Asks the sources again. True if there are now other keys than refused, so that a second try may succeed. */
bool afs_credentials_reload(struct afs_credentials *credentials, const struct afs_keys *refused);
/* Of the keys in hand, or 0. Asks no source. */
int64_t afs_credentials_expiry_ms(struct afs_credentials *credentials);
