/* Deletes the objects of one session that nothing can reach any more.
 *
 * It works from one confirmed entry, however old. Every later entry names only what that one retains, or
 * newer objects, so it needs no lock and may be paused for any time. */
#pragma once

#include "workspace/entry.h"
#include "workspace/inventory.h"

struct afs_collection {
	struct afs_reader *reader;
	/* A tombstone, or an entry with a manifest. Nothing of a later epoch or number is deleted. */
	const struct afs_entry *confirmed;
	/* If confirmed is closed or a tombstone, it may be taken at any time. Otherwise only that entry's
	 * writer may collect, and takes it first: then no pack in it belongs to a commit that is still being
	 * made. */
	struct afs_inventory *inventory;
	bool listed_after; /* inventory was taken once confirmed existed, so its pins will do */
	bool dry_run;
	bool (*stopped)(void *arg); /* may be NULL; true ends it with -ECANCELED */
	void *arg;
};

struct afs_collected {
	uint64_t objects, bytes; /* deleted */
	uint64_t pins_removed, pins_left;
};

/* Fills in the inventory's items. Any fault before the deleting starts means that nothing is deleted.
 * -ESTALE may only mean that a later collection has been at work. */
int afs_collect(const struct afs_collection *collection, struct afs_collected *ret, struct afs_error *err);
/* Takes the inventory and collects, for an entry that is closed or a tombstone. With dry_run the entry need
 * not be in the store. */
int afs_collect_ended(struct afs_reader *reader, const char *session, const struct afs_entry *ended,
		      bool dry_run, struct afs_inventory **ret_inventory, struct afs_collected *ret,
		      struct afs_error *err);
