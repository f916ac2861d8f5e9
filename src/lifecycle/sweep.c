#include "lifecycle/sweep.h"

#include <xxhash.h>

#include "base/parallel.h"
#include "lifecycle/leftovers.h"
#include "lifecycle/orphans.h"
#include "lifecycle/prefixes.h"
#include "lifecycle/uploads.h"
#include "workspace/layout.h"

#define BATCH_SESSIONS 4096
#define OUTAGE_FAILURES 16 /* in a row */
/* The listings cannot show that a fork's id has passed to another session, so every leftover is looked at
 * now and then. */
#define REVISIT_MS (7 * AFS_DAY_MS)

/* A sighting with no dates is a plain prefix or an orphan. */
struct task {
	struct afs_sighting sighting;
	struct afs_policy policy;
	struct afs_due due;
	bool is_orphan;
};

struct sweep {
	const struct afs_sweep_config *config;
	struct afs_store *store;
	struct afs_leftovers *leftovers;
	GArray *deletions, *others; /* of struct task */
	GMutex lock;                /* guards the rest while tasks run */
	struct afs_sweep_report *report;
	GHashTable *refused_classes;
	uint64_t deleted; /* what counts towards max_delete */
	uint64_t freed;   /* ids that need their parents no longer */
	unsigned unreachable;
};

static void warn(const struct sweep *sweep, char *message)
{
	if (sweep->config->on_warning)
		sweep->config->on_warning(sweep->config->arg, message);
	g_free(message);
}

static void add_amount(struct afs_retire_amount *sum, struct afs_retire_amount more)
{
	sum->objects += more.objects;
	sum->bytes += more.bytes;
}

static enum afs_sweep_action action_of(const struct afs_retired *result)
{
	switch (result->outcome) {
	case AFS_RETIRE_DELETED:
	case AFS_RETIRE_UNPUBLISHED:
		return AFS_SWEEP_EXPIRED;
	case AFS_RETIRE_CLEARED:
		return AFS_SWEEP_CLEARED;
	case AFS_RETIRE_TIDIED:
		return result->tiered.objects ? AFS_SWEEP_TIERED : AFS_SWEEP_TIDIED;
	default:
		return result->plain.objects ? AFS_SWEEP_CLEARED : AFS_SWEEP_SKIPPED;
	}
}

/* rc and err are the step's. Fails only to end the sweep. */
static int record(struct sweep *sweep, const char *id, const struct afs_retired *result, int rc,
		  struct afs_error *err)
{
	AFS_LOCKED(&sweep->lock);
	struct afs_sweep_report *report = sweep->report;
	const struct afs_swept swept = { id, rc < 0 ? AFS_SWEEP_FAILED : action_of(result), result,
					 rc < 0 ? err->msg : NULL };

	report->actions[swept.action]++;
	add_amount(&report->deleted, result->deleted);
	add_amount(&report->plain, result->plain);
	add_amount(&report->tiered, result->tiered);
	if (sweep->config->on_session)
		sweep->config->on_session(sweep->config->arg, &swept);
	if (result->outcome == AFS_RETIRE_UNPUBLISHED)
		warn(sweep, g_strdup_printf("%s: its output/ stays packed: %s", id, result->note));
	sweep->unreachable = rc == -EAGAIN || rc == -ENXIO ? sweep->unreachable + 1 : 0;
	return rc == -ECANCELED || sweep->unreachable >= OUTAGE_FAILURES ? rc : 0;
}

static struct afs_retire retire_of(const struct sweep *sweep, const char *id, int64_t idle_ms)
{
	struct afs_retire retire = sweep->config->retire;

	retire.session = id;
	retire.idle_since_ms = afs_store_now_ms(sweep->store) - idle_ms;
	return retire;
}

/* Returns whether the session is deleted and waits for its forks. */
static bool settle(struct sweep *sweep, const char *id, const struct afs_retired *result)
{
	struct afs_error ignored;

	if (sweep->config->retire.dry_run ||
	    (result->outcome != AFS_RETIRE_DELETED && result->outcome != AFS_RETIRE_CLEARED))
		return false;
	/* Without this mark, the next sweep takes the deletion for one that was cut short. */
	if (result->pins) {
		afs_mark_set(sweep->store, id, AFS_MARK_COLLECTED, true, &ignored);
		return true;
	}
	afs_leftovers_set_present(sweep->leftovers, id, false);

	AFS_LOCKED(&sweep->lock);

	sweep->freed++;
	return false;
}

static bool is_refused(struct sweep *sweep, const char *storage_class)
{
	AFS_LOCKED(&sweep->lock);

	return storage_class && g_hash_table_contains(sweep->refused_classes, storage_class);
}

static void note_tiering(struct sweep *sweep, const struct afs_due *due, const struct afs_retired *result)
{
	AFS_LOCKED(&sweep->lock);
	struct afs_tiering_cost cost = { 0 };

	if (result->class_refused && g_hash_table_add(sweep->refused_classes, (char *)due->storage_class))
		warn(sweep,
		     g_strdup_printf(
			     "the store refuses the class %s, so nothing is moved to it; choose another "
			     "with --tier-class, or set --tier-after never (%s)",
			     due->storage_class, result->note));
	if (result->tiered.objects && !afs_tiering_cost(due, result->tiered, &cost))
		sweep->report->unpriced_bytes += result->tiered.bytes;
	sweep->report->cost.tiered_usd += cost.tiered_usd;
	sweep->report->cost.untiered_usd += cost.untiered_usd;
}

static bool needs_tidying(const struct afs_due *due)
{
	return due->collect || due->tier || due->drop_history;
}

static int tidy(struct sweep *sweep, const struct task *task, struct afs_error *err)
{
	struct afs_due due = task->due;

	if (is_refused(sweep, due.storage_class)) {
		due.storage_class = NULL;
		due.tier = false;
	}
	if (!needs_tidying(&due))
		return 0;

	int64_t idle_ms = MAX(due.storage_class ? task->policy.tier_after_ms : 0,
			      due.drop_history ? task->policy.drop_history_after_ms : 0);
	struct afs_retire retire = retire_of(sweep, task->sighting.id, idle_ms);
	struct afs_retired result = { 0 };

	retire.storage_class = due.storage_class;
	retire.tier_bytes_min = due.tier_bytes_min;
	retire.drop_history = due.drop_history;

	int rc = afs_retire_tidy(&retire, &result, err);

	note_tiering(sweep, &due, &result);
	return record(sweep, retire.session, &result, rc, err);
}

static void count_deletion(struct sweep *sweep, const struct afs_retired *result)
{
	AFS_LOCKED(&sweep->lock);

	sweep->deleted += action_of(result) == AFS_SWEEP_EXPIRED || result->plain.objects;
}

static int defer(struct sweep *sweep)
{
	AFS_LOCKED(&sweep->lock);

	sweep->report->deferred++;
	return 0;
}

static int expire(struct sweep *sweep, const struct task *task, struct afs_error *err)
{
	const struct afs_retire retire = retire_of(sweep, task->sighting.id, task->policy.expire_after_ms);
	struct afs_retired result = { 0 };
	int rc = afs_retire_expire(&retire, &result, err);

	count_deletion(sweep, &result);
	if (rc == 0 && result.outcome == AFS_RETIRE_KEPT && needs_tidying(&task->due))
		return tidy(sweep, task, err);
	if (rc == 0 && settle(sweep, retire.session, &result))
		afs_leftovers_add(sweep->leftovers, retire.session, true);
	return record(sweep, retire.session, &result, rc, err);
}

static int expire_prefix(struct sweep *sweep, const struct task *task, bool is_deferred,
			 struct afs_error *err)
{
	struct afs_retire retire = retire_of(sweep, task->sighting.id, task->policy.expire_after_ms);
	struct afs_retired result = { 0 };
	int rc = afs_prefix_is_abandoned(sweep->store, retire.session, retire.idle_since_ms, err);

	if (rc == 0)
		return 0;
	if (rc > 0 && is_deferred)
		return defer(sweep);
	if (rc > 0)
		rc = afs_retire_expire(&retire, &result, err);
	count_deletion(sweep, &result);
	return record(sweep, retire.session, &result, rc, err);
}

static int remove_marks(struct sweep *sweep, const struct afs_sighting *sighting, struct afs_error *err)
{
	for (enum afs_mark mark = 0; mark < AFS_MARKS; mark++)
		if (sighting->marked_ms[mark] &&
		    afs_mark_set(sweep->store, sighting->id, mark, false, err) < 0)
			return record(sweep, sighting->id, &(struct afs_retired){ 0 }, afs_error_result(err),
				      err);
	return 0;
}

/* This only nominates it: afs_retire_finish() judges it afresh, and deletes no session. */
static int examine_orphan(struct sweep *sweep, const char *id, struct afs_error *err)
{
	int rc = afs_orphan_has_remains(sweep->store, id, err);

	if (rc > 0)
		afs_leftovers_add(sweep->leftovers, id, false);
	return rc < 0 ? record(sweep, id, &(struct afs_retired){ 0 }, rc, err) : 0;
}

struct wave {
	struct sweep *sweep;
	const struct task *tasks;
	bool is_deferred;
};

static int run_other(void *arg, size_t index, struct afs_error *err)
{
	const struct wave *wave = arg;
	const struct task *task = &wave->tasks[index];

	if (task->is_orphan)
		return examine_orphan(wave->sweep, task->sighting.id, err);
	return task->sighting.accessed_ms ? tidy(wave->sweep, task, err)
					  : remove_marks(wave->sweep, &task->sighting, err);
}

static int run_deletion(void *arg, size_t index, struct afs_error *err)
{
	const struct wave *wave = arg;
	const struct task *task = &wave->tasks[index];

	if (!task->sighting.accessed_ms)
		return expire_prefix(wave->sweep, task, wave->is_deferred, err);
	return wave->is_deferred ? defer(wave->sweep) : expire(wave->sweep, task, err);
}

/* No wave is larger than what max_delete still allows, since any of its tasks may delete. */
static int run_tasks(struct sweep *sweep, struct afs_error *err)
{
	const struct afs_sweep_config *config = sweep->config;
	struct wave wave = { .sweep = sweep };

	for (size_t done = 0, count; done < sweep->deletions->len; done += count) {
		uint64_t allowed = config->limits_deletes ? config->max_delete - sweep->deleted : UINT64_MAX;

		wave.tasks = &g_array_index(sweep->deletions, struct task, done);
		wave.is_deferred = allowed == 0;
		count = MIN(sweep->deletions->len - done, wave.is_deferred ? UINT64_MAX : allowed);
		if (afs_parallel(count, config->jobs, run_deletion, &wave, err) < 0)
			return afs_error_result(err);
	}
	wave.tasks = (const void *)sweep->others->data;
	if (afs_parallel(sweep->others->len, config->jobs, run_other, &wave, err) < 0)
		return afs_error_result(err);
	g_array_set_size(sweep->deletions, 0);
	g_array_set_size(sweep->others, 0);
	return 0;
}

static int queue(struct sweep *sweep, const struct task *task, struct afs_error *err)
{
	g_array_append_vals(task->due.expire ? sweep->deletions : sweep->others, task, 1);
	return sweep->deletions->len + sweep->others->len < BATCH_SESSIONS ? 0 : run_tasks(sweep, err);
}

static bool is_in_shard(const struct afs_sweep_config *config, const char *id)
{
	return !config->shards || XXH3_64bits(id, strlen(id)) % config->shards == config->shard;
}

static int plan_session(void *arg, const struct afs_sighting *sighting, struct afs_error *err)
{
	struct sweep *sweep = arg;
	struct task task = { .sighting = *sighting };
	int64_t now_ms = afs_store_now_ms(sweep->store), expired_ms = sighting->marked_ms[AFS_MARK_EXPIRED];

	if (sighting->accessed_ms || expired_ms)
		afs_leftovers_set_present(sweep->leftovers, sighting->id, true);
	if (!is_in_shard(sweep->config, sighting->id))
		return 0;
	if (sighting->accessed_ms) {
		task.policy = afs_policy_of(sweep->config->settings, sighting->id);
		if (sweep->store->is_local)
			task.policy.tier_class = NULL;
		task.due = afs_policy_judge(&task.policy, sighting, now_ms);
		sweep->report->sessions++;
		sweep->report->would_not_pay += task.due.would_not_pay;
	}
	if (expired_ms && !task.due.expire)
		afs_leftovers_add(sweep->leftovers, sighting->id,
				  sighting->marked_ms[AFS_MARK_COLLECTED] >=
					  MAX(expired_ms, now_ms - REVISIT_MS));

	bool has_stray_marks = !sighting->accessed_ms && !expired_ms && !sweep->config->retire.dry_run;

	return task.due.expire || needs_tidying(&task.due) || has_stray_marks ? queue(sweep, &task, err) : 0;
}

static int plan_prefix(void *arg, const char *key, const struct afs_object_info *info, struct afs_error *err)
{
	struct sweep *sweep = arg;
	g_autofree char *id = g_strndup(key, strcspn(key, "/"));
	struct task task = { .policy = afs_policy_of(sweep->config->settings, id), .due.expire = true };

	if (info || !afs_session_id_is_valid(id) || !is_in_shard(sweep->config, id) ||
	    task.policy.expire_after_ms == AFS_NEVER || afs_leftovers_is_present(sweep->leftovers, id))
		return 0;
	g_strlcpy(task.sighting.id, id, sizeof(task.sighting.id));
	return queue(sweep, &task, err);
}

static int plan_orphan(void *arg, const char *key, const struct afs_object_info *info, struct afs_error *err)
{
	struct sweep *sweep = arg;
	const char *name = key + strlen(AFS_SESSIONS_PREFIX);
	g_autofree char *id = g_strndup(name, strcspn(name, "/"));
	struct task task = { .is_orphan = true };

	if (info || !afs_session_id_is_valid(id) || !is_in_shard(sweep->config, id) ||
	    afs_leftovers_is_present(sweep->leftovers, id))
		return 0;
	g_strlcpy(task.sighting.id, id, sizeof(task.sighting.id));
	return queue(sweep, &task, err);
}

struct round {
	struct sweep *sweep;
	GPtrArray *ids;
};

static int finish_leftover(void *arg, size_t index, struct afs_error *err)
{
	const struct round *round = arg;
	struct sweep *sweep = round->sweep;
	struct afs_retire retire = retire_of(sweep, round->ids->pdata[index], 0);
	struct afs_retired result = { 0 };
	int rc = afs_leftovers_claim(sweep->leftovers, retire.session, err);

	if (rc == 0)
		return 0;
	retire.include_plain = false; /* those wait for their own age */
	if (rc > 0)
		rc = afs_retire_finish(&retire, &result, err);
	if (rc == 0)
		settle(sweep, retire.session, &result);
	if (rc == 0 && result.outcome != AFS_RETIRE_CLEARED)
		afs_leftovers_forget(sweep->leftovers, retire.session);
	return record(sweep, retire.session, &result, rc, err);
}

/* Freeing one may free its parent, so a whole chain goes in one sweep. */
static int finish_leftovers(struct sweep *sweep, struct afs_error *err)
{
	do {
		g_autoptr(GPtrArray) ids = afs_leftovers_ids(sweep->leftovers);

		sweep->freed = 0;
		if (afs_parallel(ids->len, sweep->config->jobs, finish_leftover,
				 &(struct round){ sweep, ids }, err) < 0)
			return afs_error_result(err);
	} while (sweep->freed);

	g_autoptr(GPtrArray) waiting = afs_leftovers_ids(sweep->leftovers);

	sweep->report->pinned = waiting->len;
	return 0;
}

static int abort_uploads(struct sweep *sweep, struct afs_error *err)
{
	const struct afs_sweep_config *config = sweep->config;

	if (!config->abort_uploads_after_ms || config->shard > 0 || sweep->store->is_local)
		return 0;

	int rc = afs_uploads_sweep(sweep->store, config->abort_uploads_after_ms, config->retire.dry_run,
				   &sweep->report->uploads_aborted, err);

	/* It takes permissions that nothing else does. */
	if (rc != -EACCES && rc != -EOPNOTSUPP)
		return rc;
	warn(sweep, g_strdup_printf("abandoned uploads were not cleaned up; allow that, or set "
				    "--abort-uploads-after never (%s)",
				    err->msg));
	return 0;
}

static int run(struct sweep *sweep, struct afs_error *err)
{
	const struct afs_list prefixes = {
		.prefix = "", .directories = true, .visit = plan_prefix, .arg = sweep
	};
	const struct afs_list ids = {
		.prefix = AFS_SESSIONS_PREFIX, .directories = true, .visit = plan_orphan, .arg = sweep
	};

	if (afs_census(sweep->store, plan_session, sweep, err) < 0 ||
	    (sweep->config->thorough && afs_store_list(sweep->store, &ids, err) < 0))
		return afs_error_result(err);
	if (sweep->config->retire.include_plain && afs_store_list(sweep->store, &prefixes, err) < 0)
		return afs_error_result(err);
	return run_tasks(sweep, err) ?: finish_leftovers(sweep, err) ?: abort_uploads(sweep, err);
}

int afs_sweep(const struct afs_sweep_config *config, struct afs_sweep_report *report, struct afs_error *err)
{
	AFS_AUTO(afs_leftovers) *leftovers = afs_leftovers_new(config->retire.store);
	g_autoptr(GArray) deletions = g_array_new(FALSE, FALSE, sizeof(struct task));
	g_autoptr(GArray) others = g_array_new(FALSE, FALSE, sizeof(struct task));
	g_autoptr(GHashTable) refused_classes = g_hash_table_new(g_str_hash, g_str_equal);
	struct sweep sweep = { .config = config,
			       .store = config->retire.store,
			       .leftovers = leftovers,
			       .deletions = deletions,
			       .others = others,
			       .report = report,
			       .refused_classes = refused_classes };

	*report = (struct afs_sweep_report){ 0 };
	g_mutex_init(&sweep.lock);

	int rc = run(&sweep, err);

	g_mutex_clear(&sweep.lock);
	return rc;
}
