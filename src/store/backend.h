/* What the implementations of a store share. Nothing outside src/store/ needs it. */
#pragma once

#include "store/store.h"

/* Takes url and identity. */
void afs_store_init(struct afs_store *store, const struct afs_store_ops *ops, char *url, char *identity);
void afs_store_count(struct afs_store *store, struct afs_store_stats more);
/* -ECANCELED once the store has been aborted. */
int afs_store_check_running(const struct afs_store *store, struct afs_error *err);
/* -EINVAL or -ENAMETOOLONG for a key that could name something outside the store, or that S3 cannot hold. */
int afs_store_check_key(const char *key, struct afs_error *err);

/* 1 if the object has that ETag, and 0 if it is gone. -ESTALE: another version is there. */
int afs_store_find_version(struct afs_store *store, const char *key, const char *etag, struct afs_error *err);

/* Reads until buffer is full or the source ends. Returns how many bytes that was. */
ssize_t afs_source_fill(const struct afs_source *source, void *buffer, size_t size, struct afs_error *err);
/* An empty array that owns its struct afs_bucket_rule. */
GArray *afs_bucket_rules_new(void);

#define AFS_S3_SCHEME "s3://"

int afs_s3_store_open(const struct afs_store_config *config, struct afs_store **ret, struct afs_error *err);
int afs_local_store_open(const char *path, struct afs_store **ret, struct afs_error *err);
