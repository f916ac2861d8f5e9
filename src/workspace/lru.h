/* Things made from frames, kept in memory within a budget. Thread-safe. */
#pragma once

#include "workspace/frame.h"

struct afs_lru;
typedef void *(*afs_lru_ref)(void *item);

/* Items are reference-counted through these two. */
struct afs_lru *afs_lru_new(size_t budget_bytes, afs_lru_ref ref, GDestroyNotify unref);
void afs_lru_free(struct afs_lru *lru);

/* A new reference, or NULL. */
void *afs_lru_get(struct afs_lru *lru, const struct afs_ref *ref);
void afs_lru_put(struct afs_lru *lru, const struct afs_ref *ref, void *item, size_t size);
void afs_lru_clear(struct afs_lru *lru);
