/* Deleting a session. The tombstone is the deletion. Until all that follows it is done, the live object or
 * the mark brings a sweep back. */
#include "lifecycle/retire_internal.h"
#include "workspace/pin.h"

/* A new writer may have written the live object that we delete. It opens before it writes that, so the log
 * then shows it. `deleted` is the number of the tombstone, or 0 if there is no log. */
static int forget(struct afs_retiring *job, uint64_t deleted, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	AFS_AUTO_HEAD head = { 0 };
	uint64_t newest = 0;

	if (config->dry_run)
		return 0;
	for (enum afs_mark mark = 0; mark < AFS_MARK_EXPIRED; mark++)
		g_ptr_array_add(keys, afs_mark_key(config->session, mark));
	g_ptr_array_add(keys, afs_live_key(config->session));
	if (afs_store_remove(config->store, (const char *const *)keys->pdata, keys->len, err) < 0 ||
	    afs_log_newest(config->store, config->session, &newest, NULL, err) < 0)
		return afs_error_result(err);
	if (newest == deleted)
		return job->result->pins
			       ? 0
			       : afs_mark_set(config->store, config->session, AFS_MARK_EXPIRED, false, err);
	/* The mark stays for the next sweep, since it may be for a later deletion by now. */
	if (afs_head_read(config->store, config->session, &head, err) < 0)
		return afs_error_result(err);
	return afs_head_is_deleted(&head) ? 0 : afs_lease_restore(config->store, config->session, &head, err);
}

/* Otherwise a template would gather a pin for each fork that it ever had. */
static int release_parent(const struct afs_retiring *job, struct afs_error *err)
{
	if (job->config.dry_run || job->result->pins || !*job->origin.session)
		return 0;
	return afs_pin_remove(job->config.store, &job->origin, job->config.session, err);
}

/* Plain objects go first, because the tree says which of them are inputs. */
static int clear(struct afs_retiring *job, const struct afs_entry *tombstone, int64_t inputs_until_ms,
		 struct afs_error *err)
{
	if (afs_retiring_mark(job, AFS_MARK_EXPIRED, err) < 0 ||
	    afs_retiring_remove_plain(job, inputs_until_ms, err) < 0)
		return afs_error_result(err);

	enum afs_retire_outcome outcome = job->result->outcome;
	int rc = afs_retiring_collect(job, tombstone, err);

	/* It is deleted even if its id is in use again. */
	job->result->outcome = outcome;
	return rc ?: release_parent(job, err) ?: forget(job, tombstone->self.number, err);
}

/* The last commit is there unless a collection has begun, and then the inputs have been seen to. */
static int recall_inputs(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	AFS_AUTO(afs_entry) *opening = NULL;
	AFS_AUTO(afs_entry) *commit = NULL;
	int rc = afs_log_read_entry(config->store, config->session, job->head.newest->epoch, &opening, err);

	/* A writer that made commits and then a tombstone was undoing its own work. */
	if (rc == 0 && opening->base.number && opening->self.number + 1 == job->head.newest->self.number)
		rc = afs_log_read_commit(config->store, config->session, opening->base, &commit, err)
			     ?: afs_retiring_inspect(job, commit, NULL, err);
	return rc == -ESTALE ? 0 : rc;
}

int afs_retiring_resume(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;

	if (afs_lease_read(config->store, config->session, &job->lease, err) < 0)
		return afs_error_result(err);

	int64_t accessed_ms = job->lease.object.modified_ms;

	if (job->head.newest) {
		job->result->outcome = AFS_RETIRE_CLEARED;
		if (accessed_ms && !job->purging && recall_inputs(job, err) < 0)
			return afs_error_result(err);
		return clear(job, job->head.newest, job->head.modified_ms, err);
	}
	/* A first writer makes its live object just before its log. */
	if (accessed_ms > config->idle_since_ms)
		return afs_retiring_end(job, AFS_RETIRE_ACCESSED);
	job->result->outcome = AFS_RETIRE_ABSENT;
	if (afs_retiring_remove_plain(job, 0, err) < 0)
		return afs_error_result(err);
	return accessed_ms ? afs_retiring_mark(job, AFS_MARK_EXPIRED, err) ?: forget(job, 0, err) : 0;
}

static int pretend_to_bury(const struct afs_retiring *job, struct afs_entry **ret)
{
	*ret = afs_entry_new(NULL);
	(*ret)->kind = AFS_ENTRY_TOMBSTONE;
	(*ret)->epoch = job->head.newest->self.number + 1;
	(*ret)->self.number = (*ret)->epoch + 1;
	return 0;
}

/* Writers are fenced off by the opening. Readers write no entry, so the date is looked at once more. */
static int bury(struct afs_retiring *job, struct afs_entry **ret, struct afs_error *err)
{
	AFS_AUTO(afs_writer) *writer = NULL;
	struct afs_error ignored;
	int rc = afs_retiring_open(job, &writer, err);

	if (rc != 0)
		return rc;
	rc = afs_retiring_check_access(job, err);
	if (rc == 0)
		return afs_retiring_yield(job, afs_writer_bury(writer, ret, err));
	if (writer->commit)
		afs_writer_close(writer, &ignored);
	return rc;
}

/* Then only a reader can have come since the sweep's listing, and bury() sees that. */
static bool is_long_closed(const struct afs_retiring *job)
{
	return job->head.newest->kind == AFS_ENTRY_CLOSED &&
	       job->head.modified_ms <= job->config.idle_since_ms;
}

int afs_retiring_delete(struct afs_retiring *job, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *tombstone = NULL;
	bool dry_run = job->config.dry_run, published = true;

	if (afs_head_is_deleted(&job->head))
		return afs_retiring_resume(job, err);
	if (job->result->kept && !job->forced)
		return afs_retiring_mark(job, AFS_MARK_KEPT, err) ?: afs_retiring_end(job, AFS_RETIRE_KEPT);

	int rc = is_long_closed(job) && !dry_run ? 0 : afs_retiring_check_idle(job, err);

	if (rc == 0 && job->head.commit)
		job->origin = job->head.commit->origin;
	if (rc == 0 && job->head.commit && !job->purging)
		rc = afs_retiring_inspect(job, job->head.commit, &published, err);
	if (rc == 0 && !published && !dry_run)
		rc = afs_retiring_publish(job, err);
	if (rc == 0)
		rc = dry_run ? pretend_to_bury(job, &tombstone) : bury(job, &tombstone, err);
	if (rc != 0)
		return rc;
	job->result->outcome = AFS_RETIRE_DELETED;
	return clear(job, tombstone, job->config.idle_since_ms, err);
}

/* The id is in use again, or was never deleted. A deletion that begins meanwhile needs the mark. */
static int withdraw_mark(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	AFS_AUTO_HEAD head = { 0 };

	job->result->outcome = job->head.newest ? AFS_RETIRE_ACCESSED : AFS_RETIRE_ABSENT;
	if (config->dry_run)
		return 0;
	if ((job->head.newest && afs_lease_restore(config->store, config->session, &job->head, err) < 0) ||
	    afs_mark_set(config->store, config->session, AFS_MARK_EXPIRED, false, err) < 0 ||
	    afs_head_read(config->store, config->session, &head, err) < 0)
		return afs_error_result(err);
	return head.newest && afs_head_is_deleted(&head) ? afs_retiring_mark(job, AFS_MARK_EXPIRED, err) : 0;
}

static int finish(struct afs_retiring *job, struct afs_error *err)
{
	return job->head.newest && afs_head_is_deleted(&job->head) ? afs_retiring_resume(job, err)
								   : withdraw_mark(job, err);
}

int afs_retire_finish(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err)
{
	return afs_retiring_run(&(struct afs_retiring){ .config = *retire, .result = result }, finish, err);
}

int afs_retire_expire(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err)
{
	return afs_retiring_run(&(struct afs_retiring){ .config = *retire, .result = result },
				afs_retiring_delete, err);
}

int afs_retire_remove(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err)
{
	struct afs_retiring job = { .config = *retire, .result = result, .forced = true };

	job.config.idle_since_ms = INT64_MAX;
	return afs_retiring_run(&job, afs_retiring_delete, err);
}
