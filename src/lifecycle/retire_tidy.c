/* Collecting, trimming and tiering a session that stays. */
#include "lifecycle/retire_internal.h"
#include "workspace/history.h"
#include "workspace/repack.h"

#define LIVE_PERCENT 70
#define COPIES_AT_ONCE 4

/* The closed entry as it would be without its automatic history. */
static struct afs_entry *without_history(const struct afs_entry *closed)
{
	struct afs_entry *entry = afs_entry_new(closed);
	const struct afs_retained *newest = afs_history_newest(closed);

	entry->kind = closed->kind;
	entry->self = closed->self;
	entry->epoch = closed->epoch;
	entry->time_ms = afs_wall_ms();
	afs_history_drop(entry);
	if (!afs_history_find_number(entry, newest->commit.number))
		g_array_append_vals(entry->retained, newest, 1);
	return entry;
}

static int checkpoint(struct afs_retiring *job, struct afs_writer *writer, const struct afs_repack *repack,
		      struct afs_error *err)
{
	return afs_repack_stage(repack, writer, job->reader, true, err) ?: afs_writer_push(writer, err);
}

/* repack has its first batch prepared, or is NULL. */
static int rewrite(struct afs_retiring *job, struct afs_repack *repack, struct afs_error *err)
{
	AFS_AUTO(afs_writer) *writer = NULL;
	struct afs_error ignored;
	int rc = afs_retiring_open(job, &writer, err);

	if (rc != 0)
		return rc;
	do
		rc = checkpoint(job, writer, repack, err);
	while (rc == 0 && repack && (rc = afs_repack_prepare(repack, err)) > 0);

	if (rc == 0)
		rc = afs_writer_close(writer, err);
	else if (rc != -EEXIST && !writer->pending && afs_writer_close(writer, &ignored) == -EEXIST)
		rc = -EEXIST;
	if (rc < 0)
		return afs_retiring_yield(job, rc);
	return afs_retiring_collect(job, writer->commit, err);
}

int afs_retiring_trim(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_entry *closed = job->head.newest;
	AFS_AUTO(afs_entry) *trimmed = without_history(closed);
	AFS_AUTO(afs_repack) *repack = NULL;
	int rc = afs_retiring_collect(job, job->config.dry_run ? trimmed : closed, err);

	if (rc != 0 || job->config.dry_run)
		return rc;
	rc = afs_repack_plan(job->reader, job->inventory, closed, LIVE_PERCENT, &repack, err)
		     ?: afs_repack_prepare(repack, err);
	if (rc < 0 || (rc == 0 && trimmed->retained->len == closed->retained->len))
		return rc;
	return rewrite(job, rc ? repack : NULL, err);
}

struct tiering {
	struct afs_retiring *job;
	GPtrArray *packs;
	GMutex lock; /* of the result */
};

static int tier_pack(void *arg, size_t index, struct afs_error *err)
{
	struct tiering *tiering = arg;
	const struct afs_retiring *job = tiering->job;
	const struct afs_item *pack = tiering->packs->pdata[index];
	g_autofree char *key = afs_item_key(job->inventory, pack);
	int rc = job->config.dry_run
			 ? 0
			 : afs_store_set_class(job->config.store, key, job->config.storage_class, err);

	/* Another sweeper has collected or tiered it. */
	if (rc < 0)
		return rc == -ENOENT || rc == -ESTALE ? 0 : rc;

	AFS_LOCKED(&tiering->lock);

	job->result->tiered.objects++;
	job->result->tiered.bytes += pack->size;
	return 0;
}

static int tier(struct afs_retiring *job, struct afs_error *err)
{
	g_autoptr(GPtrArray) packs = g_ptr_array_new();

	for (guint i = 0; job->config.storage_class && i < job->inventory->items->len; i++) {
		struct afs_item *item = &g_array_index(job->inventory->items, struct afs_item, i);

		if (item->kind == AFS_OBJECT_PACK && item->reached &&
		    item->size >= MAX(AFS_TIER_BYTES_MIN, job->config.tier_bytes_min) &&
		    g_strcmp0(item->storage_class, job->config.storage_class) != 0)
			g_ptr_array_add(packs, item);
	}

	int rc = afs_parallel(packs->len, COPIES_AT_ONCE, tier_pack,
			      &(struct tiering){ .job = job, .packs = packs }, err);

	if (rc != -EINVAL && rc != -EOPNOTSUPP)
		return rc;
	job->result->class_refused = true;
	g_strlcpy(job->result->note, err->msg, sizeof(job->result->note));
	return 0;
}

/* A mark that is later than an access would hide what that access wrote. */
static int leave_marks(struct afs_retiring *job, struct afs_error *err)
{
	const struct afs_retire *config = &job->config;
	bool tiered = config->storage_class && !job->result->class_refused;
	const bool wanted[AFS_MARKS] = { [AFS_MARK_COLLECTED] = !tiered && !config->drop_history,
					 [AFS_MARK_TIERED] = tiered,
					 [AFS_MARK_TRIMMED] = config->drop_history,
					 [AFS_MARK_KEPT] = job->result->kept };
	struct afs_lease lease;

	if (config->dry_run)
		return 0;
	for (enum afs_mark mark = 0; mark < AFS_MARKS; mark++)
		if (wanted[mark] && afs_retiring_mark(job, mark, err) < 0)
			return afs_error_result(err);
	if (afs_lease_read(config->store, config->session, &lease, err) < 0)
		return afs_error_result(err);
	for (enum afs_mark mark = 0; mark < AFS_MARKS; mark++)
		if (wanted[mark] && !g_str_equal(lease.object.etag, job->lease.object.etag) &&
		    afs_mark_set(config->store, config->session, mark, false, err) < 0)
			return afs_error_result(err);
	return 0;
}

static int tidy(struct afs_retiring *job, struct afs_error *err)
{
	if (afs_head_is_deleted(&job->head))
		return afs_retiring_resume(job, err);

	int rc = afs_retiring_check_idle(job, err);

	if (rc != 0)
		return rc;
	if (job->head.newest->kind != AFS_ENTRY_CLOSED)
		return afs_retiring_end(job, AFS_RETIRE_UNCLOSED);
	job->result->outcome = AFS_RETIRE_TIDIED;
	rc = job->config.drop_history ? afs_retiring_trim(job, err)
				      : afs_retiring_collect(job, job->head.newest, err);
	return rc ?: tier(job, err) ?: leave_marks(job, err);
}

int afs_retire_tidy(const struct afs_retire *retire, struct afs_retired *result, struct afs_error *err)
{
	struct afs_retiring job = { .config = *retire, .result = result };

	job.config.include_plain = false;
	return afs_retiring_run(&job, tidy, err);
}
