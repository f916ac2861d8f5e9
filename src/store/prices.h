/* What AWS charges in us-east-1, in US dollars. Other providers differ, so these are estimates. */
#pragma once

#include "store/store.h"

struct afs_class_price {
	const char *name;
	double gib_month, write, read; /* a request each */
	int minimum_days;              /* billed even if the object goes sooner */
};

/* NULL for a class whose price is not known. */
const struct afs_class_price *afs_class_price_find(const char *name);

/* For keeping bytes in the class that long. */
double afs_storage_usd(const struct afs_class_price *price, uint64_t bytes, int64_t duration_ms);
/* For the store's requests so far, at the standard class's prices. 0 for a local store. */
double afs_requests_usd(const struct afs_store *store, const struct afs_store_stats *stats);
