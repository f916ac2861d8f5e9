#include "workspace/drain.h"

#include "workspace/rescue.h"
#include "workspace/staging.h"

struct drain {
	const struct afs_drain_config *config;
	struct afs_staging *staging;
	GPtrArray *chains;
	struct afs_rescue rescue;
	bool recovered; /* each chain has had its turn */
};

/* A power cut may take the claim, which is not flushed. A journal's header names its epoch too. */
static bool is_ours(const struct drain *drain, const struct afs_entry *entry)
{
	for (guint i = 0; entry && i < drain->chains->len; i++) {
		const GPtrArray *chain = drain->chains->pdata[i];

		if (chain->len && ((const struct afs_generation *)chain->pdata[0])->epoch == entry->epoch)
			return true;
	}
	return afs_claim_covers(&drain->staging->last, entry);
}

/* An opening is made only on the head that this has seen, so it cannot displace anyone else. */
static int approve_opening(void *arg, const struct afs_head *head, struct afs_error *err)
{
	const struct drain *drain = arg;
	bool closed = head->newest && head->newest->kind == AFS_ENTRY_CLOSED;

	if (!closed && is_ours(drain, head->newest))
		return 0;
	for (guint i = 0; closed && i < drain->chains->len; i++) {
		GPtrArray *chain = drain->chains->pdata[i];

		afs_chain_drop_saved(chain, head->commit);
		if (chain->len && afs_chain_follows(chain, head->commit))
			return 0;
	}
	return afs_fail(err, EBUSY, "the session has moved on");
}

static int note_claim(void *arg, struct afs_claim claim, struct afs_error *err)
{
	return afs_staging_note_claim(((struct drain *)arg)->staging, claim, err);
}

/* -EBUSY or -EEXIST: the session is another writer's. */
static int replay_and_close(struct drain *drain, struct afs_drained *result, struct afs_error *err)
{
	const struct afs_drain_config *config = drain->config;
	struct afs_writer_config opening = {
		.store = config->store,
		.cache = config->cache,
		.session = config->session,
		/* approve_opening() is stricter than any lease. */
		.contention = { .takeover = true, .single_writer = config->single_writer },
		.presence = AFS_PRESENCE_ACCESS,
		.dead = drain->staging->last,
		.approve = approve_opening,
		.claim = note_claim,
		.arg = drain,
	};
	AFS_AUTO(afs_writer) *writer = NULL;

	if (afs_writer_open(&opening, &writer, err) < 0)
		return afs_error_result(err);

	int rc = afs_recover(&drain->rescue, drain->chains, writer, &result->rescued, err);

	drain->recovered = rc == 0;
	if (writer->number > writer->epoch)
		result->commit = writer->number;
	if (rc == 0)
		rc = writer->commit ? afs_writer_close(writer, err) : afs_writer_abandon(writer, err);
	result->closed = rc == 0;
	return rc;
}

static int check_all_saved(const struct drain *drain, struct afs_drained *result, struct afs_error *err)
{
	for (guint i = 0; i < drain->chains->len; i++) {
		const GPtrArray *chain = drain->chains->pdata[i];
		g_autofree char *outcome = chain->len ? g_steal_pointer(&result->rescued) : NULL;

		if (chain->len)
			return afs_fail(err, EIO, "%s", outcome ?: "some work is still in the journal");
	}
	if (!afs_staging_remove(drain->staging))
		return afs_fail(err, EBADMSG,
				"%s holds files that cannot be replayed: inspect and remove them",
				drain->staging->path);
	return 0;
}

int afs_drain(const struct afs_drain_config *config, struct afs_drained *result, struct afs_error *err)
{
	AFS_AUTO(afs_staging) *staging = NULL;
	g_autoptr(GPtrArray) chains = NULL;

	if (afs_session_id_check(config->session, err) < 0 ||
	    afs_staging_adopt(config->state_dir, config->store, config->session, &staging, err) < 0 ||
	    afs_chains_load(staging->fd, &chains, err) < 0)
		return afs_error_result(err);

	AFS_AUTO(afs_reader) *reader = afs_reader_new(config->store, config->cache, 0, 0);
	struct drain drain = { config,
			       staging,
			       chains,
			       { reader, config->session, config->state_dir, config->single_writer },
			       false };
	int rc = replay_and_close(&drain, result, err);

	if (rc == -EBUSY || rc == -EEXIST)
		rc = drain.recovered ? 0 : afs_recover(&drain.rescue, chains, NULL, &result->rescued, err);
	return rc < 0 ? rc : check_all_saved(&drain, result, err);
}
