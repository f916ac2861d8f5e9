/* What one operation does, in the form that the journal stores. Applying a change is the only way the
 * tree is modified, so replaying a journal runs the same code as making it did. */
#pragma once

#include "workspace/ranges.h"
#include "workspace/table.h"

/* All that differs from a commit. */
struct afs_changes {
	struct afs_table *records;
	GTree *ranges;
	struct afs_usage usage; /* totals, not differences */
};

/* These append one item to a change. */
void afs_change_set(GByteArray *change, struct afs_bytes key, struct afs_bytes value);
void afs_change_delete(GByteArray *change, struct afs_bytes key);
/* The range takes the next bytes of the change's payload. */
void afs_change_write(GByteArray *change, uint64_t ino, uint64_t start, uint64_t end);
void afs_change_hole(GByteArray *change, uint64_t ino, uint64_t start, uint64_t end);
void afs_change_usage(GByteArray *change, const struct afs_usage *usage);

bool afs_change_is_valid(struct afs_bytes change, uint64_t payload_size);
/* change must be valid. */
void afs_change_apply(struct afs_bytes change, uint64_t payload_position, struct afs_changes *changes);
