#include "ledger.h"

#include <inttypes.h>

#include "model.h"
#include "store.h"
#include "workspace/history.h"
#include "workspace/lease.h"

#define SESSIONS "_agentfs/sessions/"

struct session {
	uint64_t newest, epoch;
	int64_t opened_ms; /* when that epoch began */
	bool closed;
	unsigned version;
	GHashTable *versions; /* by entry number */
};

static GHashTable *sessions;

static void session_free(void *arg)
{
	g_hash_table_unref(((struct session *)arg)->versions);
	g_free(arg);
}

void sim_ledger_begin(void)
{
	g_clear_pointer(&sessions, g_hash_table_unref);
	sessions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, session_free);
}

static struct session *session_of(const char *name)
{
	struct session *session = g_hash_table_lookup(sessions, name);

	if (!session) {
		session = g_new0(struct session, 1);
		session->versions = g_hash_table_new(NULL, NULL);
		g_hash_table_insert(sessions, g_strdup(name), session);
	}
	return session;
}

unsigned sim_head_version(const char *session)
{
	return session_of(session)->version;
}

uint64_t sim_newest_epoch(const char *session)
{
	return session_of(session)->epoch;
}

unsigned sim_commit_version(const char *session, uint64_t number)
{
	void *version = NULL;

	if (!g_hash_table_lookup_extended(session_of(session)->versions, GSIZE_TO_POINTER(number), NULL,
					  &version))
		sim_fail("session %s never had commit %" PRIu64, session, number);
	return GPOINTER_TO_UINT(version);
}

/* What a new host would see if all others were lost now. */
static unsigned read_head(const char *name)
{
	AFS_AUTO(afs_store) *store = sim_store_new(NULL);
	AFS_AUTO(afs_workspace) *ws = NULL;
	struct afs_workspace_config config = { .store = store, .session = name, .read_only = true };
	struct afs_call call = { .may_wait = true };
	unsigned version = 0;

	if (afs_workspace_open(&config, &ws, &call.err) < 0 || sim_observe(ws, &call, &version) < 0)
		sim_fail("invariant 1: the new commit of %s cannot be read: %s", name, call.err.msg);
	return version;
}

static void check_commit(const char *name, const struct afs_entry *entry)
{
	struct session *session = session_of(name);
	unsigned version = read_head(name);

	sim_trace("commit %" PRIu64 " of %s holds version %u", entry->self.number, name, version);
	sim_require(sim_includes(version, session->version),
		    "P1: %s went from version %u to %u, which lacks it", name, session->version, version);
	for (guint i = 0; i < entry->retained->len; i++) {
		g_autofree char *key = afs_log_key(
			name, g_array_index(entry->retained, struct afs_retained, i).commit.number);

		sim_require(sim_store_has(key), "invariant 1: %s is retained but not stored", key);
	}
	session->version = version;
	g_hash_table_insert(session->versions, GSIZE_TO_POINTER(entry->self.number),
			    GUINT_TO_POINTER(version));
	sim_count(entry->state.delta && entry->state.delta->count ? "commit: delta" : "commit: checkpoint");
}

static void check_opening(const struct sim_process *sender, const char *name)
{
	struct session *session = session_of(name);
	bool leased =
		session->epoch && !session->closed && sim_now_ms() - session->opened_ms < AFS_LEASE_LAPSE_MS;

	session->opened_ms = sim_now_ms();
	for (guint i = 0; i < sim_processes()->len; i++) {
		struct sim_process *process = sim_processes()->pdata[i];

		if (process->host == sender->host || strcmp(process->session, name) != 0)
			continue;
		process->contested = true;
		sim_require(sender->takeover || !leased || process->epoch != session->epoch,
			    "epoch %" PRIu64 " was displaced with no takeover while its lease held",
			    process->epoch);
	}
}

static void check_entry(const struct sim_process *sender, const char *name, GBytes *body)
{
	struct session *session = session_of(name);
	AFS_AUTO(afs_entry) *entry = NULL;
	struct afs_error err;

	sim_require(afs_entry_decode(body, &entry, &err) == 0, "an entry of %s: %s", name, err.msg);
	sim_require(entry->self.number == session->newest + 1,
		    "invariant 2: entry %" PRIu64 " of %s follows entry %" PRIu64, entry->self.number, name,
		    session->newest);
	sim_require(entry->epoch == (entry->kind == AFS_ENTRY_OPENING ? entry->self.number : session->epoch),
		    "P6: epoch %" PRIu64 " wrote to %s in epoch %" PRIu64, entry->epoch, name,
		    session->epoch);
	if (entry->kind == AFS_ENTRY_OPENING)
		check_opening(sender, name);
	else if (afs_entry_has_manifest(entry))
		check_commit(name, entry);
	session->newest = entry->self.number;
	session->epoch = entry->epoch;
	session->closed = entry->kind == AFS_ENTRY_CLOSED || entry->kind == AFS_ENTRY_TOMBSTONE;
}

void sim_ledger_stored(const struct sim_process *sender, const char *key, GBytes *body, GBytes *replaced)
{
	if (!g_str_has_prefix(key, SESSIONS))
		return;

	const char *rest = key + strlen(SESSIONS), *folder = strchr(rest, '/');
	g_autofree char *name = g_strndup(rest, folder - rest);

	if (replaced)
		sim_require(g_bytes_equal(body, replaced) || g_str_has_prefix(folder, "/pins/"),
			    "invariant 2: %s was overwritten", key);
	else if (g_str_has_prefix(folder, "/log/"))
		check_entry(sender, name, body);
}

void sim_check_replayed(const struct sim_process *process)
{
	for (guint i = 0; i < sim_processes()->len; i++) {
		const struct sim_process *earlier = sim_processes()->pdata[i];

		if (earlier->host == process->host && strcmp(earlier->session, process->session) == 0 &&
		    !earlier->contested)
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

	return sim_includes(sim_head_version(process->session), version) ||
	       sim_includes(sim_head_version(fork), version);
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
				  : sim_includes(sim_head_version(place), process->owed),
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

		if (sim_includes(sim_head_version(process->session), process->owed))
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
