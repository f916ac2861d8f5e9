#include "workspace/fork.h"

#include <inttypes.h>

#include "workspace/history.h"
#include "workspace/pin.h"

struct fork {
	const struct afs_writer_config *config;
	struct afs_origin origin;
	bool retained;
};

static int refuse_existing(void *arg, const struct afs_head *head, struct afs_error *err)
{
	const struct afs_writer_config *config = ((struct fork *)arg)->config;

	if (head->commit)
		return afs_fail(err, ENOTEMPTY, "session %s already exists in %s", config->session,
				config->store->url);
	return config->approve ? config->approve(config->arg, head, err) : 0;
}

static int pass_on_claim(void *arg, struct afs_claim claim, struct afs_error *err)
{
	const struct afs_writer_config *config = ((struct fork *)arg)->config;

	return config->claim ? config->claim(config->arg, claim, err) : 0;
}

/* A collector commits what it drops and then lists the pins. So either it sees ours, or we see the drop. */
static int pin(void *arg, const struct afs_head *child_head G_GNUC_UNUSED, uint64_t epoch,
	       struct afs_error *err)
{
	struct fork *fork = arg;
	struct afs_store *store = fork->config->store;
	AFS_AUTO_HEAD parent = { 0 };

	fork->origin.pin_epoch = epoch;
	if (afs_pin_write(store, &fork->origin, fork->config->session, err) < 0 ||
	    afs_head_read(store, fork->origin.session, &parent, err) < 0)
		return afs_error_result(err);

	const struct afs_retained *item =
		parent.commit ? afs_history_find_number(parent.commit, fork->origin.commit.number) : NULL;

	fork->retained = item && afs_id_equal(item->commit.id, fork->origin.commit.id);
	return 0;
}

/* Best effort: what stays is swept up later. The pin may go only after the tombstone. */
static void abandon(const struct fork *fork, struct afs_writer *writer)
{
	AFS_AUTO(afs_entry) *tombstone = afs_writer_draft(writer, AFS_ENTRY_TOMBSTONE);
	g_autofree char *live = afs_live_key(writer->session);
	struct afs_error ignored;

	if (afs_store_remove(writer->store, (const char *const *)&live, 1, &ignored) == 0 &&
	    afs_writer_append(writer, tombstone, &ignored) == 0)
		afs_pin_remove(writer->store, &fork->origin, writer->session, &ignored);
}

static int commit_first(const struct fork *fork, struct afs_writer *writer, const struct afs_entry *commit,
			enum afs_entry_kind kind, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, kind);

	afs_entry_copy_files(draft, commit);
	draft->origin = fork->origin;
	afs_history_append(draft);
	afs_history_label(draft, "fork");
	g_array_append_vals(draft->snapshots, &(struct afs_snapshot){ AFS_BASE_SNAPSHOT, draft->self.number },
			    1);
	return afs_writer_append(writer, draft, err);
}

int afs_fork_open(const struct afs_writer_config *config, const char *parent, const struct afs_entry *commit,
		  enum afs_entry_kind kind, struct afs_writer **ret, struct afs_error *err)
{
	struct fork fork = { .config = config, .origin.commit = afs_history_newest(commit)->commit };
	struct afs_writer_config opening = *config;
	AFS_AUTO(afs_writer) *writer = NULL;

	g_strlcpy(fork.origin.session, parent, sizeof(fork.origin.session));
	opening.approve = refuse_existing;
	opening.claim = pass_on_claim;
	opening.alongside = pin;
	opening.arg = &fork;
	if (afs_writer_open(&opening, &writer, err) < 0)
		return afs_error_result(err);
	if (!fork.retained) {
		abandon(&fork, writer);
		return afs_fail(err, ESTALE, "session %s has dropped commit %" PRIu64, parent,
				fork.origin.commit.number);
	}
	if (commit_first(&fork, writer, commit, kind, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&writer);
	return 0;
}
