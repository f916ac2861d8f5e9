/* The objects that commits name, and which of them the store has whole. */
#pragma once

#include "store/store.h"
#include "workspace/frame.h"

struct afs_fsck_objects;

struct afs_fsck_objects *afs_fsck_objects_new(void);
void afs_fsck_objects_free(struct afs_fsck_objects *objects);
AFS_DEFINE_AUTO(afs_fsck_objects, afs_fsck_objects_free)

/* With read, the frame's bytes are to be checked too. Calls may overlap. */
void afs_fsck_objects_add(struct afs_fsck_objects *objects, const struct afs_ref *ref, bool read);
/* 1 if any is damaged. */
int afs_fsck_objects_check(struct afs_fsck_objects *objects, struct afs_store *store, struct afs_error *err);
/* After the check: what is wrong with the frame, or NULL. The caller frees it. */
char *afs_fsck_objects_damage(const struct afs_fsck_objects *objects, const struct afs_ref *ref);
