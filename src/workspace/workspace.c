/* Opening and closing a session. */
#include "workspace/commits.h"
#include "workspace/fork.h"
#include "workspace/history.h"
#include "workspace/holds.h"
#include "workspace/keeper.h"
#include "workspace/links.h"
#include "workspace/rescue.h"
#include "workspace/saver.h"
#include "workspace/sync.h"
#include "workspace/warmup.h"

static struct afs_workspace *workspace_new(const struct afs_workspace_config *config,
					   struct afs_reader *borrowed)
{
	struct afs_workspace *ws = g_new0(struct afs_workspace, 1);

	ws->config = *config;
	ws->config.session = g_strdup(config->session);
	ws->config.state_dir = g_strdup(config->state_dir);
	ws->config.at = NULL;
	ws->config.from = NULL;
	ws->config.deadline_ms = config->deadline_ms ? config->deadline_ms : AFS_DEADLINE_DEFAULT_MS;
	ws->config.staging_bytes = config->staging_bytes ? config->staging_bytes : AFS_STAGING_DEFAULT;
	ws->borrows_reader = borrowed;
	ws->reader = borrowed
			     ?: afs_reader_new(config->store, config->cache, config->deadline_ms,
					       config->memory_bytes);
	ws->change = g_byte_array_new();
	ws->holds = g_hash_table_new(NULL, NULL);
	ws->handles = g_hash_table_new(NULL, NULL);
	ws->keeping.renewed_ms = afs_system.monotonic_ms();
	/* Stamps are compared between forks, so no two writers may give out the same ones. */
	afs_system.random(&ws->next_stamp, sizeof(ws->next_stamp));
	return ws;
}

/* The first leaf has the notes and the root directory, which nearly everyone asks for at once. */
static void fetch_first_leaf(struct afs_workspace *ws, const struct afs_entry *commit)
{
	if (afs_state_has_root(&commit->state))
		afs_reader_fetch_page_ahead(ws->reader, &commit->state.root, NULL);
}

static void start_from(struct afs_workspace *ws, const struct afs_entry *commit)
{
	afs_state_assign(&ws->state, &commit->state);
	ws->origin = commit->origin;
	ws->saving.commit = commit->retained->len ? afs_history_newest(commit)->commit.number : 0;
}

struct reading {
	struct afs_workspace *ws;
	const char *at;
};

static int open_reader_step(void *arg, size_t step, struct afs_error *err)
{
	const struct reading *reading = arg;
	const struct afs_workspace_config *config = &reading->ws->config;
	AFS_AUTO(afs_entry) *commit = NULL;
	AFS_AUTO_HEAD head = { 0 };

	if (step == 1) {
		afs_lease_touch(config->store, config->session);
		return 0;
	}
	if (afs_head_read_existing(config->store, config->session, &head, err) < 0 ||
	    afs_log_resolve(config->store, config->session, &head, reading->at, &commit, err) < 0)
		return afs_error_result(err);
	fetch_first_leaf(reading->ws, commit);
	start_from(reading->ws, commit);
	reading->ws->incarnation = commit->incarnation;
	return 0;
}

static int approve_opening(void *arg, const struct afs_head *head, struct afs_error *err)
{
	struct afs_workspace *ws = arg;

	if (!head->commit)
		return afs_session_id_check_new(ws->config.session, err);
	fetch_first_leaf(ws, head->commit);
	return 0;
}

static int note_claim(void *arg, struct afs_claim claim, struct afs_error *err)
{
	struct afs_workspace *ws = arg;

	return afs_staging_note_claim(ws->staging, claim, err);
}

struct forking {
	struct afs_workspace *ws;
	struct afs_writer_config writer;
	const struct afs_fork_source *source;
};

static int fork_step(void *arg, size_t step, struct afs_error *err)
{
	const struct forking *forking = arg;

	if (step == 0)
		return afs_fork_open(&forking->writer, forking->source, AFS_ENTRY_COMMIT,
				     &forking->ws->writer, err);
	fetch_first_leaf(forking->ws, forking->source->commit);
	afs_lease_touch(forking->writer.store, forking->source->session);
	return 0;
}

/* The fork's first commit leaves its epoch open, which saves closing it and opening another. */
static int open_as_fork(struct afs_workspace *ws, const struct afs_writer_config *writer,
			const struct afs_ref_name *from, struct afs_error *err)
{
	AFS_AUTO_FORK_SOURCE source = { 0 };
	struct forking forking = { ws, *writer, &source };

	if (afs_session_id_check_new(writer->session, err) < 0 ||
	    afs_fork_survey(writer->store, from, &writer->session, 1, &source, &forking.writer.seen_unused,
			    err) < 0)
		return afs_error_result(err);
	forking.writer.approve = NULL;
	ws->created = true;
	if (afs_parallel(2, 2, fork_step, &forking, err) == -ENOTEMPTY)
		return afs_fail(err, ENOTEMPTY,
				"session %s exists: leave out --from to resume it, or choose another id",
				writer->session);
	return ws->writer ? 0 : afs_error_result(err);
}

static int open_writer(struct afs_workspace *ws, const struct afs_ref_name *from, struct afs_error *err)
{
	const struct afs_workspace_config *config = &ws->config;
	struct afs_writer_config writer = {
		.store = config->store,
		.cache = config->cache,
		.session = config->session,
		.must_exist = config->must_exist,
		.contention = config->contention,
		.presence = config->after ? AFS_PRESENCE_NONE : AFS_PRESENCE_LEASE,
		.after = config->after,
		.dead = ws->staging->last,
		.approve = approve_opening,
		.claim = note_claim,
		.arg = ws,
	};

	if ((from ? open_as_fork(ws, &writer, from, err) : afs_writer_open(&writer, &ws->writer, err)) < 0)
		return afs_error_result(err);
	ws->keeping.lease = ws->writer->lease;
	ws->incarnation = ws->writer->incarnation;
	return 0;
}

static int recover(struct afs_workspace *ws, GPtrArray *chains, struct afs_error *err)
{
	struct afs_rescue rescue = { ws->reader, ws->config.session, ws->config.state_dir,
				     ws->config.contention.single_writer };
	g_autofree char *outcome = NULL;

	if (afs_recover(&rescue, chains, ws->writer, &outcome, err) < 0)
		return afs_error_result(err);
	g_strlcpy(ws->saving.rescued, outcome ? outcome : "", sizeof(ws->saving.rescued));
	return 0;
}

static int start_journal(struct afs_workspace *ws, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *commit = afs_entry_new(ws->writer->commit);
	struct afs_call call = { .may_wait = true };
	bool is_empty = !ws->writer->commit;

	start_from(ws, commit);
	ws->saving.manifest = afs_entry_ref(commit);
	ws->active = afs_generation_first(ws->staging->fd, ws->writer->epoch, commit);
	ws->created |= is_empty;
	ws->orphans_left = !ws->created;
	afs_staging_fill_reserve(ws->staging);
	if (is_empty && (afs_create_root(ws, &call) < 0 || afs_workspace_sync(ws, &call) < 0)) {
		*err = call.err;
		return afs_wrap(err, "create session %s", ws->config.session);
	}
	return ws->config.fsync_local ? afs_staging_flush(ws->staging, err) : 0;
}

static int open_for_writing(struct afs_workspace *ws, const struct afs_ref_name *from, struct afs_error *err)
{
	const struct afs_workspace_config *config = &ws->config;
	g_autoptr(GPtrArray) chains = NULL;

	if (afs_staging_open(config->state_dir, config->store, config->session, &config->contention,
			     &ws->staging, err) < 0 ||
	    afs_chains_load(ws->staging->fd, &chains, err) < 0 || open_writer(ws, from, err) < 0)
		return afs_error_result(err);
	/* From here on, so that a long replay does not let the lease lapse. */
	afs_keeper_start(ws);
	if (recover(ws, chains, err) < 0 || start_journal(ws, err) < 0)
		return afs_error_result(err);
	afs_saver_start(ws);
	return 0;
}

static int open_for_reading(struct afs_workspace *ws, const char *at, struct afs_error *err)
{
	if (afs_parallel(2, 2, open_reader_step, &(struct reading){ ws, at }, err) < 0)
		return afs_error_result(err);
	afs_keeper_start(ws);
	return 0;
}

int afs_workspace_open(const struct afs_workspace_config *config, struct afs_workspace **ret,
		       struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *ws = workspace_new(config, config->reader);

	if (afs_session_id_check(config->session, err) < 0 ||
	    (config->read_only || config->at ? open_for_reading(ws, config->at, err)
					     : open_for_writing(ws, config->from, err)) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&ws);
	return 0;
}

struct afs_workspace *afs_workspace_committed(struct afs_workspace *ws)
{
	struct afs_workspace *committed = workspace_new(&ws->config, ws->reader);
	AFS_LOCKED(&ws->lock);

	afs_state_assign(&committed->state, &ws->state);
	committed->saving.commit = ws->saving.commit;
	committed->incarnation = ws->incarnation;
	return committed;
}

struct afs_workspace *afs_workspace_of(struct afs_reader *reader, const char *session,
				       const struct afs_entry *commit)
{
	struct afs_workspace *ws = workspace_new(
		&(struct afs_workspace_config){ .store = reader->store, .session = session }, reader);

	start_from(ws, commit);
	ws->incarnation = commit->incarnation;
	return ws;
}

int afs_workspace_origin(struct afs_workspace *ws, struct afs_workspace **ret, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *commit = NULL;

	*ret = NULL;
	if (!*ws->origin.session)
		return 0;
	if (afs_log_read_commit(ws->config.store, ws->origin.session, ws->origin.commit, &commit, err) < 0)
		return afs_error_result(err);
	*ret = workspace_new(&ws->config, ws->reader);
	start_from(*ret, commit);
	return 0;
}

struct afs_view afs_workspace_view(struct afs_workspace *ws, struct afs_call *call)
{
	g_assert(!ws->active);
	return (struct afs_view){ .reader = ws->reader, .state = &ws->state, .call = call };
}

static void stop_threads(struct afs_workspace *ws, bool release_lease)
{
	g_mutex_lock(&ws->lock);
	ws->stopping = true;
	g_cond_broadcast(&ws->saving.wake);
	g_cond_broadcast(&ws->keeping.wake);
	g_mutex_unlock(&ws->lock);
	g_clear_pointer(&ws->saving.thread, g_thread_join);
	afs_keeper_stop(ws, release_lease);
}

static bool drop_holds(struct afs_workspace *ws)
{
	AFS_LOCKED(&ws->lock);

	g_hash_table_remove_all(ws->holds);
	return !ws->saving.closing;
}

void afs_workspace_stop_serving(struct afs_workspace *ws)
{
	afs_warmup_cancel(ws->warmup);
	if (ws->writer)
		afs_staging_stop_serving(ws->staging);
}

int afs_workspace_close(struct afs_workspace *ws, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };

	if (!ws->writer)
		return 0;
	afs_workspace_stop_serving(ws);
	/* Orphans that stay are found by the next writer. */
	if (drop_holds(ws))
		afs_orphans_reap(ws, &(struct afs_call){ 0 });
	g_mutex_lock(&ws->lock);

	int rc = afs_saver_close(ws, &call);
	bool closed = ws->saving.closed;

	g_mutex_unlock(&ws->lock);
	if (closed)
		stop_threads(ws, true);
	*err = call.err;
	return rc;
}

void afs_workspace_free(struct afs_workspace *ws)
{
	if (!ws)
		return;
	stop_threads(ws, false);
	afs_warmup_free(ws->warmup);
	/* A generation whose first change failed has a file with nothing in it. */
	if (ws->active && !ws->active->size && ws->active->fd >= 0)
		afs_generation_discard(ws->active);
	if (ws->staging && (ws->saving.closed || ws->saving.rescue_done || !ws->staging->claimed))
		afs_staging_remove(ws->staging);
	afs_generation_unref(ws->sealed);
	afs_generation_unref(ws->active);
	afs_page_unref(ws->leaf);
	afs_page_unref(ws->state.delta);
	afs_entry_unref(ws->saving.manifest);
	g_list_free_full(ws->saving.labels, g_free);
	afs_writer_free(ws->writer);
	afs_staging_free(ws->staging);
	if (!ws->borrows_reader)
		afs_reader_free(ws->reader);
	g_clear_pointer(&ws->replaced, g_array_unref);
	g_hash_table_unref(ws->handles);
	g_hash_table_unref(ws->holds);
	g_byte_array_unref(ws->change);
	g_free((char *)ws->config.session);
	g_free((char *)ws->config.state_dir);
	g_free(ws);
}

const struct afs_budget *afs_workspace_budget(const struct afs_workspace *ws)
{
	return &ws->reader->budget;
}

struct afs_workspace_status afs_workspace_status(struct afs_workspace *ws)
{
	AFS_LOCKED(&ws->lock);
	const struct afs_generation *oldest = ws->sealed ? ws->sealed : ws->active;
	uint64_t unsaved_bytes = ws->saving.rescue_done ? 0 : afs_workspace_staged_bytes(ws);
	struct afs_workspace_status status = {
		.created = ws->created,
		.epoch = ws->writer ? ws->writer->epoch : 0,
		.commit = ws->saving.commit,
		.inodes = afs_workspace_usage(ws).inodes,
		.bytes = afs_workspace_usage(ws).bytes,
		.unsaved_bytes = unsaved_bytes,
		.unsaved_age_ms = unsaved_bytes ? afs_system.monotonic_ms() - oldest->first_change_ms : -1,
		.commits = ws->saving.commits,
		.cache_hits = ws->reader->cache_hits,
		.cache_misses = ws->reader->cache_misses,
		.last_error = ws->saving.last_error,
		.displaced = ws->saving.displaced,
	};

	g_strlcpy(status.rescued, ws->saving.rescued, sizeof(status.rescued));
	return status;
}
