#include "edits.h"

#include <inttypes.h>

#include "ledger.h"
#include "losses.h"
#include "model.h"
#include "workspace/commits.h"
#include "workspace/history.h"
#include "workspace/internal.h"

char *sim_any_commit(const char *session)
{
	const struct afs_entry *manifest = sim_manifest(session);
	const char *snapshot = sim_snapshots[sim_below(SIM_SNAPSHOTS)];

	if (!manifest || sim_one_in(sim_snapshot_commit(manifest, snapshot) ? 2 : 20))
		return g_strdup(snapshot);

	unsigned index = sim_below(manifest->retained->len);

	return g_strdup_printf("%" PRIu64,
			       g_array_index(manifest->retained, struct afs_retained, index).commit.number);
}

bool sim_may_roll_back(const struct sim_process *process)
{
	return process->editing || process->ws->replaced;
}

void sim_follow_rollback(struct sim_process *process)
{
	unsigned saved = sim_commit_version(process->session, afs_workspace_status(process->ws).commit);

	if (sim_includes(saved, process->version))
		process->version = saved;
}

static void require_holds(const struct sim_process *process, uint64_t commit, unsigned version)
{
	sim_require(sim_includes(sim_commit_version(process->session, commit), version),
		    "P1: commit %" PRIu64 " was reported to hold version %u", commit, version);
}

/* NULL if a rival may have changed it since. */
static const struct afs_entry *own_manifest(const struct sim_process *process)
{
	return sim_newest_epoch(process->session) == process->epoch ? sim_manifest(process->session) : NULL;
}

static int label(struct sim_process *process, struct afs_call *call)
{
	unsigned version = process->version;
	uint64_t commit = 0;
	int rc = afs_workspace_commit_labelled(process->ws, call, "command", &commit);

	if (rc < 0)
		return rc;

	const struct afs_entry *manifest = own_manifest(process);
	const struct afs_retained *item = manifest ? afs_history_find_number(manifest, commit) : NULL;

	require_holds(process, commit, version);
	sim_require(!manifest || (item && *item->label), "commit %" PRIu64 " has no label in the store",
		    commit);
	sim_count("edit: labelled");
	return 0;
}

static int snapshot(struct sim_process *process, struct afs_call *call)
{
	unsigned version = process->version, index = sim_below(SIM_SNAPSHOTS);
	enum afs_snapshot_action action = sim_below(AFS_SNAPSHOT_DELETE + 1);
	g_autofree char *at = sim_one_in(3) ? sim_any_commit(process->session) : NULL;
	const char *name = sim_snapshots[index];
	bool deleting = action == AFS_SNAPSHOT_DELETE;
	uint64_t commit = 0;

	process->named |= 1U << index;

	int rc = afs_workspace_snapshot(process->ws, call, name, at, action, &commit);

	if (rc < 0)
		return rc == -EEXIST || rc == -ENOENT ? 0 : rc;
	if (!at && !deleting)
		require_holds(process, commit, version);
	sim_require(!own_manifest(process) ||
			    sim_snapshot_commit(own_manifest(process), name) == (deleting ? 0 : commit),
		    "the store does not have snapshot %s as reported", name);
	sim_count("edit: snapshot");
	return 0;
}

static void ignore_name(void *arg G_GNUC_UNUSED, uint64_t dir G_GNUC_UNUSED, const char *name G_GNUC_UNUSED)
{
}

static void ignore_inode(void *arg G_GNUC_UNUSED, uint64_t ino G_GNUC_UNUSED)
{
}

static int roll_back(struct sim_process *process, struct afs_call *call, bool alone)
{
	static const struct afs_observer kernel = { ignore_name, ignore_inode, NULL };
	g_autofree char *at = sim_any_commit(process->session);
	unsigned version = process->version;
	bool observed = !sim_one_in(3);
	/* An earlier rollback that is still pending may have had no observer, and then renews no handles. */
	bool checks_handle = alone && observed && !process->ws->replaced;
	struct sim_handle held = checks_handle ? sim_hold(process->ws, version) : (struct sim_handle){ 0 };
	uint64_t previous = 0;
	int rc = afs_workspace_rollback(process->ws, call, at, observed ? &kernel : NULL, &previous);

	sim_trace("rollback to %s: %s", at, g_strerror(-rc));
	sim_check_handle(process->ws, held);
	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	require_holds(process, previous, version);
	sim_follow_rollback(process);
	sim_require(process->version != sim_commit_version(process->session, previous),
		    "invariant 10: a rollback was reported, but made no commit");
	sim_count("edit: rollback");
	return 0;
}

void sim_edit(struct sim_process *process, bool alone)
{
	struct afs_call call = { .may_wait = true };
	unsigned kind = sim_below(3);

	if (process->editing || process->dead)
		return;
	sim_follow_rollback(process);
	process->editing = true;
	if ((kind == 0   ? label(process, &call)
	     : kind == 1 ? snapshot(process, &call)
			 : roll_back(process, &call, alone)) < 0)
		sim_require_cause(process, &call.err);
	process->editing = false;
}
