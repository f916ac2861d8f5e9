#include "commands.h"

#include <inttypes.h>

#include "edits.h"
#include "ledger.h"
#include "losses.h"
#include "model.h"
#include "sweeps.h"
#include "workspace/drain.h"
#include "workspace/fork.h"

static void check_child(const struct sim_process *process, const char *child, uint64_t commit,
			unsigned deletions, const struct afs_error *result)
{
	const struct afs_entry *manifest = sim_manifest(child);

	if (result->code == ENOTEMPTY || result->code == EBUSY || result->code == EEXIST) {
		sim_require(sim_newest_epoch(child), "%s was never used, but a fork says: %s", child,
			    result->msg);
		sim_count("fork: the id was taken");
	} else if (result->code == ESTALE) {
		sim_count("fork: the commit was dropped");
	} else if (result->code) {
		sim_require_cause(process, result);
	} else if (sim_deletions(child) > deletions) {
		sim_count("fork: deleted at once");
	} else {
		sim_require(sim_founder(child) == process && manifest->origin.commit.number == commit &&
				    strcmp(manifest->origin.session, process->session) == 0,
			    "invariant 6: %s is not the fork that was reported", child);
		sim_count("fork: made");
		if (sim_one_in(2))
			sim_spawn("forker", sim_span_ms(11), sim_act_as_forker, (void *)child);
		if (sim_one_in(4))
			sim_spawn("tidier", sim_span_ms(11), sim_act_as_tidier, (void *)process->session);
		if (sim_one_in(4))
			sim_spawn("remover", sim_span_ms(11), sim_act_as_remover, (void *)process->session);
		if (sim_one_in(4))
			sim_spawn("forker", 300 + sim_span_ms(11), sim_act_as_forker, (void *)child);
	}
}

static void fork_at(const char *parent, const char *at)
{
	struct sim_process *process = sim_process_start(sim_any_host(), parent);
	unsigned first = sim_deletions(sim_sessions[0]) && sim_one_in(2) ? 0
									 : 1 + sim_below(SIM_SESSIONS - 1),
		 before = sim_head_version(parent);
	struct afs_fork_request request = { .writer.store = process->store,
					    .parent.at = at,
					    .children = sim_sessions + first,
					    .count = 1 + sim_below(SIM_SESSIONS - first) };
	struct afs_error results[SIM_SESSIONS], err;
	unsigned deletions[SIM_SESSIONS] = { 0 };
	uint64_t commit = 0;

	for (size_t i = 0; i < request.count; i++)
		deletions[i] = sim_deletions(request.children[i]);
	g_strlcpy(request.parent.session, parent, sizeof(request.parent.session));

	int rc = afs_fork_many(&request, &commit, results, &err);

	if (rc < 0 && rc != -ENOENT && rc != -ESTALE)
		sim_require_cause(process, &err);
	sim_require(rc != -ENOENT || at || !before || process->outlived, "P4: a fork finds no parent");
	sim_require(rc < 0 || at || process->outlived ||
			    sim_includes(sim_commit_version(parent, commit), before),
		    "P4: a fork of the newest commit lacks version %u", before);
	for (size_t i = 0; rc == 0 && i < request.count; i++)
		check_child(process, request.children[i], commit, deletions[i], &results[i]);
	sim_process_end(process);
}

void sim_act_as_forker(void *session)
{
	const char *parent = session ?: sim_any_session();

	for (int i = 0; i < 3 && !sim_manifest(parent); i++)
		parent = sim_any_session();

	g_autofree char *at = sim_one_in(2) ? sim_any_commit(parent) : NULL;

	if (sim_one_in(6))
		sim_spawn("remover", sim_span_ms(7), sim_act_as_remover, (void *)parent);
	fork_at(parent, at);
}

void sim_act_as_late_forker(void *session)
{
	const struct afs_entry *manifest = sim_manifest(session);

	for (guint i = 0; manifest && i < manifest->retained->len; i++) {
		const struct afs_retained *item = &g_array_index(manifest->retained, struct afs_retained, i);
		g_autofree char *at = g_strdup_printf("%" PRIu64, item->commit.number);

		if (!*item->label) {
			fork_at(session, at);
			return;
		}
	}
}

void sim_drain(struct sim_host *host, const char *session)
{
	struct sim_process *process = sim_process_start(host, session);
	g_autofree char *state_dir = g_strdup(host->state_dir);
	struct afs_drain_config config = { .store = process->store,
					   .state_dir = state_dir,
					   .session = session };
	struct afs_drained result = { 0 };
	struct afs_error err;

	process->drains = true;

	int rc = afs_drain(&config, &result, &err);

	sim_trace("drained: %s. %s", rc < 0 ? err.msg : "done", result.rescued ?: "");
	/* EBADMSG: a power cut has left a journal with no header. */
	if (rc < 0 && rc != -EBUSY && !(rc == -EBADMSG && sim_suffers(SIM_POWER_CUT)))
		sim_require_cause(process, &err);
	if (rc == 0 && !process->dead) {
		sim_require(!sim_host_has_journals(host, session), "a drain that succeeded left journals");
		process->version = sim_head_version(session);
		if (result.closed)
			sim_check_replayed(process);
		sim_count(result.rescued  ? "drain: rescued"
			  : result.commit ? "drain: replayed"
					  : "drain: nothing to save");
	}
	g_free(result.rescued);
	sim_process_end(process);
}

void sim_act_as_drainer(void *arg G_GNUC_UNUSED)
{
	struct sim_host *host = sim_any_host();

	sim_drain(host, sim_any_session());
}
