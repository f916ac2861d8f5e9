/* Fills the catalog from the store: a page when somebody needs it, and flat pages ahead of a program that
 * walks the tree. Those are paid for by the entries that it reads, so that no `ls` lists a whole bucket. Keys
 * are the bucket's own. Thread-safe. */
#pragma once

#include "shared/catalog.h"
#include "shared/listings.h"

struct afs_lister;

/* What a caller lacks. */
struct afs_gap {
	const char *directory;
	char *from;
	bool is_mid_directory;  /* a flat page did not reach its end, so its subdirectories may be huge */
	unsigned pages_awaited; /* starts at 0 for each call */
};

/* Borrows the store, the catalog and the store's prefix in the bucket. */
struct afs_lister *afs_lister_new(const struct afs_listings_config *config, struct afs_catalog *catalog,
				  const char *prefix);
void afs_lister_free(struct afs_lister *lister);

/* Counts the pages that have arrived. Read it before looking in the catalog. */
uint64_t afs_lister_progress(struct afs_lister *lister);
/* Returns once the catalog is worth another look, which is at once if there has been progress. */
int afs_lister_fill(struct afs_lister *lister, struct afs_call *call, struct afs_gap *gap, uint64_t progress);
/* Notes that entries of a directory were read, from its start or not. */
void afs_lister_note_reading(struct afs_lister *lister, const char *directory, bool from_start,
			     unsigned entries);
