/* What is due for a session, and what tiering it would cost. Makes no request. */
#pragma once

#include "base/settings.h"
#include "lifecycle/census.h"
#include "lifecycle/retire.h"

/* The settings as they apply to one id. */
struct afs_policy {
	int64_t tier_after_ms, expire_after_ms, drop_history_after_ms;
	const char *tier_class; /* borrowed from the settings */
	bool only_if_cheaper;
};

struct afs_policy afs_policy_of(const struct afs_settings *settings, const char *session);

struct afs_due {
	bool expire;
	/* If it is not to expire, or turns out to be kept: */
	bool collect, tier, drop_history; /* each only if it has not been done since the last access */
	const char *storage_class;        /* that its large packs belong in; NULL leaves them */
	uint64_t tier_bytes_min;          /* smaller packs would not earn their move back */
	bool would_not_pay;               /* the only reason that it is not tiered */
	int64_t idle_ms;
	int64_t remaining_ms; /* until it expires; a year if it never does */
};

/* For a live session. */
struct afs_due afs_policy_judge(const struct afs_policy *policy, const struct afs_sighting *sighting,
				int64_t now_ms);

/* For some packs, from their session's last access until it expires. */
struct afs_tiering_cost {
	double tiered_usd, untiered_usd;
};

/* False if the class's price is not known. */
bool afs_tiering_cost(const struct afs_due *due, struct afs_retire_amount packs,
		      struct afs_tiering_cost *ret);
