/* What becomes of journalled work: it is replayed onto its session, or else rescued. */
#pragma once

#include "workspace/chain.h"

struct afs_rescue {
	struct afs_reader *reader;
	const char *session;
	const char *state_dir;
	bool single_writer;
};

/* Commits chain to the fork SESSION.rescue-EPOCH, or if the commit that it builds on is gone, writes its
 * files under STATE_DIR/rescued. Safe to repeat after a failure or a crash. Adds to *outcome, which
 * starts as NULL and which the caller frees even after a failure, where any work went but into the session.
 */
int afs_rescue(const struct afs_rescue *rescue, GPtrArray *chain, char **outcome, struct afs_error *err);

/* Settles the journals that a dead process left. Those that follow the writer's commit are replayed, and
 * failing at that is an error. The others are rescued; where that fails they stay, and the outcome says so.
 * With a NULL writer all are rescued. */
int afs_recover(const struct afs_rescue *rescue, GPtrArray *chains, struct afs_writer *writer, char **outcome,
		struct afs_error *err);
