/* Puts placeholders for access keys, and for the operator's internal names and addresses, in what a model is
 * shown. Threads: one at a time. */
#pragma once

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

struct afs_output_guard;

/* names and ranges end with NULL. -EINVAL: one of ranges is none. */
int afs_output_guard_new(char *const *names, char *const *ranges, struct afs_output_guard **ret,
			 struct afs_error *err);
void afs_output_guard_free(struct afs_output_guard *guard);
AFS_DEFINE_AUTO(afs_output_guard, afs_output_guard_free)

/* Takes value for a key if the variable's name suggests one. */
void afs_output_guard_learn(struct afs_output_guard *guard, const char *name, const char *value);
/* The bytes [from, to) of text, rewritten. The rest shows what they are part of. The caller frees the result.
 */
GString *afs_output_guard_excerpt(const struct afs_output_guard *guard, struct afs_bytes text, size_t from,
				  size_t to);
/* Rewrites each string in value, which may be NULL. Adds {"field", "kind", "placeholder", "count"} to the
 * array report for each kind that it replaced. */
void afs_output_guard_apply(const struct afs_output_guard *guard, const char *field, json_t *value,
			    json_t *report);
