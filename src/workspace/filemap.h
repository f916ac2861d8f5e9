/* Where each byte of a file is now: in the journal, in a frame, or nowhere. */
#pragma once

#include "workspace/txn.h"

enum afs_segment_kind {
	AFS_SEGMENT_HOLE,
	AFS_SEGMENT_STAGED,
	AFS_SEGMENT_STORED
};

struct afs_segment {
	enum afs_segment_kind kind;
	uint64_t start, end;
	uint64_t position;                 /* in the generation's file, or in the frame */
	struct afs_generation *generation; /* if staged */
	const struct afs_ref *frame;       /* if stored; good during the visit */
};

/* A result other than 0 ends the walk, which returns it. */
typedef int (*afs_segment_visit)(void *arg, const struct afs_segment *segment);

/* Visits segments that cover [start, end) exactly, in order. */
int afs_filemap_walk(struct afs_txn *txn, uint64_t ino, uint64_t start, uint64_t end, afs_segment_visit visit,
		     void *arg);

/* How much of [start, end) is not a hole. */
int afs_filemap_count(struct afs_txn *txn, const struct afs_inode *inode, uint64_t start, uint64_t end,
		      uint64_t *ret);
/* The first offset from start on that is in a hole, or is not; the file's size if there is none. */
int afs_filemap_find(struct afs_txn *txn, const struct afs_inode *inode, uint64_t start, bool hole,
		     uint64_t *ret);
/* Adds to the change that [start, end) becomes a hole, and accounts for it in inode and the totals. */
int afs_filemap_punch(struct afs_txn *txn, struct afs_inode *inode, uint64_t start, uint64_t end);
