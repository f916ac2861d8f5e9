/* An object store: a local directory or an S3 bucket. Keys are relative to the store's prefix.
 *
 * Every call blocks, is thread-safe and has a deadline. Passing faults are retried inside, so callers see:
 *   -EAGAIN     the store is unreachable or overloaded. A write may have happened, or may yet happen.
 *   -EACCES     the credentials were refused.
 *   -ENXIO      the bucket does not exist. Never -ENOENT, which means that a key does not.
 *   -EPROTO     the server cannot be trusted or understood: a bad certificate, the wrong region, not S3.
 *   -ECANCELED  afs_store_abort() was called.
 * Any of them may follow an earlier attempt whose reply was lost, so none proves that a write did not happen.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "store/latency.h"

/* A key is at most this many bytes, and none of its segments is "." or "..". A local store also refuses empty
 * segments (-EINVAL), and `a` beside `a/b` (-EISDIR, -ENOTDIR). */
#define AFS_KEY_MAX 1024

struct afs_object_info {
	uint64_t size;       /* of the whole object */
	int64_t modified_ms; /* by the store's clock */
	char etag[128];      /* opaque, without quotes */
	char storage_class[32];
};

struct afs_get {
	uint64_t offset;
	uint64_t length; /* 0: to the end */
	const char *if_match;
};

struct afs_put {
	bool create_only;
	/* MinIO before September 2025 lets this pass when the key is missing. -EOPNOTSUPP on OSS and COS. */
	const char *if_match;
	const char *content_type;
	const char *storage_class;
};

struct afs_list {
	const char *prefix;
	const char *start_after; /* only names that sort after it, folded ones too */
	bool directories; /* fold keys at the next '/' into one name that ends in '/' and has no info */
	uint64_t limit;   /* 0: all */
	/* Called in bytewise order, once a key, with the whole key. A negative result ends the listing with
	 * that error, which visit has put in err. It may call the store. */
	int (*visit)(void *arg, const char *key, const struct afs_object_info *info, struct afs_error *err);
	void *arg;
};

#define AFS_PART_SIZE (8 * AFS_MIB)
#define AFS_EXTRA_PART_BYTES (64 * AFS_MIB) /* enough to fill a fast link */

/* The content of an upload, read once from start to end. */
struct afs_source {
	/* Returns how many bytes it put in buffer, 0 at the end, or a negative errno that it has put in err.
	 */
	ssize_t (*read)(void *arg, void *buffer, size_t size, struct afs_error *err);
	void *arg;
	uint64_t expected_size; /* 0 if unknown, which limits an object in S3 to 78 GiB */
	/* Unless this is 0, parts go side by side, as long as the store's uploads hold no more than this
	 * beyond one part each. read then runs on any thread, one call at a time, and once more when all
	 * parts are in. */
	uint64_t extra_bytes;
};

/* A multipart upload that was neither completed nor aborted. It may still be running. */
struct afs_open_upload {
	const char *key, *id;
	int64_t started_ms; /* by the store's clock */
	bool is_undated;    /* the server does not say, and started_ms is now */
};

struct afs_version {
	const char *key, *id;
	bool is_current, is_delete_marker;
	struct afs_object_info info; /* a delete marker has only a time */
};

/* As the visit of struct afs_list, but in no set order. */
typedef int afs_upload_visitor(void *arg, const struct afs_open_upload *upload, struct afs_error *err);
typedef int afs_version_visitor(void *arg, const struct afs_version *version, struct afs_error *err);

/* An enabled lifecycle rule of the bucket that can match keys of the store. */
struct afs_bucket_rule {
	char *id;
	char *prefix;   /* relative to the store's */
	bool needs_tag; /* agentfs tags nothing */
	bool expires_objects, expires_old_versions;
	char **classes; /* that it moves current objects to; never NULL */
};

/* Requests as a provider would bill them: each attempt counts. */
struct afs_store_stats {
	uint64_t gets, heads, puts, lists, deletes;
	uint64_t retries;
	uint64_t bytes_read, bytes_written;
};

void afs_store_stats_add(struct afs_store_stats *total, struct afs_store_stats more);
/* A new object of the counts by verb. */
json_t *afs_json_requests(const struct afs_store_stats *stats);

struct afs_store;

/* The options of get and put may not be NULL. */
struct afs_store_ops {
	/* Shorter than asked only where the object ends. ret_info may be NULL.
	 * -ENOENT: no such key. -ERANGE: offset is at or past the end, and not 0. -ESTALE: if_match failed.
	 */
	int (*get)(struct afs_store *store, const char *key, const struct afs_get *get, GBytes **ret,
		   struct afs_object_info *ret_info, struct afs_error *err);
	int (*head)(struct afs_store *store, const char *key, struct afs_object_info *ret,
		    struct afs_error *err);
	/* Atomic, and durable on success. ret_info may be NULL. -EEXIST: create_only met an object.
	 * -ESTALE: if_match failed. In both cases the object may be this call's own earlier attempt. */
	int (*put)(struct afs_store *store, const char *key, struct afs_bytes body, const struct afs_put *put,
		   struct afs_object_info *ret_info, struct afs_error *err);
	/* Succeeds for keys that are already gone. */
	int (*remove)(struct afs_store *store, const char *const *keys, size_t count, struct afs_error *err);
	/* Succeeds only if the listing is whole. */
	int (*list)(struct afs_store *store, const struct afs_list *list, struct afs_error *err);
	/* The store's clock as last seen, in ms since 1970. Makes no request. */
	int64_t (*now_ms)(struct afs_store *store);
	void (*free)(struct afs_store *store);

	/* The rest may be NULL. The functions of the same names describe them. */
	int64_t (*credentials_expiry_ms)(struct afs_store *store);
	int (*upload)(struct afs_store *store, const char *key, const struct afs_source *source,
		      const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err);
	int (*remove_if_match)(struct afs_store *store, const char *key, const char *etag,
			       struct afs_error *err);
	int (*list_uploads)(struct afs_store *store, const char *prefix, afs_upload_visitor *visit, void *arg,
			    struct afs_error *err);
	int (*abort_upload)(struct afs_store *store, const struct afs_open_upload *upload,
			    struct afs_error *err);
	int (*set_class)(struct afs_store *store, const char *key, const char *storage_class,
			 struct afs_error *err);
	int (*list_versions)(struct afs_store *store, const char *prefix, afs_version_visitor *visit,
			     void *arg, struct afs_error *err);
	int (*is_versioned)(struct afs_store *store, struct afs_error *err);
	int (*read_rules)(struct afs_store *store, GArray *rules, struct afs_error *err);
};

/* The first member of each implementation. */
struct afs_store {
	const struct afs_store_ops *ops;
	char *url;      /* for people: s3://BUCKET/PREFIX, or an absolute path */
	char *identity; /* the same for every spelling of one store, and different for another endpoint */
	char *origin;   /* the server that it talks to, as SCHEME://HOST[:PORT]; NULL for a directory */
	bool is_local;
	/* Lines of NAME=VALUE, each ended by NUL, for the settings that open it again. They hold no secret.
	 */
	GString *settings;
	_Atomic int64_t patience_ms; /* how long a call goes on retrying without progress */
	_Atomic bool aborted;
	GMutex stats_lock;
	struct afs_store_stats stats; /* stats_lock */
	struct afs_latency latency[AFS_VERBS];
};

struct afs_store_config {
	const char *url; /* s3://BUCKET[/PREFIX], or a directory */
	/* NULL takes each from the AWS_* variables, then the AWS files. */
	const char *endpoint, *region, *profile;
	const char *addressing; /* "path" or "virtual" */
	const char *ca_bundle;
	const char *provider;          /* "standard", "oss" or "cos"; NULL goes by the endpoint */
	const char *sse, *sse_kms_key; /* "s3" or "kms", which a key implies; NULL leaves it to the bucket */
	bool instance_metadata;        /* the last source of credentials, if true */
};

/* Makes no request and starts no thread. Patience starts at a few seconds, so a wrong setting fails fast. */
int afs_store_open(const struct afs_store_config *config, struct afs_store **ret, struct afs_error *err);
void afs_store_free(struct afs_store *store);
AFS_DEFINE_AUTO(afs_store, afs_store_free)

/* Adds a line to store->settings, where a later one beats an earlier. A NULL value adds none. */
void afs_store_note_setting(struct afs_store *store, const char *name, const char *value);

/* Makes running and later calls fail soon, so that a daemon can stop during an outage. */
void afs_store_abort(struct afs_store *store);
struct afs_store_stats afs_store_read_stats(struct afs_store *store);
/* When the keys in use expire, in ms since 1970; 0 if they do not, or none are in use. Makes no request. */
int64_t afs_store_credentials_expiry_ms(struct afs_store *store);

/* A put of any size that holds one part in memory: 8 MiB, or a 10,000th of the expected size if that is more.
 * The conditions are judged at the end. A failure leaves the key as it was, or wholly replaced. */
int afs_store_upload(struct afs_store *store, const char *key, const struct afs_source *source,
		     const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err);
/* One attempt with no look first, so a store that ignores the condition removes whatever is there. */
int afs_store_remove_if_match(struct afs_store *store, const char *key, const char *etag,
			      struct afs_error *err);
/* Removes the object if it has that ETag. Every attempt looks first and then sends the condition too, which
 * some servers ignore: on those, what is written between the two requests is removed. -ESTALE: another
 * version is there, and stays. */
int afs_store_remove_version(struct afs_store *store, const char *key, const char *etag,
			     struct afs_error *err);
/* A local store has none: it clears its own unfinished writes. */
int afs_store_list_uploads(struct afs_store *store, const char *prefix, afs_upload_visitor *visit, void *arg,
			   struct afs_error *err);
/* Succeeds if the upload is already gone. */
int afs_store_abort_upload(struct afs_store *store, const struct afs_open_upload *upload,
			   struct afs_error *err);
/* Copies an object of at most 5 GiB onto itself inside the server, unless it has that class. Its time and
 * ETag may change. A local store has one class, and only checks that the object exists. -ENOENT: no such key.
 * -EINVAL: no such class. -ESTALE: it was replaced meanwhile. */
int afs_store_set_class(struct afs_store *store, const char *key, const char *storage_class,
			struct afs_error *err);
/* All that is stored under prefix, deleted and replaced objects included. Without versioning, each object is
 * one current version. -EOPNOTSUPP: the server cannot say. */
int afs_store_list_versions(struct afs_store *store, const char *prefix, afs_version_visitor *visit,
			    void *arg, struct afs_error *err);
/* Returns whether the bucket may hold old versions: its versioning is on, or has been. */
int afs_store_is_versioned(struct afs_store *store, struct afs_error *err);
/* The caller unrefs *ret, an array of struct afs_bucket_rule. */
int afs_store_read_rules(struct afs_store *store, GArray **ret, struct afs_error *err);

static inline int afs_store_get(struct afs_store *store, const char *key, const struct afs_get *get,
				GBytes **ret, struct afs_object_info *ret_info, struct afs_error *err)
{
	return store->ops->get(store, key, get, ret, ret_info, err);
}

static inline int afs_store_head(struct afs_store *store, const char *key, struct afs_object_info *ret,
				 struct afs_error *err)
{
	return store->ops->head(store, key, ret, err);
}

static inline int afs_store_put(struct afs_store *store, const char *key, struct afs_bytes body,
				const struct afs_put *put, struct afs_object_info *ret_info,
				struct afs_error *err)
{
	return store->ops->put(store, key, body, put, ret_info, err);
}

static inline int afs_store_remove(struct afs_store *store, const char *const *keys, size_t count,
				   struct afs_error *err)
{
	return store->ops->remove(store, keys, count, err);
}

static inline int afs_store_remove_key(struct afs_store *store, const char *key, struct afs_error *err)
{
	return afs_store_remove(store, &key, 1, err);
}

static inline int afs_store_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	return store->ops->list(store, list, err);
}

static inline int64_t afs_store_now_ms(struct afs_store *store)
{
	return store->ops->now_ms(store);
}
