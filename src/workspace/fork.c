#include "workspace/fork.h"

#include <inttypes.h>

#include "workspace/history.h"
#include "workspace/pin.h"

#define FORKS_AT_ONCE 32

struct fork {
	const struct afs_writer_config *config;
	const struct afs_fork_source *source;
	struct afs_origin origin;
	bool retained;
};

void afs_fork_source_clear(struct afs_fork_source *source)
{
	g_clear_pointer(&source->commit, afs_entry_unref);
	afs_head_clear(&source->head);
}

struct survey {
	struct afs_store *store;
	const struct afs_ref_name *parent;
	const char *const *children;
	struct afs_fork_source *source;
	bool *unused;
};

/* Task 0 is the parent. A child that cannot be listed fails later, alone. */
static int survey_one(void *arg, size_t task, struct afs_error *err)
{
	const struct survey *survey = arg;
	const struct afs_ref_name *parent = survey->parent;
	struct afs_fork_source *source = survey->source;
	uint64_t newest = 0;

	if (task == 0)
		return afs_head_read_existing(survey->store, parent->session, &source->head, err)
			       ?: afs_log_resolve(survey->store, parent->session, &source->head, parent->at,
						  &source->commit, err);
	survey->unused[task - 1] =
		afs_log_newest(survey->store, survey->children[task - 1], &newest, NULL, err) == 0 && !newest;
	return 0;
}

int afs_fork_survey(struct afs_store *store, const struct afs_ref_name *parent, const char *const *children,
		    size_t count, struct afs_fork_source *source, bool *unused, struct afs_error *err)
{
	source->session = parent->session;
	return afs_parallel(count + 1, FORKS_AT_ONCE + 1, survey_one,
			    &(struct survey){ store, parent, children, source, unused }, err);
}

/* A collector commits what it drops and then lists the pins. So either it sees ours, or we see the drop. */
static int pin(void *arg, const struct afs_head *child_head G_GNUC_UNUSED, uint64_t epoch,
	       struct afs_error *err)
{
	struct fork *fork = arg;
	struct afs_store *store = fork->config->store;
	AFS_AUTO_HEAD parent = { 0 };

	afs_head_assign(&parent, &fork->source->head);
	fork->origin.pin_epoch = epoch;
	if (afs_pin_write(store, &fork->origin, fork->config->session, err) < 0 ||
	    afs_head_refresh(store, fork->origin.session, &parent, err) < 0)
		return afs_error_result(err);

	const struct afs_retained *item =
		parent.commit ? afs_history_find_number(parent.commit, fork->origin.commit.number) : NULL;

	fork->retained = item && afs_id_equal(item->commit.id, fork->origin.commit.id);
	return 0;
}

static int claim(void *arg, struct afs_claim claimed, struct afs_error *err)
{
	const struct afs_writer_config *config = ((const struct fork *)arg)->config;

	return config->claim(config->arg, claimed, err);
}

/* Best effort: what stays is swept up later. The pin may go only after the tombstone. */
static void abandon(const struct fork *fork, struct afs_writer *writer)
{
	struct afs_error ignored;

	if (afs_writer_abandon(writer, &ignored) == 0)
		afs_pin_remove(writer->store, &fork->origin, writer->session, &ignored);
}

static int commit_first(const struct fork *fork, struct afs_writer *writer, enum afs_entry_kind kind,
			struct afs_error *err)
{
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, kind);

	afs_entry_copy_files(draft, fork->source->commit);
	draft->origin = fork->origin;
	afs_history_append(draft);
	afs_history_label(draft, "fork");
	g_array_append_vals(draft->snapshots, &(struct afs_snapshot){ AFS_BASE_SNAPSHOT, draft->self.number },
			    1);
	return afs_writer_append(writer, draft, err);
}

int afs_fork_open(const struct afs_writer_config *config, const struct afs_fork_source *source,
		  enum afs_entry_kind kind, struct afs_writer **ret, struct afs_error *err)
{
	struct fork fork = { .config = config,
			     .source = source,
			     .origin.commit = afs_history_newest(source->commit)->commit };
	struct afs_writer_config opening = *config;
	AFS_AUTO(afs_writer) *writer = NULL;

	g_strlcpy(fork.origin.session, source->session, sizeof(fork.origin.session));
	g_assert(!config->approve && !config->alongside);
	opening.must_be_new = true;
	opening.alongside = pin;
	opening.claim = config->claim ? claim : NULL;
	opening.arg = &fork;
	if (afs_writer_open(&opening, &writer, err) < 0)
		return afs_error_result(err);
	if (!fork.retained) {
		abandon(&fork, writer);
		return afs_fail(err, ESTALE, "session %s has dropped commit %" PRIu64, source->session,
				fork.origin.commit.number);
	}
	if (commit_first(&fork, writer, kind, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&writer);
	return 0;
}

struct forking {
	const struct afs_fork_request *request;
	const struct afs_fork_source *source;
	const bool *unused;
	struct afs_error *results;
};

/* Task 0 records the access to the parent. */
static int fork_one(void *arg, size_t task, struct afs_error *err G_GNUC_UNUSED)
{
	const struct forking *forking = arg;
	const struct afs_fork_request *request = forking->request;
	struct afs_writer_config config = request->writer;
	AFS_AUTO(afs_writer) *writer = NULL;

	if (task == 0) {
		afs_lease_touch(config.store, request->parent.session);
		return 0;
	}
	config.session = request->children[task - 1];
	config.seen_unused = forking->unused[task - 1];
	config.presence = AFS_PRESENCE_ACCESS;
	if (afs_fork_open(&config, forking->source, AFS_ENTRY_CLOSED, &writer, &forking->results[task - 1]) ==
	    0)
		forking->results[task - 1].code = 0;
	return 0;
}

static int check_children(const struct afs_fork_request *request, struct afs_error *err)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < request->count; i++) {
		if (afs_session_id_check_new(request->children[i], err) < 0)
			return afs_error_result(err);
		if (!g_hash_table_add(seen, (char *)request->children[i]))
			return afs_fail(err, EINVAL, "session %s is named twice", request->children[i]);
	}
	return 0;
}

int afs_fork_many(const struct afs_fork_request *request, uint64_t *ret_commit, struct afs_error *results,
		  struct afs_error *err)
{
	g_autofree bool *unused = g_new0(bool, request->count);
	AFS_AUTO_FORK_SOURCE source = { 0 };

	if (check_children(request, err) < 0 ||
	    afs_fork_survey(request->writer.store, &request->parent, request->children, request->count,
			    &source, unused, err) < 0)
		return afs_error_result(err);
	*ret_commit = afs_history_newest(source.commit)->commit.number;
	return afs_parallel(request->count + 1, FORKS_AT_ONCE, fork_one,
			    &(struct forking){ request, &source, unused, results }, err);
}
