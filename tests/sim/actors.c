#include "actors.h"

#include <inttypes.h>

#include "ledger.h"
#include "model.h"

#define SESSION "work"

struct mount {
	struct sim_process *process;
	bool fsync_local;
	bool ending, has_background;
	struct sim_actor *joining;
};

static struct sim_host *any_host(void)
{
	return sim_host(sim_below(SIM_HOSTS));
}

/* Without faults or rivals, nothing may fail. */
static void require_cause(const struct sim_process *process, const struct afs_error *err)
{
	sim_trace("failed: %s", err->msg);
	sim_require(process->dead || sim_suffers(SIM_FAILED_REQUEST) || sim_suffers(SIM_OUTAGE) ||
			    sim_suffers(SIM_LOST_REPLY) || sim_suffers(SIM_DAMAGE) ||
			    sim_suffers(SIM_PAUSE) || sim_newest_epoch(process->session) != process->epoch,
		    "a call failed with no cause: %s", err->msg);
}

static void check_saved(const struct sim_process *process, unsigned version, int rc,
			const struct afs_error *err)
{
	if (process->dead)
		return;
	if (rc < 0)
		require_cause(process, err);
	else
		sim_require(sim_includes(sim_head_version(process->session), version),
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

static void operate(struct sim_process *process)
{
	struct afs_call call = { .may_wait = true };

	if (sim_operate(process->ws, &call, &process->version) < 0)
		require_cause(process, &call.err);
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
		sync_all(process);
		sim_sleep(sim_span_ms(8));
	}
	mount->has_background = false;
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
	sim_require(sim_includes(process->version, before), "P4: a new mount has version %u, which lacks %u",
		    process->version, before);
	sim_check_replayed(process);
	return 0;
}

static int unmount(struct sim_process *process, struct afs_error *err)
{
	int rc = afs_workspace_close(process->ws, err);

	check_saved(process, process->version, rc, err);
	return rc;
}

static void check_displacement(const struct sim_process *process)
{
	struct afs_workspace_status status = afs_workspace_status(process->ws);

	if (process->dead || !status.displaced)
		return;
	sim_count("displaced");
	/* A damaged entry of its own looks like another's. */
	sim_require(sim_newest_epoch(process->session) > process->epoch || sim_suffers(SIM_DAMAGE),
		    "invariant 5: epoch %" PRIu64 " gave way, though no other writer came", process->epoch);
	if (!status.unsaved_bytes)
		sim_check_rescued(process, status.rescued);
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
		operate(process);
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

/* True if it crashed. */
static bool mount_and_work(struct sim_host *host)
{
	struct mount mount = { sim_process_start(host, SESSION), .fsync_local = sim_one_in(2) };
	struct sim_process *process = mount.process;
	struct afs_workspace_config config = { .fsync_local = mount.fsync_local };
	struct afs_error err;

	config.contention.takeover = !sim_one_in(3);
	config.staging_bytes = sim_one_in(5) ? 600 : 0;
	if (open_for_writing(process, config, &err) == 0) {
		mount.has_background = sim_one_in(2);
		if (mount.has_background)
			sim_spawn("background", sim_span_ms(6), act_in_background, &mount);
		work(&mount);
		mount.ending = true;
		if (mount.has_background)
			sim_park(&mount.joining);
		for (unsigned tries = sim_below(4);
		     tries > 0 && !process->dead && unmount(process, &err) < 0;)
			tries--;
		check_displacement(process);
	}
	sim_process_end(process);
	return process->dead;
}

static void act_as_writer(void *arg G_GNUC_UNUSED)
{
	struct sim_host *host = any_host();

	for (unsigned mounts = 1 + sim_below(2); mounts > 0; mounts--) {
		/* After a crash the mount usually comes back, and may crash again while it recovers. */
		for (int tries = 0; tries < 3 && mount_and_work(host) && !sim_one_in(4); tries++)
			sim_sleep(sim_span_ms(8));
		sim_sleep(sim_span_ms(12));
	}
}

static void act_as_reader(void *arg G_GNUC_UNUSED)
{
	struct sim_process *process = sim_process_start(any_host(), SESSION);
	struct afs_workspace_config config = { .store = process->store,
					       .session = SESSION,
					       .read_only = true };
	struct afs_call call = { .may_wait = true };
	unsigned before = sim_head_version(SESSION), seen = 0;
	int rc = afs_workspace_open(&config, &process->ws, &call.err);

	if (rc < 0) {
		sim_require(rc != -ENOENT || !before, "P4: a reader finds no session");
	} else if ((rc = sim_observe(process->ws, &call, &seen)) < 0) {
		sim_require(rc == -EIO, "P7: a read gave: %s", g_strerror(-rc));
		sim_count("a reader got EIO");
	} else {
		sim_require(sim_includes(seen, before) && sim_includes(sim_head_version(SESSION), seen),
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
	{ "writer", act_as_writer, 1, 4, 700 },
	{ "reader", act_as_reader, 0, 2, 1500 },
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

static void act_to_recover(void *arg G_GNUC_UNUSED)
{
	for (unsigned i = 0; i < SIM_HOSTS; i++) {
		if (!sim_host_has_journals(sim_host(i)))
			continue;

		struct sim_process *process = sim_process_start(sim_host(i), SESSION);
		struct afs_workspace_config config = { .contention.takeover = true };
		struct afs_error err;

		if (open_for_writing(process, config, &err) < 0 || unmount(process, &err) < 0)
			sim_fail("host %u does not recover: %s", i, err.msg);
		sim_process_end(process);
		sim_require(!sim_host_has_journals(sim_host(i)), "host %u still has journals", i);
	}
}

void sim_cast_recovery(void)
{
	sim_spawn("recovery", 0, act_to_recover, NULL);
}
