#include "sweeps.h"

#include "ledger.h"
#include "lifecycle/sweep.h"
#include "losses.h"
#include "store.h"

/* A week apart. Each may free one more link of a chain whose ids were used again. */
#define QUIET_SWEEPS 6

typedef int retire_call(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err);

static const char *const outcomes[] = {
	[AFS_RETIRE_ABSENT] = "retire: absent",
	[AFS_RETIRE_IN_USE] = "retire: in use",
	[AFS_RETIRE_ACCESSED] = "retire: accessed",
	[AFS_RETIRE_UNCLOSED] = "retire: unclosed",
	[AFS_RETIRE_KEPT] = "retire: kept",
	[AFS_RETIRE_TIDIED] = "retire: tidied",
	[AFS_RETIRE_DELETED] = "retire: deleted",
	[AFS_RETIRE_CLEARED] = "retire: cleared",
	[AFS_RETIRE_UNPUBLISHED] = "retire: unpublished",
};

static void retire(retire_call *call, const char *session, int64_t idle_ms)
{
	struct sim_process *process = sim_process_start(sim_any_host(), session);
	g_autofree char *state_dir = g_strdup(process->host->state_dir);
	struct afs_retire request = { .store = process->store,
				      .state_dir = state_dir,
				      .session = session,
				      .idle_since_ms = afs_store_now_ms(process->store) - idle_ms,
				      .storage_class = "STANDARD_IA",
				      .drop_history = !sim_one_in(3) };
	struct afs_retired result = { 0 };
	struct afs_error err;

	process->deletes = call == afs_retire_expire || call == afs_retire_remove;
	process->idle_since_ms = call == afs_retire_remove ? 0 : request.idle_since_ms;

	if (call(&request, &result, &err) == 0)
		sim_count(outcomes[result.outcome]);
	else
		sim_trace("not retired: %s", err.msg);
	sim_process_end(process);
}

/* True if nothing failed. */
static bool sweep(const struct afs_settings *settings, bool thorough)
{
	struct sim_process *process = sim_process_start(sim_any_host(), "");
	g_autofree char *state_dir = g_strdup(process->host->state_dir);
	struct afs_sweep_config config = { .retire = { .store = process->store, .state_dir = state_dir },
					   .settings = settings,
					   .jobs = 4,
					   .thorough = thorough };
	struct afs_sweep_report report;
	struct afs_error err;

	process->deletes = true;
	process->idle_ms = MIN(settings->expire_after_ms, settings->drop_history_after_ms);

	bool done = afs_sweep(&config, &report, &err) == 0 && !report.actions[AFS_SWEEP_FAILED];

	sim_count(done ? "sweep: done" : "sweep: failed");
	sim_process_end(process);
	return done;
}

void sim_act_as_sweeper(void *arg G_GNUC_UNUSED)
{
	struct afs_settings settings = AFS_SETTINGS_INIT;

	settings.tier_after_ms = sim_span_ms(8);
	settings.drop_history_after_ms = sim_span_ms(10);
	settings.expire_after_ms = sim_span_ms(14);
	if (sim_one_in(4))
		sim_spawn("sweeper", sim_span_ms(6), sim_act_as_sweeper, NULL);
	sweep(&settings, sim_one_in(4));
}

static const char *any_used_id(void)
{
	g_autoptr(GList) ids = sim_used_ids();

	return ids ? g_list_nth_data(ids, sim_below(g_list_length(ids))) : sim_any_session();
}

void sim_act_as_stale_sweeper(void *arg G_GNUC_UNUSED)
{
	static retire_call *const calls[] = { afs_retire_tidy, afs_retire_tidy, afs_retire_expire,
					      afs_retire_finish };

	for (unsigned count = 1 + sim_below(6); count > 0; count--) {
		retire_call *call = calls[sim_below(G_N_ELEMENTS(calls))];
		const char *session = any_used_id();

		retire(call, session, sim_span_ms(8));
		sim_sleep(sim_span_ms(10));
	}
}

void sim_act_as_tidier(void *session)
{
	retire(afs_retire_tidy, session, 0);
}

void sim_act_as_remover(void *session)
{
	retire(afs_retire_remove, session ?: sim_any_session(), 0);
}

static int refuse_garbage(void *arg G_GNUC_UNUSED, const char *key, const struct afs_object_info *info,
			  struct afs_error *err)
{
	return strstr(key, "/log/") && info->size == AFS_ENTRY_HEADER_SIZE
		       ? 0
		       : afs_fail(err, EEXIST, "%s is left", key);
}

static bool sweeps_all_away(bool thorough, struct afs_error *err)
{
	AFS_AUTO(afs_store) *store = sim_store_new(NULL);
	const struct afs_settings settings = AFS_SETTINGS_INIT;

	for (int round = 0; round < QUIET_SWEEPS; round++) {
		sim_sleep(8 * SIM_DAY_MS);
		sim_require(sweep(&settings, thorough), "a sweep failed with no cause");
		if (afs_store_list(store, &(struct afs_list){ .prefix = "", .visit = refuse_garbage }, err) ==
		    0)
			return true;
	}
	return false;
}

void sim_act_to_expire_all(void *arg G_GNUC_UNUSED)
{
	struct afs_error err;

	if (sweeps_all_away(false, &err))
		return;
	sim_count("in the end: only a thorough sweep found some garbage");
	sim_require(sweeps_all_away(true, &err), "%s for ever", err.msg);
}
