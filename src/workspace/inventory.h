/* The objects that one session owns, as a listing found them. */
#pragma once

#include "store/store.h"
#include "workspace/frame.h"

struct afs_item {
	enum afs_object_kind kind;
	uint64_t number;  /* a pack's epoch, or an entry's number */
	struct afs_id id; /* a pack's */
	uint64_t size;
	const char *storage_class; /* interned */

	/* What a collection learns: */
	bool reached;
	bool lasting; /* reached from a snapshot or a pin, which time will not drop */
	bool deleted;
};

struct afs_inventory {
	char *session;
	GArray *items;     /* sorted */
	GPtrArray *pins;   /* their keys */
	GPtrArray *strays; /* keys that we did not make, which no collection deletes */
};

int afs_inventory_take(struct afs_store *store, const char *session, struct afs_inventory **ret,
		       struct afs_error *err);
void afs_inventory_free(struct afs_inventory *inventory);
AFS_DEFINE_AUTO(afs_inventory, afs_inventory_free)

/* NULL if the object is another session's, or was not listed. */
struct afs_item *afs_inventory_find(const struct afs_inventory *inventory, const struct afs_ref *ref);
/* The caller frees it. */
char *afs_item_key(const struct afs_inventory *inventory, const struct afs_item *item);

/* An opening or a tombstone. These fence old writers off, and so are never deleted. */
bool afs_item_is_fence(const struct afs_item *item);
