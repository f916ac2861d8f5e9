#include "workspace/rescue.h"

#include <inttypes.h>

#include "base/log.h"
#include "workspace/fork.h"
#include "workspace/history.h"
#include "workspace/salvage.h"
#include "workspace/staging.h"

#define UNSAVED "what was not saved"

static char *rescue_name(const struct afs_rescue *rescue, const GPtrArray *chain)
{
	const struct afs_generation *first = chain->pdata[0];

	return g_strdup_printf("%s.rescue-%" PRIu64, rescue->session, first->epoch);
}

static void report(char **outcome, const char *what, const char *where)
{
	g_autofree char *earlier = *outcome;

	*outcome = g_strconcat(earlier ?: "", earlier ? "; " : "", what, " is ", where, NULL);
}

static int salvage(const struct afs_rescue *rescue, GPtrArray *chain, const char *what, char **outcome,
		   struct afs_error *err)
{
	g_autofree char *session = rescue_name(rescue, chain);
	g_autofree char *name = afs_name_in_store(session, rescue->reader->store);
	g_autofree char *path = NULL;

	if (afs_salvage(chain, rescue->state_dir, name, &path, err) < 0)
		return afs_error_result(err);
	afs_chain_discard(chain);

	g_autofree char *where = g_strconcat("in the directory ", path, NULL);

	report(outcome, what, where);
	return 0;
}

/* What follows a torn generation must go before that is committed, or it would then seem to fit. */
static int salvage_past_gap(const struct afs_rescue *rescue, GPtrArray *chain, char **outcome,
			    struct afs_error *err)
{
	g_autoptr(GPtrArray) rest = afs_chain_cut_at_gap(chain);

	if (!rest->len)
		return 0;
	if (salvage(rescue, rest, "what followed a tear in the journal", outcome, err) < 0)
		return afs_error_result(err);
	/* In case what comes next fails, and nobody reads the outcome. */
	afs_log("session %s: %s", rescue->session, *outcome);
	return 0;
}

/* -ESTALE: the session does not retain the commit that chain builds on. */
static int fork_base(const struct afs_rescue *rescue, const struct afs_writer_config *config,
		     const struct afs_head *head, const GPtrArray *chain, struct afs_writer **ret,
		     struct afs_error *err)
{
	const struct afs_generation *first = chain->pdata[0];
	const struct afs_retained *base =
		head->commit ? afs_history_find_lineage(head->commit, first->parent) : NULL;
	AFS_AUTO_FORK_SOURCE source = { .session = rescue->session };

	if (!base)
		return afs_fail(err, ESTALE, "the commit that the journal builds on is gone");
	if (afs_log_read_commit(config->store, rescue->session, base->commit, &source.commit, err) < 0)
		return afs_error_result(err);
	return afs_fork_open(config, &source, AFS_ENTRY_COMMIT, ret, err);
}

/* An earlier try may have made the fork, and got some way. -ESTALE: chain has no place in the store. */
static int commit_to_fork(const struct afs_rescue *rescue, const char *name, const struct afs_head *head,
			  GPtrArray *chain, char **outcome, struct afs_error *err)
{
	/* Only this journal's owner makes that session, so an unclosed writer of it is an earlier try. */
	struct afs_writer_config config = { .store = rescue->reader->store,
					    .cache = rescue->reader->cache,
					    .session = name,
					    .presence = AFS_PRESENCE_ACCESS,
					    .contention = { .takeover = true,
							    .single_writer = rescue->single_writer } };
	AFS_AUTO(afs_writer) *writer = NULL;
	AFS_AUTO_HEAD fork = { 0 };

	if (!afs_session_id_is_valid(name))
		return afs_fail(err, ESTALE, "the name is too long");
	if (afs_head_read(config.store, name, &fork, err) < 0)
		return afs_error_result(err);
	afs_chain_drop_saved(chain, fork.commit);
	if (!chain->len)
		return 0;
	if (fork.commit && !afs_chain_follows(chain, fork.commit))
		return afs_fail(err, ESTALE, "session %s holds other work", name);
	if (salvage_past_gap(rescue, chain, outcome, err) < 0 ||
	    (fork.commit ? afs_writer_open(&config, &writer, err)
			 : fork_base(rescue, &config, head, chain, &writer, err)) < 0)
		return afs_error_result(err);
	if (!afs_chain_follows(chain, writer->commit))
		return afs_fail(err, EAGAIN, "session %s changed during the rescue", name);
	if (afs_chain_commit(chain, writer, rescue->reader, err) < 0)
		return afs_error_result(err);
	/* The work is safe. An unclosed fork only makes its first mount wait. */
	afs_writer_close(writer, err);
	return 0;
}

int afs_rescue(const struct afs_rescue *rescue, GPtrArray *chain, char **outcome, struct afs_error *err)
{
	g_autofree char *name = rescue_name(rescue, chain);
	AFS_AUTO_HEAD head = { 0 };

	if (afs_head_read(rescue->reader->store, rescue->session, &head, err) < 0)
		return afs_error_result(err);
	afs_chain_drop_saved(chain, head.commit);
	if (!chain->len)
		return 0;

	int rc = commit_to_fork(rescue, name, &head, chain, outcome, err);

	if (rc == -ESTALE)
		return salvage(rescue, chain, UNSAVED, outcome, err);
	if (rc < 0)
		return afs_wrap(err, "save the unsaved work as session %s", name);

	g_autofree char *where = g_strconcat("in session ", name, NULL);

	report(outcome, UNSAVED, where);
	return 0;
}

static int replay(const struct afs_rescue *rescue, GPtrArray *chain, struct afs_writer *writer,
		  char **outcome, struct afs_error *err)
{
	afs_chain_drop_saved(chain, writer->commit);
	/* A session that was deleted, and forked anew from the same commit, is not the journal's. */
	if (!chain->len || !afs_chain_follows(chain, writer->commit) ||
	    ((struct afs_generation *)chain->pdata[0])->epoch < writer->incarnation)
		return 0;
	if (salvage_past_gap(rescue, chain, outcome, err) < 0 ||
	    afs_chain_commit(chain, writer, rescue->reader, err) < 0)
		return afs_wrap(err, "replay the journal of session %s", rescue->session);
	return 0;
}

int afs_recover(const struct afs_rescue *rescue, GPtrArray *chains, struct afs_writer *writer, char **outcome,
		struct afs_error *err)
{
	for (guint i = 0; i < chains->len; i++) {
		GPtrArray *chain = chains->pdata[i];

		if (writer && replay(rescue, chain, writer, outcome, err) < 0)
			return afs_error_result(err);
		if (chain->len && afs_rescue(rescue, chain, outcome, err) < 0) {
			g_autofree char *where =
				g_strdup_printf("still in the journal, for agentfs drain (%s)", err->msg);

			report(outcome, UNSAVED, where);
		}
	}
	return 0;
}
