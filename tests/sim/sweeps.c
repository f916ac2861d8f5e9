#include "sweeps.h"

#include "ledger.h"
#include "lifecycle/retire.h"
#include "losses.h"
#include "store.h"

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

static int retire(retire_call *call, const char *session, int64_t idle_ms, struct afs_error *err)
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

	process->deletes = call == afs_retire_expire || call == afs_retire_remove;
	process->idle_since_ms = call == afs_retire_remove ? 0 : request.idle_since_ms;

	int rc = call(&request, &result, err);

	if (rc == 0)
		sim_count(outcomes[result.outcome]);
	else
		sim_trace("not retired: %s", err->msg);
	sim_process_end(process);
	return rc;
}

static const char *any_used_id(void)
{
	g_autoptr(GList) ids = sim_used_ids();

	return ids ? g_list_nth_data(ids, sim_below(g_list_length(ids))) : sim_any_session();
}

void sim_act_as_sweeper(void *arg G_GNUC_UNUSED)
{
	static retire_call *const calls[] = { afs_retire_tidy, afs_retire_tidy, afs_retire_expire,
					      afs_retire_finish };
	struct afs_error err;

	for (unsigned count = 1 + sim_below(6); count > 0; count--) {
		retire_call *call = calls[sim_below(G_N_ELEMENTS(calls))];
		const char *session = any_used_id();

		retire(call, session, sim_span_ms(8), &err);
		sim_sleep(sim_span_ms(10));
	}
}

void sim_act_as_tidier(void *session)
{
	struct afs_error err;

	retire(afs_retire_tidy, session, 0, &err);
}

void sim_act_as_remover(void *session)
{
	struct afs_error err;

	retire(afs_retire_remove, session ?: sim_any_session(), 0, &err);
}

static int require_fence(void *arg G_GNUC_UNUSED, const char *key, const struct afs_object_info *info,
			 struct afs_error *err G_GNUC_UNUSED)
{
	sim_require(strstr(key, "/log/") && info->size == AFS_ENTRY_HEADER_SIZE, "%s is left for ever", key);
	return 0;
}

void sim_act_to_expire_all(void *arg G_GNUC_UNUSED)
{
	AFS_AUTO(afs_store) *store = sim_store_new(NULL);
	g_autoptr(GList) ids = sim_used_ids();
	struct afs_error err;

	sim_sleep(8 * SIM_DAY_MS);
	for (int round = 0; round < 8; round++, sim_sleep(SIM_DAY_MS))
		for (const GList *id = ids; id; id = id->next)
			sim_require(retire(round > 1 ? afs_retire_finish : afs_retire_expire, id->data, 0,
					   &err) == 0,
				    "a quiet sweep failed: %s", err.msg);
	afs_store_list(store, &(struct afs_list){ .prefix = "", .visit = require_fence }, &err);
}
