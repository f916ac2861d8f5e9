#include "actors.h"

#include <inttypes.h>

#include "commands.h"
#include "edits.h"
#include "ledger.h"
#include "losses.h"
#include "model.h"
#include "sweeps.h"
#include "workspace/discard.h"
#include "workspace/internal.h"
#include "workspace/tidy.h"

struct mount {
	struct sim_process *process;
	bool fsync_local;
	bool ending, has_background, collecting, operating;
	struct sim_actor *joining;
};

static void check_saved(const struct sim_process *process, unsigned version, int rc,
			const struct afs_error *err)
{
	if (process->dead)
		return;
	if (rc < 0)
		sim_require_cause(process, err);
	else
		sim_require(sim_was_saved(process->session, version),
			    "P1: version %u was reported saved, but the session has %u", version,
			    sim_head_version(process->session));
}

static void sync_all(struct sim_process *process)
{
	struct afs_call call = { .may_wait = true };
	unsigned version = process->version;
	int rc = afs_workspace_sync_labelled(process->ws, &call, sim_one_in(6) ? "sync" : NULL);

	check_saved(process, version, rc, &call.err);
}

static void fsync_file(const struct mount *mount)
{
	struct sim_process *process = mount->process;
	struct afs_call call = { .may_wait = true };
	unsigned version = process->version;
	int rc = afs_workspace_fsync(process->ws, &call);

	sim_trace("fsync of version %u: %s", version, g_strerror(-rc));
	if (!mount->fsync_local || rc < 0)
		check_saved(process, version, rc, &call.err);
	else if (!process->dead)
		process->flushed = version;
}

static void operate(struct mount *mount)
{
	struct sim_process *process = mount->process;
	/* The model cannot follow an operation that begins before a rollback and ends after it. */
	struct afs_call call = { .may_wait = !sim_may_roll_back(process) };

	sim_follow_rollback(process);
	mount->operating = true;

	int rc = sim_operate(process->ws, &call, &process->version);

	mount->operating = false;
	if (rc == -EWOULDBLOCK && !call.may_wait)
		sim_count("an operation had to wait during an edit");
	else if (rc < 0)
		sim_require_cause(process, &call.err);
	else if (!process->dead)
		process->owed = process->version;
}

/* Stands in for the threads that save and renew the lease while operations go on. */
static void act_in_background(void *arg)
{
	struct mount *mount = arg;
	struct sim_process *process = sim_self()->process = mount->process;

	for (int i = 0; i < 6 && !mount->ending && !process->dead; i++) {
		afs_workspace_tend(process->ws);
		if (!mount->operating && sim_one_in(3))
			sim_edit(process, false);
		else
			sync_all(process);
		sim_sleep(sim_span_ms(8));
	}
	mount->has_background = false;
	sim_wake(&mount->joining);
}

/* Stands in for the thread that collects and repacks. */
static void act_as_collector(void *arg)
{
	struct mount *mount = arg;
	struct sim_process *process = sim_self()->process = mount->process;
	struct afs_collected collected;
	struct afs_error err;

	if (afs_workspace_collect(process->ws, &collected, &err) == 0)
		sim_count("a mount collected");
	else if (!mount->ending)
		sim_require_cause(process, &err);
	mount->collecting = false;
	sim_wake(&mount->joining);
}

static int open_for_writing(struct sim_process *process, struct afs_workspace_config config,
			    struct afs_error *err)
{
	unsigned before = sim_head_version(process->session);

	process->takeover = config.contention.takeover;
	config.store = process->store;
	config.state_dir = process->host->state_dir;
	config.session = process->session;
	if (afs_workspace_open(&config, &process->ws, err) < 0 || process->dead) {
		sim_trace("not mounted: %s", process->dead ? "dead" : err->msg);
		return -1;
	}

	struct afs_workspace_status status = afs_workspace_status(process->ws);

	process->epoch = status.epoch;
	process->version = sim_commit_version(process->session, status.commit);
	sim_trace("mounted version %u in epoch %" PRIu64 ". %s", process->version, status.epoch,
		  status.rescued);
	sim_count("mounted for writing");
	sim_require(process->outlived || sim_includes(process->version, before),
		    "P4: a new mount has version %u, which lacks %u", process->version, before);
	sim_check_replayed(process);
	return 0;
}

static int unmount(struct sim_process *process, struct afs_error *err)
{
	int rc = afs_workspace_close(process->ws, err);

	check_saved(process, process->version, rc, err);
	return rc;
}

static void check_displacement(const struct sim_process *process, const char *rescued_at_mount)
{
	struct afs_workspace_status status = afs_workspace_status(process->ws);

	if (process->dead || !status.displaced)
		return;
	sim_count("displaced");
	/* A damaged entry of its own looks like another's. */
	sim_require(sim_newest_epoch(process->session) > process->epoch || sim_suffers(SIM_DAMAGE),
		    "invariant 5: epoch %" PRIu64 " gave way, though no other writer came", process->epoch);
	if (!status.unsaved_bytes)
		sim_check_rescued(process,
				  strcmp(status.rescued, rescued_at_mount) != 0 ? status.rescued : "");
}

/* Gives a fork the time to pin the oldest commit after the collector has listed, and before it is dropped. */
static void fork_behind_collector(struct mount *mount)
{
	mount->collecting = true;
	mount->process->listing_lag_ms = 200 + sim_below(200);
	sim_spawn("collector", 0, act_as_collector, mount);
	sim_spawn("forker", 0, sim_act_as_late_forker, (void *)mount->process->session);
	sim_sleep(150);
}

static void work(struct mount *mount)
{
	struct sim_process *process = mount->process;
	/* A few stay so long, and commit so often, that a displaced writer's base drops out of the history.
	 */
	bool busy = sim_one_in(16);

	if (busy)
		sim_sleep(8 * SIM_DAY_MS);

	for (unsigned steps = busy ? 24 : 1 + sim_below(12); steps > 0 && !process->dead; steps--) {
		operate(mount);
		if (sim_one_in(8))
			sim_edit(process, !mount->has_background && !mount->collecting);
		if (!mount->collecting && busy && steps < 10 && sim_one_in(3))
			fork_behind_collector(mount);
		if (!mount->collecting && sim_one_in(busy ? 4 : 12)) {
			mount->collecting = true;
			sim_spawn("collector", sim_span_ms(6), act_as_collector, mount);
		}
		if (busy && steps < 10 && sim_one_in(3))
			sim_spawn("forker", 0, sim_act_as_late_forker, (void *)process->session);
		if (busy || sim_one_in(7))
			sync_all(process);
		else if (sim_one_in(mount->fsync_local ? 3 : 12))
			fsync_file(mount);
		else if (!mount->has_background && sim_one_in(4))
			afs_workspace_tend(process->ws);
		sim_sleep(!busy && sim_one_in(8) ? sim_span_ms(12) : sim_delay_ms());
		sim_crash_point();
	}
}

/* As an import that failed does. */
static void discard(struct sim_process *process)
{
	struct afs_workspace_config config = { .store = process->store, .session = process->session };
	struct afs_error err;

	process->deletes = true;
	if (afs_session_discard(&config, process->epoch, &err) == 0)
		sim_count("discarded");
	else
		sim_require_cause(process, &err);
}

/* True if it crashed. */
static bool mount_and_work(struct sim_host *host, const char *session)
{
	struct mount mount = { sim_process_start(host, session), .fsync_local = sim_one_in(2) };
	struct sim_process *process = mount.process;
	struct afs_workspace_config config = { .fsync_local = mount.fsync_local };
	struct afs_error err;

	config.contention.takeover = !sim_one_in(3);
	config.staging_bytes = sim_one_in(5) ? 600 : 0;
	if (open_for_writing(process, config, &err) == 0) {
		struct afs_workspace_status at_mount = afs_workspace_status(process->ws);

		mount.has_background = sim_one_in(2);
		if (mount.has_background)
			sim_spawn("background", sim_span_ms(6), act_in_background, &mount);
		work(&mount);
		mount.ending = true;
		while (mount.has_background)
			sim_park(&mount.joining);
		for (unsigned tries = sim_below(4);
		     tries > 0 && !process->dead && unmount(process, &err) < 0;)
			tries--;
		while (mount.collecting)
			sim_park(&mount.joining);
		check_displacement(process, at_mount.rescued);
		if (at_mount.created && process->ws->saving.closed && sim_one_in(5))
			discard(process);
		while (sim_one_in(3))
			sim_spawn("tidier", sim_span_ms(9), sim_act_as_tidier, (void *)session);
		if (sim_one_in(8))
			sim_spawn("forker", sim_span_ms(9), sim_act_as_late_forker, (void *)session);
	}
	sim_process_end(process);
	return process->dead;
}

static void act_as_writer(void *arg G_GNUC_UNUSED)
{
	struct sim_host *host = sim_any_host();
	const char *session = sim_any_session();

	for (unsigned mounts = 1 + sim_below(2); mounts > 0; mounts--) {
		/* After a crash the mount usually comes back, and may crash again while it recovers. */
		for (int tries = 0; tries < 3 && mount_and_work(host, session) && !sim_one_in(4); tries++) {
			sim_sleep(sim_span_ms(8));
			if (sim_one_in(3))
				sim_drain(host, session);
		}
		sim_sleep(sim_span_ms(12));
	}
}

static void act_as_reader(void *arg G_GNUC_UNUSED)
{
	struct sim_process *process = sim_process_start(sim_any_host(), sim_any_session());
	struct afs_workspace_config config = { .store = process->store,
					       .session = process->session,
					       .read_only = true };
	struct afs_call call = { .may_wait = true };
	unsigned before = sim_head_version(process->session), seen = 0;
	int rc = afs_workspace_open(&config, &process->ws, &call.err);

	if (rc < 0) {
		sim_require(rc != -ENOENT || !before || process->outlived, "P4: a reader finds no session");
	} else if ((rc = sim_observe(process->ws, &call, &seen)) < 0) {
		sim_require(rc == -EIO || (rc == -ESTALE && !sim_is_retained(process)), "P7: a read gave: %s",
			    g_strerror(-rc));
		sim_count(rc == -EIO ? "a reader got EIO" : "a reader's commit was collected");
	} else {
		sim_require(process->outlived ||
				    sim_stamp_between(seen, sim_head_version(process->session), before),
			    "P4: a reader sees version %u; the session had %u", seen, before);
		sim_count("a reader saw a whole tree");
	}
	sim_process_end(process);
}

static const struct role {
	const char *name;
	void (*act)(void *arg);
	unsigned fewest, most;
	unsigned start_ms; /* at the latest, unless a pause strikes */
} roles[] = {
	{ "writer", act_as_writer, 1, 5, 700 },
	{ "forker", sim_act_as_forker, 0, 4, 2000 },
	{ "drainer", sim_act_as_drainer, 0, 1, 1500 },
	{ "reader", act_as_reader, 0, 2, 1500 },
	{ "sweeper", sim_act_as_sweeper, 0, 2, 3000 },
	{ "stale sweep", sim_act_as_stale_sweeper, 0, 1, 3000 },
	{ "remover", sim_act_as_remover, 0, 1, 3000 },
};

void sim_cast(void)
{
	for (const struct role *role = roles; role < roles + G_N_ELEMENTS(roles); role++)
		for (unsigned count = role->fewest + sim_below(role->most - role->fewest + 1); count > 0;
		     count--) {
			int64_t start_ms = sim_below(role->start_ms);

			sim_spawn(role->name, start_ms + sim_delay_ms(), role->act, NULL);
		}
}

static void recover(struct sim_host *host, const char *session)
{
	struct sim_process *process = sim_process_start(host, session);
	struct afs_workspace_config config = { .contention.takeover = true };
	struct afs_error err;

	if (open_for_writing(process, config, &err) < 0 || unmount(process, &err) < 0)
		sim_fail("%s does not recover: %s", session, err.msg);
	sim_process_end(process);
}

static void act_to_recover(void *arg G_GNUC_UNUSED)
{
	for (unsigned i = 0; i < SIM_HOSTS * SIM_SESSIONS; i++) {
		struct sim_host *host = sim_host(i % SIM_HOSTS);
		const char *session = sim_sessions[i / SIM_HOSTS];

		if (!sim_host_has_journals(host, session))
			continue;
		if (sim_one_in(2))
			sim_drain(host, session);
		else
			recover(host, session);
		sim_require(!sim_host_has_journals(host, session), "host %u still has journals of %s",
			    i % SIM_HOSTS, session);
	}
}

void sim_cast_recovery(void)
{
	sim_spawn("recovery", 0, act_to_recover, NULL);
}
