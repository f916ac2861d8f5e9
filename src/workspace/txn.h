/* One file operation. It runs under the workspace's lock, reads the tree, gathers a change and commits it.
 * When it needs a page from the store, or room to write, it returns -EWOULDBLOCK having changed nothing; the
 * lock is dropped for the wait, and it starts again. It does not see its own change. */
#pragma once

#include "workspace/internal.h"
#include "workspace/tree.h"

struct afs_txn {
	struct afs_workspace *ws;
	struct afs_call *call;
	struct afs_view view;
	GByteArray *change;
	struct afs_usage usage;
	bool frees; /* it deletes, so it must work when all else is refused for lack of room */
	bool needs_room;
};

void afs_txn_begin(struct afs_txn *txn, struct afs_workspace *ws, struct afs_call *call);
/* Waits, if *rc asks for that, and says whether to start again. Otherwise ends the transaction. */
bool afs_txn_again(struct afs_txn *txn, int *rc);

/* Yields step(txn, ...). */
#define AFS_ATOMICALLY(ws, call, step, ...)                                                                  \
	({                                                                                                   \
		struct afs_txn txn_;                                                                         \
		int rc_;                                                                                     \
		afs_txn_begin(&txn_, (ws), (call));                                                          \
		do                                                                                           \
			rc_ = step(&txn_, ##__VA_ARGS__);                                                    \
		while (afs_txn_again(&txn_, &rc_));                                                          \
		rc_;                                                                                         \
	})

void afs_txn_put_inode(struct afs_txn *txn, const struct afs_inode *inode);
/* -EDQUOT if the session may not grow to usage. */
int afs_txn_check_quota(struct afs_txn *txn, struct afs_usage usage);
/* Journals and applies the change. payload holds the bytes of its writes. */
int afs_txn_commit_data(struct afs_txn *txn, struct afs_bytes payload);

static inline int afs_txn_commit(struct afs_txn *txn)
{
	return afs_txn_commit_data(txn, afs_bytes_of_text(""));
}
