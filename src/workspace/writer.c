#include "workspace/writer.h"

#include "base/system.h"
#include "workspace/history.h"

#define RACES_MAX 8
#define PROBE_RECORD "probe/create-only"

struct attempt {
	const struct afs_writer_config *config;
	struct afs_head head;
	struct afs_entry *opening;
	struct afs_lease lease;
};

/* Reads the head, once no live writer has it. */
static int await_turn(struct attempt *attempt, struct afs_error *err)
{
	const struct afs_writer_config *config = attempt->config;
	const struct afs_head *head = &attempt->head;
	struct afs_retries retries = afs_retries_start(&config->contention);
	struct afs_lease lease;
	int64_t left_ms = 0;

	if (config->after) {
		afs_head_assign(&attempt->head, config->after);
		return 0;
	}
	if (config->seen_unused && !attempt->opening)
		return 0;
	do {
		if (afs_head_read(config->store, config->session, &attempt->head, err) < 0)
			return afs_error_result(err);
		if (head->commit && config->must_be_new)
			return afs_fail(err, ENOTEMPTY, "session %s already exists in %s", config->session,
					config->store->url);
		if (!head->commit && config->must_exist)
			return afs_fail_no_session(err, config->store, config->session);
		if (!head->newest || config->contention.takeover ||
		    afs_claim_covers(&config->dead, head->newest))
			return 0;
		if (afs_lease_time_left(config->store, config->session, head, &lease, &left_ms, err) < 0)
			return afs_error_result(err);
		if (!left_ms)
			return 0;
	} while (afs_retries_pause(&retries));
	return afs_fail(
		err, EBUSY,
		"session %s is in use by %s, whose lease has %d s left: unmount it there, or mount with "
		"wait=DURATION, ro or takeover",
		config->session, lease.holder, (int)((left_ms + 999) / 1000));
}

/* Creating the live object must fail by the second time, unless a deletion of the id removes it in between.
 * No live writer has it now, and every writer rewrites it anyway. */
static int probe_store(const struct attempt *attempt, struct afs_error *err)
{
	const struct afs_writer_config *config = attempt->config;
	struct afs_store *store = config->store;
	g_autoptr(GBytes) passed = afs_cache_get_record(config->cache, PROBE_RECORD);
	g_autofree char *key = afs_live_key(config->session);
	struct afs_lease lease = { 0 };
	int rc = 0;

	if (passed || store->is_local || config->contention.single_writer)
		return 0;
	for (int i = 0; rc == 0 && i < RACES_MAX; i++)
		rc = afs_lease_write(store, config->session, &lease, &(struct afs_put){ .create_only = true },
				     err);
	if (rc == -EEXIST) {
		afs_cache_put_records(config->cache,
				      &(struct afs_cache_record){ PROBE_RECORD, afs_bytes_of_text("ok") }, 1);
		return 0;
	}
	if (rc < 0 && rc != -EOPNOTSUPP)
		return rc;
	if (!attempt->head.commit)
		afs_store_remove_key(store, key, err);
	return afs_fail(
		err, EOPNOTSUPP,
		"%s does not enforce If-None-Match, so two writers could overwrite each other: use another "
		"store, or set single_writer if only one process will ever write each session",
		store->url);
}

static struct afs_entry *new_opening(const struct afs_head *head)
{
	struct afs_entry *opening = afs_entry_new(NULL);
	bool continues = head->newest && head->newest->kind != AFS_ENTRY_TOMBSTONE;

	opening->kind = AFS_ENTRY_OPENING;
	opening->self =
		(struct afs_commit_id){ head->newest ? head->newest->self.number + 1 : 1, afs_id_new() };
	opening->epoch = opening->self.number;
	opening->incarnation = continues ? head->newest->incarnation : opening->epoch;
	opening->time_ms = afs_wall_ms();
	if (head->commit)
		opening->base = head->commit->self;
	return opening;
}

/* Our number may be one that a collector freed while we were paused; then newer entries exist. */
static int confirm_newest(const struct attempt *attempt, struct afs_error *err)
{
	const struct afs_writer_config *config = attempt->config;
	uint64_t newest = 0;

	if (afs_log_newest(config->store, config->session, &newest, NULL, err) < 0)
		return afs_error_result(err);
	if (newest > attempt->opening->epoch)
		return afs_fail(err, EEXIST, "another writer has opened session %s", config->session);
	if (newest < attempt->opening->epoch)
		return afs_fail(err, EIO, "%s does not list an object that it has just stored",
				config->store->url);
	return 0;
}

static int after_opening(void *arg, size_t step, struct afs_error *err)
{
	struct attempt *attempt = arg;
	const struct afs_writer_config *config = attempt->config;

	if (step == 0)
		return confirm_newest(attempt, err);
	if (step == 1 && config->presence != AFS_PRESENCE_NONE) {
		attempt->lease = (struct afs_lease){ .epoch = attempt->opening->epoch,
						     .held = config->presence == AFS_PRESENCE_LEASE };
		return afs_lease_write(config->store, config->session, &attempt->lease,
				       &(struct afs_put){ 0 }, err);
	}
	if (step == 2 && config->alongside)
		return config->alongside(config->arg, &attempt->head, attempt->opening->epoch, err);
	return 0;
}

static int claim(const struct attempt *attempt, uint64_t epoch, struct afs_error *err)
{
	const struct afs_writer_config *config = attempt->config;
	struct afs_claim ours = { epoch, attempt->opening->self.id };

	return config->claim ? config->claim(config->arg, ours, err) : 0;
}

/* -EEXIST: lost a race. */
static int try_open(struct attempt *attempt, struct afs_error *err)
{
	const struct afs_writer_config *config = attempt->config;

	if (await_turn(attempt, err) < 0 ||
	    (config->approve && config->approve(config->arg, &attempt->head, err) < 0) ||
	    probe_store(attempt, err) < 0)
		return afs_error_result(err);
	afs_entry_unref(attempt->opening);
	attempt->opening = new_opening(&attempt->head);
	attempt->opening->yields = config->presence == AFS_PRESENCE_NONE;
	/* Until the opening exists, a crash leaves the dead writer's entry the newest. */
	if (claim(attempt,
		  afs_claim_covers(&config->dead, attempt->head.newest) ? attempt->head.newest->epoch : 0,
		  err) < 0)
		return afs_error_result(err);

	g_autoptr(GBytes) stored = afs_entry_encode(attempt->opening, NULL);
	int rc = afs_log_create(config->store, config->session, attempt->opening->self, stored, err);

	if (rc == 0)
		rc = afs_parallel(3, 3, after_opening, attempt, err);
	if (rc == 0)
		rc = claim(attempt, attempt->opening->epoch, err);
	return rc;
}

/* A writer that did not close may be alive, and will want its last commit to fork from. */
static struct afs_entry *inherit_manifest(const struct attempt *attempt)
{
	const struct afs_head *head = &attempt->head;

	if (!head->commit)
		return NULL;

	struct afs_entry *manifest = afs_entry_new(head->commit);

	if (head->newest->kind != AFS_ENTRY_CLOSED && head->commit->epoch != attempt->config->dead.epoch)
		afs_history_newest(manifest)->displaced_ms = attempt->opening->time_ms;
	return manifest;
}

int afs_writer_open(const struct afs_writer_config *config, struct afs_writer **ret, struct afs_error *err)
{
	struct attempt attempt = { .config = config };
	int rc = afs_session_id_check(config->session, err) < 0 ? afs_error_result(err) : -EEXIST;

	for (int race = 0; rc == -EEXIST && race < (config->after ? 1 : RACES_MAX); race++)
		rc = try_open(&attempt, err);
	if (rc == -EEXIST)
		rc = afs_fail(err, EBUSY, "session %s is being written by another process", config->session);
	if (rc == 0) {
		*ret = g_new(struct afs_writer, 1);
		**ret = (struct afs_writer){ .store = config->store,
					     .session = g_strdup(config->session),
					     .epoch = attempt.opening->epoch,
					     .incarnation = attempt.opening->incarnation,
					     .yields = attempt.opening->yields,
					     .number = attempt.opening->epoch,
					     .lease = attempt.lease,
					     .commit = inherit_manifest(&attempt) };
	}
	afs_head_clear(&attempt.head);
	afs_entry_unref(attempt.opening);
	return rc;
}

static void drop_pending(struct afs_writer *writer)
{
	g_clear_pointer(&writer->pending, afs_entry_unref);
	g_clear_pointer(&writer->pending_stored, g_bytes_unref);
}

void afs_writer_free(struct afs_writer *writer)
{
	if (!writer)
		return;
	drop_pending(writer);
	afs_entry_unref(writer->commit);
	g_free(writer->session);
	g_free(writer);
}

struct afs_entry *afs_writer_draft(const struct afs_writer *writer, enum afs_entry_kind kind)
{
	struct afs_entry *draft = afs_entry_new(kind == AFS_ENTRY_TOMBSTONE ? NULL : writer->commit);

	g_assert(!writer->pending);
	draft->kind = kind;
	draft->yields = writer->yields;
	draft->self = (struct afs_commit_id){ writer->number + 1, afs_id_new() };
	draft->epoch = writer->epoch;
	draft->incarnation = writer->incarnation;
	draft->time_ms = afs_wall_ms();
	return draft;
}

void afs_writer_stage(struct afs_writer *writer, struct afs_entry *draft, GByteArray *frames)
{
	g_assert(!writer->pending && draft->self.number == writer->number + 1);
	g_assert(!afs_entry_has_manifest(draft) || draft->retained->len > 0);
	writer->pending = afs_entry_ref(draft);
	writer->pending_stored = afs_entry_encode(draft, frames);
}

int afs_writer_push(struct afs_writer *writer, struct afs_error *err)
{
	int rc = afs_log_create(writer->store, writer->session, writer->pending->self, writer->pending_stored,
				err);

	if (rc == 0) {
		writer->number = writer->pending->self.number;
		afs_entry_unref(writer->commit);
		writer->commit =
			afs_entry_has_manifest(writer->pending) ? afs_entry_ref(writer->pending) : NULL;
	}
	if (rc == 0 || rc == -EEXIST)
		drop_pending(writer);
	return rc;
}

int afs_writer_append(struct afs_writer *writer, struct afs_entry *draft, struct afs_error *err)
{
	afs_writer_stage(writer, draft, NULL);
	return afs_writer_push(writer, err);
}

int afs_writer_close(struct afs_writer *writer, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, AFS_ENTRY_CLOSED);

	return afs_writer_append(writer, draft, err);
}

int afs_writer_bury(struct afs_writer *writer, struct afs_entry **ret, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *tombstone = afs_writer_draft(writer, AFS_ENTRY_TOMBSTONE);

	if (afs_writer_append(writer, tombstone, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&tombstone);
	return 0;
}

int afs_writer_abandon(struct afs_writer *writer, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *tombstone = NULL;
	g_autofree char *live = afs_live_key(writer->session);
	struct afs_error ignored;

	g_assert(!writer->commit);
	if (afs_store_remove_key(writer->store, live, err) == 0 &&
	    afs_writer_bury(writer, &tombstone, err) == 0)
		return 0;
	/* Another writer may have made the session meanwhile, and then the live object was its own. */
	afs_lease_write(writer->store, writer->session, &(struct afs_lease){ 0 },
			&(struct afs_put){ .create_only = true }, &ignored);
	return afs_error_result(err);
}
