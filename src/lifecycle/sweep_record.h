/* The last sweep of each store and shard, kept in the state directory for monitoring. */
#pragma once

#include "store/store.h"

/* Replaces the record with result, to which it adds "store", "endpoint", "shard", "ok", "ended_ms",
 * "duration_ms" and "succeeded_ms". The last is carried over from the old record after a failure. */
int afs_sweep_record_write(const char *state_dir, const struct afs_store *store, const char *shard, bool ok,
			   int64_t duration_ms, json_t *result, struct afs_error *err);
/* A new array. A damaged record is left out, until the next sweep replaces it. */
json_t *afs_sweep_records_read(const char *state_dir);
