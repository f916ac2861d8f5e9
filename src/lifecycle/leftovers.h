/* Deleted sessions that still have objects, because forks need them or the deletion was cut short. This works
 * out which are worth another look, for one listing each. Threads: all calls but the last two may overlap. */
#pragma once

#include "lifecycle/census.h"

struct afs_leftovers;

struct afs_leftovers *afs_leftovers_new(struct afs_store *store);

/* Tells of an id that is live or marked as expired, and so may need its parent; or of one that no longer is.
 */
void afs_leftovers_set_present(struct afs_leftovers *leftovers, const char *id, bool present);
bool afs_leftovers_is_present(struct afs_leftovers *leftovers, const char *id);
/* is_settled: all was freed that could be at the time. */
void afs_leftovers_add(struct afs_leftovers *leftovers, const char *id, bool is_settled);
/* For one that turned out not to be deleted. */
void afs_leftovers_forget(struct afs_leftovers *leftovers, const char *id);
/* Returns whether one that was added may have something to free now, and assumes that the caller sees to it.
 * Calls for the same id must not overlap. */
int afs_leftovers_claim(struct afs_leftovers *leftovers, const char *id, struct afs_error *err);

/* The added ids that are still present, sorted. The caller unrefs it. */
GPtrArray *afs_leftovers_ids(struct afs_leftovers *leftovers);
void afs_leftovers_free(struct afs_leftovers *leftovers);
AFS_DEFINE_AUTO(afs_leftovers, afs_leftovers_free)
