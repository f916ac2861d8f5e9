#include "ledger.h"

#include <inttypes.h>

#include "base/system.h"
#include "model.h"
#include "store.h"
#include "workspace/history.h"
#include "workspace/lease.h"
#include "workspace/pin.h"

#define ROLLBACK_LABEL "rollback to "

const char *const sim_snapshots[SIM_SNAPSHOTS] = { AFS_BASE_SNAPSHOT, "first", "second" };

struct session {
	uint64_t newest, epoch;
	int64_t opened_ms;  /* when that epoch began */
	int64_t written_ms; /* the date of the newest entry; 0 if housekeeping made it */
	bool closed;
	unsigned version;
	struct afs_entry *manifest;
	struct sim_process *opener;
	const struct sim_process *founder;
	GHashTable *versions; /* by entry number; those that have been deleted stay */
	GHashTable *fences;   /* the numbers of openings and tombstones */
	GHashTable *freed;    /* the numbers of entries that have been deleted */
	GHashTable *timely;   /* the keys of pins that came while their commit was retained */
	GHashTable *needs;    /* by commit number, the set of keys that reading all its files took */
	GArray *deleted;      /* the version that each tombstone ended */
};

static GHashTable *sessions;

static void session_free(void *arg)
{
	struct session *session = arg;

	afs_entry_unref(session->manifest);
	g_hash_table_unref(session->versions);
	g_hash_table_unref(session->fences);
	g_hash_table_unref(session->freed);
	g_hash_table_unref(session->timely);
	g_hash_table_unref(session->needs);
	g_array_unref(session->deleted);
	g_free(session);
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
		session->fences = g_hash_table_new(NULL, NULL);
		session->freed = g_hash_table_new(NULL, NULL);
		session->timely = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		session->needs = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
		session->deleted = g_array_new(FALSE, FALSE, sizeof(unsigned));
		g_hash_table_insert(sessions, g_strdup(name), session);
	}
	return session;
}

unsigned sim_head_version(const char *session)
{
	return session_of(session)->version;
}

unsigned sim_deletions(const char *session)
{
	return session_of(session)->deleted->len;
}

bool sim_was_saved(const char *name, unsigned version)
{
	const struct session *session = session_of(name);

	for (guint i = 0; i < session->deleted->len; i++)
		if (sim_includes(g_array_index(session->deleted, unsigned, i), version))
			return true;
	return sim_includes(session->version, version);
}

GList *sim_used_ids(void)
{
	return g_list_sort(g_hash_table_get_keys(sessions), (GCompareFunc)strcmp);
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

const struct afs_entry *sim_manifest(const char *session)
{
	return session_of(session)->manifest;
}

bool sim_is_retained(const struct sim_process *process)
{
	const struct afs_entry *manifest = sim_manifest(process->session);

	return manifest && afs_history_find_number(manifest, afs_workspace_status(process->ws).commit);
}

const struct sim_process *sim_founder(const char *session)
{
	return session_of(session)->founder;
}

uint64_t sim_snapshot_commit(const struct afs_entry *manifest, const char *name)
{
	for (guint i = 0; manifest && i < manifest->snapshots->len; i++)
		if (strcmp(g_array_index(manifest->snapshots, struct afs_snapshot, i).name, name) == 0)
			return g_array_index(manifest->snapshots, struct afs_snapshot, i).commit;
	return 0;
}

/* What a new host would see if all others were lost now. */
static unsigned read_stamp(const char *name, const char *at, GHashTable *read_keys)
{
	AFS_AUTO(afs_store) *store = sim_store_new_recording(read_keys);
	AFS_AUTO(afs_workspace) *ws = NULL;
	struct afs_workspace_config config = { .store = store, .session = name, .at = at, .read_only = true };
	struct afs_call call = { .may_wait = true };
	unsigned stamp = 0;

	if (afs_workspace_open(&config, &ws, &call.err) < 0 || sim_observe(ws, &call, &stamp) < 0)
		sim_fail("invariant 1, P8: commit %s of %s cannot be read: %s", at ?: "head", name,
			 call.err.msg);
	return stamp;
}

static void check_pinned(const char *name, const struct afs_origin *origin)
{
	g_autofree char *key = afs_pin_key(origin->session, name, origin->pin_epoch);
	struct afs_commit_id pinned = { 0 };
	GBytes *body = sim_store_body(key);

	sim_require(body && afs_pin_parse(afs_bytes_of(body), &pinned) &&
			    pinned.number == origin->commit.number &&
			    afs_id_equal(pinned.id, origin->commit.id),
		    "invariant 6: %s lacks its pin %s", name, key);
	sim_require(g_hash_table_contains(session_of(origin->session)->timely, key),
		    "invariant 6: %s was forked from a commit that was dropped before the pin came", name);
}

static unsigned version_rolled_back(const struct sim_process *sender, const char *name, const char *at)
{
	const struct session *session = session_of(name);
	uint64_t target = sim_snapshot_commit(session->manifest, at) ?: g_ascii_strtoull(at, NULL, 10);

	sim_require(sim_includes(session->version, sender->version),
		    "invariant 10: a rollback came before version %u was saved", sender->version);
	sim_count("commit: rollback");
	return sim_roll_back(session->version, sim_commit_version(name, target));
}

/* Files alone do not tell a rollback from the version that it went back to. */
static unsigned version_of(const struct sim_process *sender, const char *name, const struct afs_entry *entry,
			   unsigned stamp)
{
	const struct session *session = session_of(name);
	const struct afs_retained *newest = afs_history_newest(entry);

	if (!session->manifest && *entry->origin.session) {
		const struct afs_entry *parent = sim_manifest(entry->origin.session);

		if (parent && strcmp(parent->origin.session, name) == 0)
			sim_count("commit: an id forked again from its own fork");
		sim_count(parent && *parent->origin.session ? "commit: fork of a fork" : "commit: fork");
		return sim_commit_version(entry->origin.session, entry->origin.commit.number);
	}
	if (newest->commit.number == entry->self.number && g_str_has_prefix(newest->label, ROLLBACK_LABEL))
		return version_rolled_back(sender, name, newest->label + strlen(ROLLBACK_LABEL));
	return stamp == sim_version(session->version)->stamp ? session->version : stamp;
}

static void check_history(const struct sim_process *sender, const char *name, const struct afs_entry *entry)
{
	const struct afs_entry *before = sim_manifest(name);

	for (guint i = 0; i < entry->retained->len; i++) {
		const struct afs_retained *item = &g_array_index(entry->retained, struct afs_retained, i);
		const struct afs_retained *old =
			before ? afs_history_find_number(before, item->commit.number) : NULL;
		g_autofree char *key = afs_log_key(name, item->commit.number);

		sim_require(sim_store_body(key), "invariant 1: %s is retained but not stored", key);
		sim_require(old || item->commit.number == entry->self.number,
			    "invariant 3: %s is retained again", key);
		sim_require(!old || !*old->label || strcmp(old->label, item->label) == 0, "%s lost its label",
			    key);
	}
	for (unsigned i = 0; i < SIM_SNAPSHOTS; i++) {
		uint64_t commit = sim_snapshot_commit(entry, sim_snapshots[i]);

		sim_require(!commit || afs_history_find_number(entry, commit),
			    "%s dropped the commit of snapshot %s", name, sim_snapshots[i]);
		sim_require(!before || commit == sim_snapshot_commit(before, sim_snapshots[i]) ||
				    (sender->named & (1U << i)),
			    "snapshot %s of %s changed by itself", sim_snapshots[i], name);
	}
	sim_require(!before || strcmp(before->origin.session, entry->origin.session) == 0,
		    "%s changed its origin", name);
}

static void check_commit(const struct sim_process *sender, const char *name, struct afs_entry *entry)
{
	struct session *session = session_of(name);
	GHashTable *needs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	unsigned stamp = read_stamp(name, NULL, needs), version = version_of(sender, name, entry, stamp);

	sim_trace("commit %" PRIu64 " of %s holds version %u", entry->self.number, name, version);
	sim_require(sim_version(version)->stamp == stamp,
		    "P4: %s should hold version %u, but has the files of %u", name, version, stamp);
	sim_require(sim_includes(version, session->version),
		    "P1: %s went from version %u to %u, which lacks it", name, session->version, version);
	check_history(sender, name, entry);
	if (*entry->origin.session)
		check_pinned(name, &entry->origin);
	if (!session->manifest)
		session->founder = sender;
	afs_entry_unref(session->manifest);
	session->manifest = afs_entry_ref(entry);
	session->version = version;
	g_hash_table_insert(session->needs, GSIZE_TO_POINTER(entry->self.number), needs);
	g_hash_table_insert(session->versions, GSIZE_TO_POINTER(entry->self.number),
			    GUINT_TO_POINTER(version));
	sim_count(entry->state.delta && entry->state.delta->count ? "commit: delta" : "commit: checkpoint");
}

static void check_opening(struct sim_process *sender, const char *name)
{
	struct session *session = session_of(name);
	bool leased =
		session->epoch && !session->closed && sim_now_ms() - session->opened_ms < AFS_LEASE_LAPSE_MS;

	sim_require(!session->manifest ||
			    session->written_ms <= (sender->idle_since_ms ?: afs_wall_ms() - sender->idle_ms),
		    "invariant 8: a sweep opened %s, which was not idle", name);
	if (sender->drains && strcmp(sender->session, name) == 0)
		sim_require(session->closed || (session->opener && session->opener->host == sender->host),
			    "a drain displaced epoch %" PRIu64 " of another host", session->epoch);
	if (session->opener && session->opener != sender && strcmp(session->opener->session, name) == 0)
		session->opener->successor = sender;
	session->opener = sender;
	session->opened_ms = sim_now_ms();
	for (guint i = 0; i < sim_processes()->len; i++) {
		struct sim_process *process = sim_processes()->pdata[i];

		if ((process->host == sender->host && !sender->deletes) ||
		    strcmp(process->session, name) != 0)
			continue;
		process->contested = true;
		sim_require(sender->takeover || !leased || process->epoch != session->epoch,
			    "epoch %" PRIu64 " was displaced with no takeover while its lease held",
			    process->epoch);
	}
}

/* The id is free for another session, and what the old one had saved is owed to nobody. */
static void check_tombstone(const struct sim_process *sender, const char *name)
{
	struct session *session = session_of(name);

	sim_require(!session->manifest || sender->deletes, "P1: %s was deleted, and had files", name);
	for (guint i = 0; session->manifest && i < sim_processes()->len; i++) {
		struct sim_process *process = sim_processes()->pdata[i];

		process->outlived |= strcmp(process->session, name) == 0;
	}
	if (session->manifest)
		g_array_append_val(session->deleted, session->version);
	sim_count(session->manifest ? "tombstone: files deleted" : "tombstone: no files");
	g_clear_pointer(&session->manifest, afs_entry_unref);
	session->founder = NULL;
	session->version = 0;
}

static void check_entry(struct sim_process *sender, const char *name, GBytes *body)
{
	struct session *session = session_of(name);
	AFS_AUTO(afs_entry) *entry = NULL;
	struct afs_error err;

	sim_require(afs_entry_decode(body, &entry, &err) == 0, "an entry of %s: %s", name, err.msg);
	/* A late PUT or a paused writer has filled a gap, where nobody will look. */
	if (g_hash_table_contains(session->freed, GSIZE_TO_POINTER(entry->self.number)))
		return;
	sim_require(entry->self.number == session->newest + 1,
		    "invariant 2: entry %" PRIu64 " of %s follows entry %" PRIu64, entry->self.number, name,
		    session->newest);
	sim_require(entry->epoch == (entry->kind == AFS_ENTRY_OPENING ? entry->self.number : session->epoch),
		    "P6: epoch %" PRIu64 " wrote to %s in epoch %" PRIu64, entry->epoch, name,
		    session->epoch);
	if (entry->kind == AFS_ENTRY_OPENING)
		check_opening(sender, name);
	else if (entry->kind == AFS_ENTRY_TOMBSTONE)
		check_tombstone(sender, name);
	else
		check_commit(sender, name, entry);
	if (!afs_entry_has_manifest(entry))
		g_hash_table_add(session->fences, GSIZE_TO_POINTER(entry->self.number));
	session->newest = entry->self.number;
	session->written_ms = entry->yields ? 0 : afs_wall_ms();
	session->epoch = entry->epoch;
	session->closed = entry->kind == AFS_ENTRY_CLOSED || entry->kind == AFS_ENTRY_TOMBSTONE;
}

static void note_pin(struct session *parent, const char *key, GBytes *body)
{
	struct afs_commit_id commit = { 0 };

	sim_require(afs_pin_parse(afs_bytes_of(body), &commit), "%s is not a pin", key);
	if (parent->manifest && afs_history_find_number(parent->manifest, commit.number))
		g_hash_table_add(parent->timely, g_strdup(key));
}

/* NULL if the key is no session's. */
static char *owner_of(const char *key)
{
	if (!g_str_has_prefix(key, AFS_SESSIONS_PREFIX))
		return NULL;
	key += strlen(AFS_SESSIONS_PREFIX);
	return g_strndup(key, strcspn(key, "/"));
}

void sim_ledger_stored(struct sim_process *sender, const char *key, GBytes *body, GBytes *replaced)
{
	g_autofree char *name = owner_of(key);

	/* A probe makes this for an id that may never get a log. */
	if (g_str_has_prefix(key, AFS_LIVE_PREFIX))
		session_of(key + strlen(AFS_LIVE_PREFIX));
	if (!name)
		return;
	if (replaced)
		sim_require(g_bytes_equal(body, replaced), "invariant 2: %s was overwritten", key);
	else if (strstr(key, "/log/"))
		check_entry(sender, name, body);
	else if (strstr(key, "/pins/"))
		note_pin(session_of(name), key, body);
}

static uint64_t retained_number(const struct afs_entry *manifest, guint index)
{
	return g_array_index(manifest->retained, struct afs_retained, index).commit.number;
}

void sim_ledger_check_history(void)
{
	g_autoptr(GList) names = sim_used_ids();

	for (const GList *name = names; name; name = name->next) {
		const struct afs_entry *manifest = sim_manifest(name->data);

		for (guint i = 0; manifest && i < manifest->retained->len; i++) {
			uint64_t number = retained_number(manifest, i);
			g_autofree char *at = g_strdup_printf("%" PRIu64, number);

			sim_require(read_stamp(name->data, at, NULL) ==
					    sim_version(sim_commit_version(name->data, number))->stamp,
				    "P8: commit %s of %s has changed", at, (char *)name->data);
		}
	}
}

/* Goes by what a reader fetched, so it shares nothing with the collector's marking. */
static void check_not_needed(const char *name, const char *key)
{
	const struct session *session = session_of(name);
	const struct afs_entry *manifest = session->manifest;

	if (*manifest->origin.session)
		check_pinned(name, &manifest->origin);
	for (guint i = 0; i < manifest->retained->len; i++) {
		uint64_t number = retained_number(manifest, i);

		sim_require(!g_hash_table_contains(
				    g_hash_table_lookup(session->needs, GSIZE_TO_POINTER(number)), key),
			    "P8: %s was deleted, and commit %" PRIu64 " of %s needs it", key, number, name);
	}
}

void sim_ledger_removed(const char *key)
{
	g_autofree char *name = owner_of(key);
	g_autoptr(GList) names = NULL;
	uint64_t number = 0;

	if (!name)
		return;
	if (strstr(key, "/log/") && afs_log_key_parse(key, &number)) {
		struct session *session = session_of(name);

		sim_require(number != session->newest &&
				    !g_hash_table_contains(session->fences, GSIZE_TO_POINTER(number)),
			    "invariant 2: %s must never be deleted", key);
		g_hash_table_add(session->freed, GSIZE_TO_POINTER(number));
	}
	sim_count(strstr(key, "/log/")    ? "deleted: entry"
		  : strstr(key, "/pins/") ? "deleted: pin"
					  : "deleted: pack");
	names = sim_used_ids();
	for (const GList *other = names; other; other = other->next)
		if (sim_manifest(other->data))
			check_not_needed(other->data, key);
}
