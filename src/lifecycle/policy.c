#include "lifecycle/policy.h"

#include "store/prices.h"

#define DEFAULT_CLASS "STANDARD_IA"
#define COLLECT_AFTER_MS AFS_DAY_MS /* unless tiering comes sooner */
#define HORIZON_MS (365 * AFS_DAY_MS)

struct afs_policy afs_policy_of(const struct afs_settings *settings, const char *session)
{
	return (struct afs_policy){
		.tier_after_ms = afs_settings_for(settings, session, "tier_after")->tier_after_ms,
		.expire_after_ms = afs_settings_for(settings, session, "expire_after")->expire_after_ms,
		.drop_history_after_ms =
			afs_settings_for(settings, session, "drop_history_after")->drop_history_after_ms,
		.tier_class = afs_settings_for(settings, session, "tier_class")->tier_class ?: DEFAULT_CLASS,
		.only_if_cheaper = g_strcmp0(afs_settings_for(settings, session, "tier_when")->tier_when,
					     "cheaper") == 0,
	};
}

bool afs_tiering_cost(const struct afs_due *due, struct afs_retire_amount packs, struct afs_tiering_cost *ret)
{
	const struct afs_class_price *standard = afs_class_price_find("STANDARD");
	const struct afs_class_price *price = afs_class_price_find(due->storage_class);

	if (!price)
		return false;
	ret->untiered_usd = afs_storage_usd(standard, packs.bytes, due->idle_ms + due->remaining_ms);
	ret->tiered_usd = afs_storage_usd(standard, packs.bytes, due->idle_ms) +
			  afs_storage_usd(price, packs.bytes, due->remaining_ms) +
			  (double)packs.objects * price->write;
	return true;
}

static void spare_what_would_not_pay(struct afs_due *due)
{
	struct afs_tiering_cost gib, move;

	if (!afs_tiering_cost(due, (struct afs_retire_amount){ .bytes = AFS_GIB }, &gib) ||
	    !afs_tiering_cost(due, (struct afs_retire_amount){ .objects = 1 }, &move))
		return;

	double saved_usd = gib.untiered_usd - gib.tiered_usd;

	due->would_not_pay = saved_usd <= move.tiered_usd;
	if (due->would_not_pay)
		due->storage_class = NULL;
	else
		due->tier_bytes_min = (uint64_t)(move.tiered_usd / saved_usd * AFS_GIB);
}

/* Dates may be in whole seconds, so a mark of the same date may have come before the access. */
static bool is_marked(const struct afs_sighting *sighting, enum afs_mark mark)
{
	return sighting->marked_ms[mark] > sighting->accessed_ms;
}

struct afs_due afs_policy_judge(const struct afs_policy *policy, const struct afs_sighting *sighting,
				int64_t now_ms)
{
	int64_t idle_ms = MAX(now_ms - sighting->accessed_ms, 0);
	bool tiered = is_marked(sighting, AFS_MARK_TIERED), trimmed = is_marked(sighting, AFS_MARK_TRIMMED);
	bool collected = tiered || trimmed || is_marked(sighting, AFS_MARK_COLLECTED);
	bool is_overdue = idle_ms >= policy->expire_after_ms;
	/* One that is overdue and still there to be tiered is kept. */
	bool lasts = is_overdue || policy->expire_after_ms == AFS_NEVER || sighting->marked_ms[AFS_MARK_KEPT];
	struct afs_due due = {
		.expire = is_overdue && !is_marked(sighting, AFS_MARK_KEPT),
		.collect = !collected && idle_ms >= MIN(policy->tier_after_ms, COLLECT_AFTER_MS),
		.drop_history = !trimmed && idle_ms >= policy->drop_history_after_ms,
		.storage_class = idle_ms >= policy->tier_after_ms ? policy->tier_class : NULL,
		.idle_ms = idle_ms,
		.remaining_ms = lasts ? HORIZON_MS : policy->expire_after_ms - idle_ms,
	};

	if (due.storage_class && policy->only_if_cheaper)
		spare_what_would_not_pay(&due);
	due.would_not_pay &= !tiered;
	due.tier = due.storage_class && !tiered;
	return due;
}
