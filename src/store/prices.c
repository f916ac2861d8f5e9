#include "store/prices.h"

#include "base/settings.h"

#define MONTH_DAYS 30

static const struct afs_class_price prices[] = {
	{ "STANDARD", 0.023, 0.005 / 1000, 0.0004 / 1000, 0 },
	{ "STANDARD_IA", 0.0125, 0.01 / 1000, 0.001 / 1000, 30 },
	{ "GLACIER_IR", 0.004, 0.02 / 1000, 0.01 / 1000, 90 },
};

const struct afs_class_price *afs_class_price_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(prices); i++)
		if (g_str_equal(prices[i].name, name))
			return &prices[i];
	return NULL;
}

double afs_storage_usd(const struct afs_class_price *price, uint64_t bytes, int64_t duration_ms)
{
	double days = MAX((double)duration_ms / AFS_DAY_MS, price->minimum_days);

	return (double)bytes / AFS_GIB * price->gib_month * days / MONTH_DAYS;
}

double afs_requests_usd(const struct afs_store *store, const struct afs_store_stats *stats)
{
	const struct afs_class_price *standard = &prices[0];

	if (store->is_local)
		return 0;
	return (double)(stats->puts + stats->lists) * standard->write +
	       (double)(stats->gets + stats->heads) * standard->read;
}
