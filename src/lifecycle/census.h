/* Joins the listings of live/ and marks/, holding only a window of each. */
#pragma once

#include "workspace/marks.h"

/* What the listings say of one id. Dates are by the store's clock, and 0 where there is no object. They may
 * be out of date, so they only choose which sessions to look at. */
struct afs_sighting {
	char id[AFS_SESSION_ID_MAX + 1];
	int64_t accessed_ms;
	int64_t marked_ms[AFS_MARKS];
};

/* As the visit of struct afs_list. */
typedef int afs_sighting_visitor(void *arg, const struct afs_sighting *sighting, struct afs_error *err);

/* Visits each live id once, and each other id that has a mark. Ends at the first listing that fails. */
int afs_census(struct afs_store *store, afs_sighting_visitor *visit, void *arg, struct afs_error *err);
