/* What the pins under a session mean, now that their forks may have moved on. */
#pragma once

#include "workspace/entry.h"

enum afs_pin_state {
	AFS_PIN_UNJUDGED,
	AFS_PIN_NEEDED,    /* the fork uses the commit */
	AFS_PIN_PASSED_ON, /* the child has been deleted, and has forks. They use the commit, unless it was
			      pinned too late and the child was made in another way. */
	AFS_PIN_PENDING,   /* the fork has not been made. It may yet be, if the commit was whole when it was
			      pinned. */
	AFS_PIN_SPENT,     /* nothing will ever use it, so it may go */
};

struct afs_pin {
	const char *key; /* borrowed */
	char child[AFS_SESSION_ID_MAX + 1];
	uint64_t child_epoch;
	struct afs_commit_id commit; /* its number is 0 if the pin has gone since it was listed */
	enum afs_pin_state state;
};

/* The keys of a session's pins. */
int afs_pins_list(struct afs_store *store, const char *session, GPtrArray **ret, struct afs_error *err);
/* A GArray of struct afs_pin, sorted by commit. A pin that makes no sense is an error: it may mean anything.
 */
int afs_pins_read(struct afs_store *store, const GPtrArray *keys, GArray **ret, struct afs_error *err);
/* Sets the pin's state from its child's log. */
int afs_pin_judge(struct afs_store *store, const char *session, struct afs_pin *pin, struct afs_error *err);
