/* Judging a session, and the steps that tidying and deleting share. */
#include "lifecycle/retire_internal.h"

int afs_retiring_run(struct afs_retiring *job, afs_retire_step *step, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	/* Only repacking reads anything twice. */
	AFS_AUTO(afs_reader) *reader =
		afs_reader_new(config->store, config->drop_history ? config->cache : NULL, 0, 0);

	*job->result = (struct afs_retired){ 0 };
	job->reader = reader;

	int rc = afs_session_id_check(config->session, err)
			 ?: afs_head_read(config->store, config->session, &job->head, err);

	if (rc == 0) {
		job->result->kept = job->head.commit && job->head.commit->kept;
		rc = step(job, err);
	}
	afs_head_clear(&job->head);
	g_clear_pointer(&job->inventory, afs_inventory_free);
	g_clear_pointer(&job->inputs, g_hash_table_unref);
	return MIN(rc, 0);
}

int afs_retiring_check_access(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;

	if (job->forced)
		return 0;
	if (afs_lease_read(config->store, config->session, &job->lease, err) < 0)
		return afs_error_result(err);

	int64_t accessed_ms = job->lease.object.modified_ms;

	if (accessed_ms && accessed_ms <= config->idle_since_ms)
		return 0;
	/* Without a live object readers have left no trace, so the session's time starts again. */
	if (!accessed_ms && !config->dry_run &&
	    afs_lease_restore(config->store, config->session, &job->head, err) < 0)
		return afs_error_result(err);
	return afs_retiring_end(job, AFS_RETIRE_ACCESSED);
}

int afs_retiring_check_idle(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	const struct afs_entry *newest = job->head.newest;
	int64_t left_ms = 0;

	if (!afs_claim_covers(&job->dead, newest) &&
	    afs_lease_time_left(config->store, config->session, &job->head, &job->lease, &left_ms, err) < 0)
		return afs_error_result(err);
	if (left_ms) {
		g_snprintf(job->result->note, sizeof(job->result->note),
			   "it is in use by %s, whose lease has %d s left", job->lease.holder,
			   (int)((left_ms + 999) / 1000));
		return afs_retiring_end(job, AFS_RETIRE_IN_USE);
	}

	int rc = afs_retiring_check_access(job, err);

	/* A writer's entries may be later than its live object. Housekeeping's do not count. */
	if (rc == 0 && job->head.modified_ms > config->idle_since_ms &&
	    (!newest->yields || newest->kind == AFS_ENTRY_COMMIT))
		return afs_retiring_end(job, AFS_RETIRE_ACCESSED);
	return rc;
}

int afs_retiring_yield(struct afs_retiring *job, int rc)
{
	if (rc != -EBUSY && rc != -EEXIST)
		return rc;
	g_strlcpy(job->result->note, "another writer has opened it", sizeof(job->result->note));
	return afs_retiring_end(job, AFS_RETIRE_IN_USE);
}

int afs_retiring_open(struct afs_retiring *job, struct afs_writer **ret, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	struct afs_writer_config opening = { .store = config->store,
					     .cache = config->cache,
					     .session = config->session,
					     .contention.single_writer = config->single_writer,
					     .presence = AFS_PRESENCE_NONE,
					     .after = &job->head };

	return afs_retiring_yield(job, afs_writer_open(&opening, ret, err));
}

/* What is missing may have been collected by whoever has moved the session on. */
static int explain_missing(struct afs_retiring *job, const struct afs_entry *ended, struct afs_error *err)
{
	struct afs_error ignored;
	uint64_t newest = 0;

	if (afs_log_newest(job->config.store, job->config.session, &newest, NULL, &ignored) == 0 &&
	    newest > ended->self.number)
		return afs_retiring_yield(job, -EBUSY);
	return afs_error_result(err);
}

int afs_retiring_collect(struct afs_retiring *job, const struct afs_entry *ended, struct afs_error *err)
{
	struct afs_retired *result = job->result;
	struct afs_collected collected;

	g_clear_pointer(&job->inventory, afs_inventory_free);

	int rc = afs_collect_ended(job->reader, job->config.session, ended, job->config.dry_run,
				   &job->inventory, &collected, err);

	if (rc < 0)
		return rc == -ESTALE ? explain_missing(job, ended, err) : rc;
	result->deleted.objects += collected.objects;
	result->deleted.bytes += collected.bytes;
	result->pins = collected.pins_left;
	result->left = (struct afs_retire_amount){ 0 };
	for (guint i = 0; i < job->inventory->items->len; i++) {
		const struct afs_item *item = &g_array_index(job->inventory->items, struct afs_item, i);

		if (!item->deleted && !afs_item_is_fence(item)) {
			result->left.objects++;
			result->left.bytes += item->size;
		}
	}
	return 0;
}

int afs_retiring_mark(const struct afs_retiring *job, enum afs_mark mark, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;

	return config->dry_run ? 0 : afs_mark_set(config->store, config->session, mark, true, err);
}
