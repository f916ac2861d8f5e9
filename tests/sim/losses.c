#include "losses.h"

#include <inttypes.h>

#include "ledger.h"
#include "model.h"

static bool shares_journals(const struct sim_process *a, const struct sim_process *b)
{
	return a->host == b->host && strcmp(a->session, b->session) == 0;
}

/* A drain displaces nobody. So it rescues when a later opening may be another host's, for all it can tell. */
static bool may_be_rescued(const struct sim_process *earlier, const struct sim_process *opener)
{
	for (guint i = 0; earlier->successor && earlier->successor != opener && i < sim_processes()->len;
	     i++) {
		const struct sim_process *drain = sim_processes()->pdata[i];

		if (drain->drains && drain != opener && shares_journals(drain, earlier))
			return true;
	}
	return earlier->contested || earlier->outlived;
}

void sim_check_replayed(const struct sim_process *process)
{
	for (guint i = 0; i < sim_processes()->len; i++) {
		const struct sim_process *earlier = sim_processes()->pdata[i];

		if (shares_journals(earlier, process) && !may_be_rescued(earlier, process))
			sim_require(sim_includes(process->version, earlier->owed),
				    "P3: the host's next mount has version %u, which lacks %u",
				    process->version, earlier->owed);
	}
}

static char *rescue_name(const struct sim_process *process)
{
	return g_strdup_printf("%s.rescue-%" PRIu64, process->session, process->epoch);
}

static bool is_in_store(const struct sim_process *process, unsigned version)
{
	g_autofree char *fork = rescue_name(process);

	return sim_was_saved(process->session, version) || sim_was_saved(fork, version);
}

static bool is_copy(const char *path, const struct sim_file *file, const bool *needed)
{
	g_autofree char *content = NULL;
	gsize size = 0;
	bool same = g_file_get_contents(path, &content, &size, NULL);

	for (unsigned at = 0; same && at < file->size; at++)
		same = !needed[at] || (at < size && (uint8_t)content[at] == file->data[at]);
	return same;
}

/* Whether each file's bytes that never reached the store are in one file whose path starts with prefix. */
static bool is_salvaged(const struct sim_process *process, unsigned version, const char *prefix)
{
	g_autofree char *dir = g_strconcat(process->host->state_dir, "/rescued", NULL);
	g_autoptr(GPtrArray) paths = sim_files_under(dir);

	for (unsigned i = 0; i < SIM_FILES; i++) {
		const struct sim_file *file = &sim_version(version)->files[i];
		bool needed[SIM_FILE_BYTES] = { 0 }, missing = false;

		for (unsigned at = 0; at < file->size; at++)
			missing |= needed[at] = !is_in_store(process, file->writers[at]);
		for (guint k = 0; missing && k < paths->len; k++)
			missing = !g_str_has_prefix(paths->pdata[k], prefix) ||
				  !is_copy(paths->pdata[k], file, needed);
		if (missing)
			return false;
	}
	return true;
}

void sim_check_rescued(const struct sim_process *process, const char *where)
{
	const char *place = *where ? strrchr(where, ' ') + 1 : process->session;

	sim_require(*place == '/' ? is_salvaged(process, process->owed, place)
				  : sim_was_saved(place, process->owed),
		    "P6: version %u is not in %s", process->owed, place);
	if (*where)
		sim_count(*place == '/' ? "displaced: named a directory" : "displaced: named a fork");
}

static bool was_salvaged(const struct sim_process *process)
{
	g_autofree char *name = rescue_name(process);
	g_autofree char *prefix = g_strdup_printf("%s/rescued/%s.", process->host->state_dir, name);
	g_autofree char *dir = g_path_get_dirname(prefix);

	/* A power cut may have spared more than it had to. */
	for (unsigned version = process->version; version >= process->owed;
	     version = sim_version(version)->parent)
		if (g_file_test(dir, G_FILE_TEST_IS_DIR) && is_salvaged(process, version, prefix))
			return true;
	return false;
}

void sim_check_nothing_lost(void)
{
	for (guint i = 0; i < sim_processes()->len; i++) {
		const struct sim_process *process = sim_processes()->pdata[i];

		if (sim_was_saved(process->session, process->owed))
			continue;
		if (is_in_store(process, process->owed))
			sim_count("in the end: work in a fork");
		else if (was_salvaged(process))
			sim_count("in the end: work in a directory");
		else
			sim_fail("P3, P6: version %u of epoch %" PRIu64 " is lost", process->owed,
				 process->epoch);
	}
}

void sim_require_cause(const struct sim_process *process, const struct afs_error *err)
{
	sim_trace("failed: %s", err->msg);
	sim_require(process->dead || process->outlived || sim_suffers(SIM_FAILED_REQUEST) ||
			    sim_suffers(SIM_OUTAGE) || sim_suffers(SIM_LOST_REPLY) ||
			    sim_suffers(SIM_DAMAGE) || sim_suffers(SIM_PAUSE) ||
			    sim_suffers(SIM_BROKEN_LISTING) || sim_suffers(SIM_SHORT_LISTING) ||
			    (process->epoch && sim_newest_epoch(process->session) != process->epoch),
		    "a call failed with no cause: %s", err->msg);
}
