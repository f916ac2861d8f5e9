/* A lock as the bucket holds it: see docs/format.md. */
#pragma once

#include "store/store.h"

struct afs_lock_record {
	bool held;
	char object[AFS_KEY_MAX + 1]; /* its key in the bucket; empty while it is being pruned */
	char owner[40];               /* one struct afs_locks */
	char holder[128];             /* for people */
	char nonce[40];               /* of the last write that was read or tried */
	int64_t taken_ms, lease_ms;
	struct afs_object_info stored; /* the ETag is empty if there is no record */
};

/* What comes before store's keys in the bucket: empty, or ends in '/'. The caller frees it. */
char *afs_prefix_in_bucket(const struct afs_store *store, const struct afs_store *bucket);

/* Leaves record as it is if body makes no sense. */
void afs_lock_record_parse(struct afs_bytes body, struct afs_lock_record *record);
/* A missing record, or one that makes no sense, reads as free. */
int afs_lock_record_read(struct afs_store *bucket, const char *object, struct afs_lock_record *ret,
			 struct afs_error *err);
/* Replaces record->stored, and updates it. -ESTALE: that is no longer what the bucket has. */
int afs_lock_record_write(struct afs_store *bucket, struct afs_lock_record *record, struct afs_error *err);
/* 0 if it is free or has lapsed. */
int64_t afs_lock_record_left_ms(struct afs_store *bucket, const struct afs_lock_record *record);
/* Removes the long unused among some of the records, taking each as claim first. Ends early once *stop is
 * set. */
int afs_lock_records_prune(struct afs_store *bucket, const struct afs_lock_record *claim,
			   const _Atomic bool *stop, struct afs_error *err);
