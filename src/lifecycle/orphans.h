/* Ids that have neither a live object nor a mark. A crash, a paused writer or a late request can leave
 * objects under one, and no other listing leads there. */
#pragma once

#include "store/store.h"

/* Returns false if the id is deleted and has only openings and tombstones. */
int afs_orphan_has_remains(struct afs_store *store, const char *id, struct afs_error *err);
