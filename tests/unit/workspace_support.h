/* A workspace on a local store in a scratch directory, with no threads and no cache. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "workspace/files.h"

#define SESSION "test"
#define CALL (&(struct afs_call){ .may_wait = true })
#define HOLDING_CALL (&(struct afs_call){ .may_wait = true, .hold = true })

struct rig {
	const void *row; /* the test's initial state */
	char *dir, *state_dir;
	struct afs_store *store;
	struct afs_workspace_config config; /* for the next opening */
	struct afs_workspace *ws;
};

#define RIG_ROW(name, test, row) ((struct CMUnitTest){ name, test, rig_setup, rig_teardown, (void *)(row) })
#define RIG_TEST(test) RIG_ROW(#test, test, NULL)

/* Also shrinks pages and deltas, so that a few files make a deep tree and many checkpoints. */
int rig_setup(void **state);
int rig_teardown(void **state);

void rig_open(struct rig *rig);
/* Closes the session and opens it again. */
void rig_reopen(struct rig *rig);
/* Drops the workspace unsaved and opens it again, which replays the journal. */
void rig_crash(struct rig *rig);

uint64_t rig_create(struct rig *rig, struct afs_call *call, uint64_t dir, const char *name, uint32_t mode);
