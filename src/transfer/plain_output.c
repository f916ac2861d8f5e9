/* Publishes output/. The digest of each upload is committed before the upload starts, so that after any crash
 * our own object can be told from someone else's. That commit also stops a writer that has been displaced. */
#include "base/content_type.h"
#include "base/parallel.h"
#include "base/system.h"
#include "transfer/names.h"
#include "transfer/plain_internal.h"

#define SETTLE_MS 5000
/* A large upload holds a part in memory. */
#define LARGE_BYTES AFS_MIB
#define LARGE_WIDTH 4
/* An object has no holes, and making one costs nothing. */
#define HOLES_MAX_GIB 1
#define PUT_ATTEMPTS 3

/* A path whose object may have to change. */
struct job {
	char *path;
	bool has_file, to_upload;
	struct stat st;
	uint64_t stamp;
};

struct pass {
	struct afs_plain *plain;
	struct afs_call *call;
	bool background, left_some;
	struct afs_workspace *committed;
	GHashTable *orphaned; /* recorded paths, less those that the walk has found files at */
	GPtrArray *earlier_problems, *problems;
	GArray *jobs;
	uint64_t extra_part_bytes;
	int (*step)(struct pass *pass, struct afs_call *call, struct job *job);
};

static void job_clear(void *job)
{
	g_free(((struct job *)job)->path);
}

static const char *why_unfit(const struct afs_walk_entry *entry)
{
	if (strlen(entry->path) > AFS_PLAIN_PATH_MAX)
		return "its path is too long for a key";
	if ((uint64_t)entry->st.st_size - afs_data_bytes(&entry->st) > HOLES_MAX_GIB * AFS_GIB)
		return "it has more than " G_STRINGIFY(HOLES_MAX_GIB) " GiB of holes";
	return afs_why_unfit_for_key(entry->path);
}

static bool has_settled(const struct pass *pass, const struct job *job)
{
	struct afs_call call = afs_plain_task_call(pass->call);
	uint64_t stamp = 0;
	struct stat st;

	if (afs_plain_find(pass->plain->ws, &call, job->path, &st, &stamp) < 0 || stamp != job->stamp)
		return false;

	int64_t age_ms = afs_wall_ms() - (st.st_ctim.tv_sec * 1000 + st.st_ctim.tv_nsec / 1000000);

	/* A time in the future is another host's. */
	return age_ms >= SETTLE_MS || age_ms < -SETTLE_MS;
}

static void add_job(struct pass *pass, struct job job)
{
	const struct afs_plain_problem *earlier =
		pass->background ? afs_plain_problem_find(pass->earlier_problems, job.path) : NULL;

	if (earlier && earlier->stamp == job.stamp) {
		afs_plain_problem_add(pass->plain, pass->problems, job.path, job.stamp, earlier->reason);
	} else if (pass->background && job.has_file && !has_settled(pass, &job)) {
		pass->left_some = true;
	} else {
		job.path = g_strdup(job.path);
		g_array_append_val(pass->jobs, job);
	}
}

static bool is_copy(const struct afs_plain_record *record, uint64_t stamp)
{
	return *record->etag && record->has_stamp && record->stamp == stamp && !record->upload_count;
}

static int is_up_to_date(struct pass *pass, const struct job *job)
{
	struct afs_plain_record record;

	if (!g_hash_table_remove(pass->orphaned, job->path))
		return afs_plain_is_inherited(pass->plain, pass->call, job->path, job->stamp);

	int rc = afs_plain_record_get(pass->plain->ws, pass->call, job->path, &record);

	return rc < 0 ? rc : is_copy(&record, job->stamp);
}

static int consider_file(void *arg, const struct afs_walk_entry *entry, struct afs_error *err)
{
	struct pass *pass = arg;
	struct job job = { .path = (char *)entry->path, .has_file = true };

	/* It also keeps the walk within its own limit. */
	if (S_ISDIR(entry->st.st_mode) && strlen(entry->path) > AFS_PLAIN_PATH_MAX) {
		afs_plain_problem_add(pass->plain, pass->problems, entry->path, 0, why_unfit(entry));
		return AFS_WALK_SKIP;
	}
	if (!S_ISREG(entry->st.st_mode))
		return 0;

	int rc = afs_getstamp(pass->committed, pass->call, entry->st.st_ino, &job.st, &job.stamp);

	if (rc == 0)
		rc = is_up_to_date(pass, &job);
	if (rc != 0)
		return rc < 0 ? afs_path_result(rc, pass->call, entry->path, err) : 0;

	const char *reason = why_unfit(entry);

	if (reason)
		afs_plain_problem_add(pass->plain, pass->problems, job.path, job.stamp, reason);
	else
		add_job(pass, job);
	return 0;
}

static int find_output(struct afs_workspace *ws, struct afs_call *call, struct stat *ret)
{
	int rc = afs_lookup(ws, call, AFS_ROOT_INO, AFS_OUTPUT_NAME, ret);

	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	return S_ISDIR(ret->st_mode);
}

static int plan(struct pass *pass)
{
	struct afs_error err;
	GHashTableIter iter;
	struct stat st = { 0 };
	int rc = afs_plain_record_paths(pass->plain->ws, pass->call, AFS_OUTPUT_PREFIX, &pass->orphaned);

	if (rc == 0)
		rc = find_output(pass->committed, pass->call, &st);
	if (rc < 0)
		return rc;
	if (rc && afs_walk(pass->committed, st.st_ino, AFS_OUTPUT_NAME, consider_file, pass, &err) < 0)
		return afs_fail(&pass->call->err, err.code, "%s", err.msg);
	g_hash_table_iter_init(&iter, pass->orphaned);
	for (void *path; g_hash_table_iter_next(&iter, &path, NULL);)
		add_job(pass, (struct job){ .path = path });
	return 0;
}

static int withdraw(struct pass *pass, struct afs_call *call, const char *path,
		    struct afs_plain_record *record)
{
	struct afs_plain *plain = pass->plain;
	g_autofree char *key = g_strconcat(plain->prefix, path, NULL);

	/* A directory's marker, or an input that went under another name: it was never this path's copy. */
	if (!record->has_stamp && !record->upload_count)
		return 0;

	/* Not every server heeds a condition on DELETE. */
	int ours = afs_plain_recognise(plain, call, path, record);

	if (ours < 0)
		return ours;
	if (ours && *record->etag && record->has_stamp &&
	    afs_store_remove_key(plain->store, key, &call->err) < 0)
		return afs_error_result(&call->err);
	return afs_plain_record_set(plain->ws, call, path, ours && !record->has_stamp ? record : NULL);
}

static int announce(struct pass *pass, struct afs_call *call, const struct job *job,
		    struct afs_plain_record *record)
{
	struct afs_plain_content content = { .stamp = job->stamp };

	if (!record->upload_count || record->uploads[record->upload_count - 1].stamp != job->stamp) {
		if (afs_plain_digest_file(pass->committed, call, job->path, &job->st, &content) < 0)
			return afs_error_result(&call->err);
		afs_plain_record_add_upload(record, &content);
	}
	return afs_plain_record_set(pass->plain->ws, call, job->path, record);
}

/* Deletions happen here, ahead of the uploads, since a file may have become a directory. */
static int prepare(struct pass *pass, struct afs_call *call, struct job *job)
{
	struct afs_plain_record record;
	int rc = afs_plain_record_get(pass->plain->ws, call, job->path, &record);

	if (rc == 0 && !job->has_file)
		return withdraw(pass, call, job->path, &record);
	if (rc == 0 && record.upload_count)
		rc = afs_plain_recognise(pass->plain, call, job->path, &record);
	if (rc < 0)
		return rc;
	if (is_copy(&record, job->stamp))
		return afs_plain_record_set(pass->plain->ws, call, job->path, &record);
	rc = announce(pass, call, job, &record);
	job->to_upload = rc == 0;
	return rc;
}

struct source {
	struct afs_file_stream stream;
	struct afs_call call;
};

static ssize_t read_source(void *arg, void *buffer, size_t size, struct afs_error *err)
{
	struct source *source = arg;

	if (afs_plain_check_wanted(&source->call) < 0)
		return afs_fail(err, EINTR, "%s", source->call.err.msg);
	return afs_file_stream_read(&source->stream, buffer, size, err);
}

static int put(struct pass *pass, const struct job *job, struct afs_plain_record *record, bool conditional,
	       struct afs_error *err)
{
	g_autofree char *key = g_strconcat(pass->plain->prefix, job->path, NULL);
	struct source source = { { .ws = pass->committed, .path = job->path, .st = job->st },
				 afs_plain_task_call(pass->call) };
	struct afs_put options = { .create_only = !*record->etag,
				   .if_match = conditional && *record->etag ? record->etag : NULL,
				   .content_type = afs_content_type(job->path) };
	struct afs_object_info info;

	if (afs_store_upload(pass->plain->store, key,
			     &(struct afs_source){ read_source, &source, (uint64_t)job->st.st_size,
						   pass->extra_part_bytes },
			     &options, &info, err) < 0)
		return afs_error_result(err);
	*record = afs_plain_record_of(info.etag, job->stamp);
	return 0;
}

static int upload(struct pass *pass, struct afs_call *call, struct job *job)
{
	struct afs_plain_record record;
	struct afs_error err;
	bool conditional = true;
	int rc = afs_plain_record_get(pass->plain->ws, call, job->path, &record);

	if (rc < 0)
		return rc;
	for (int attempt = 1; !is_copy(&record, job->stamp); attempt++) {
		rc = put(pass, job, &record, conditional, &err);
		if (rc == 0)
			break;
		if (attempt == PUT_ATTEMPTS ||
		    (rc != -EEXIST && rc != -ESTALE && rc != -ENOENT && rc != -EOPNOTSUPP))
			return afs_fail(&call->err, -rc, "%s", err.msg);
		/* Where there is no If-Match, the look that follows stands in for it. */
		conditional &= rc != -EOPNOTSUPP;
		rc = afs_plain_recognise(pass->plain, call, job->path, &record);
		if (rc <= 0)
			return rc
				       ?: afs_fail(&call->err, EEXIST,
						   "someone else's object has its key; agentfs refresh keeps "
						   "both");
		/* An older upload arrived late, and its record does not announce this one. */
		if (!record.upload_count && !is_copy(&record, job->stamp)) {
			rc = announce(pass, call, job, &record) ?: afs_workspace_sync(pass->plain->ws, call);
			if (rc < 0)
				return rc;
		}
	}
	return afs_plain_record_set(pass->plain->ws, call, job->path, &record);
}

static int upload_if_small(struct pass *pass, struct afs_call *call, struct job *job)
{
	return job->to_upload && job->st.st_size < (off_t)LARGE_BYTES ? upload(pass, call, job) : 0;
}

static bool is_large_upload(const struct job *job)
{
	return job->to_upload && job->st.st_size >= (off_t)LARGE_BYTES;
}

static int upload_if_large(struct pass *pass, struct afs_call *call, struct job *job)
{
	return is_large_upload(job) ? upload(pass, call, job) : 0;
}

static int run_job(void *arg, size_t index, struct afs_error *err)
{
	struct pass *pass = arg;
	struct job *job = &g_array_index(pass->jobs, struct job, index);
	struct afs_call call = afs_plain_task_call(pass->call);
	int rc = afs_call_described(afs_plain_check_wanted(&call) ?: pass->step(pass, &call, job), &call);

	if (afs_plain_is_general(rc))
		return afs_fail(err, -rc, "%s", call.err.msg);
	if (rc < 0)
		afs_plain_problem_add(pass->plain, pass->problems, job->path, job->stamp, call.err.msg);
	return 0;
}

static int run_jobs(struct pass *pass, int (*step)(struct pass *, struct afs_call *, struct job *),
		    unsigned width)
{
	pass->step = step;
	return afs_parallel(pass->jobs->len, width, run_job, pass, &pass->call->err);
}

static bool has_uploads(const struct pass *pass)
{
	for (guint i = 0; i < pass->jobs->len; i++)
		if (g_array_index(pass->jobs, struct job, i).to_upload)
			return true;
	return false;
}

/* What the uploads' share of memory leaves once each large one has its first part. */
static uint64_t spare_upload_bytes(const struct pass *pass)
{
	uint64_t share = afs_workspace_budget(pass->plain->ws)->uploads, large = 0;

	for (guint i = 0; i < pass->jobs->len; i++)
		large += is_large_upload(&g_array_index(pass->jobs, struct job, i));
	return share - MIN(share, MIN(large, LARGE_WIDTH) * AFS_PART_SIZE);
}

static int run_pass(struct pass *pass)
{
	struct afs_plain *plain = pass->plain;
	int rc = afs_plain_has_output(plain, pass->call);

	if (rc <= 0)
		return rc;
	rc = !pass->background || plain->ahead_of_commit ? afs_workspace_sync(plain->ws, pass->call) : 0;
	if (rc < 0)
		return rc;
	plain->ahead_of_commit = false;
	pass->committed = afs_workspace_committed(plain->ws);
	rc = plan(pass) ?: run_jobs(pass, prepare, AFS_PLAIN_WIDTH);
	pass->extra_part_bytes = spare_upload_bytes(pass);
	if (rc == 0 && has_uploads(pass))
		rc = afs_workspace_sync(plain->ws, pass->call)
			     ?: run_jobs(pass, upload_if_small, AFS_PLAIN_WIDTH)
			     ?: run_jobs(pass, upload_if_large, LARGE_WIDTH);
	return rc == 0 && !pass->background && pass->jobs->len ? afs_workspace_sync(plain->ws, pass->call)
							       : rc;
}

static int publish(struct afs_plain *plain, struct afs_call *call, bool background)
{
	AFS_LOCKED(&plain->turn);
	g_autoptr(GPtrArray) earlier = afs_plain_problems(plain, AFS_PLAIN_OUTPUT);
	g_autoptr(GPtrArray) problems = afs_plain_problems_new();
	g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct job));
	struct pass pass = { .plain = plain,
			     .call = call,
			     .background = background,
			     .earlier_problems = earlier,
			     .problems = problems,
			     .jobs = jobs };

	g_array_set_clear_func(jobs, job_clear);

	int rc = afs_call_described(run_pass(&pass), call);

	if (rc < 0)
		afs_plain_problem_add(plain, problems, "", 0, call->err.msg);
	afs_plain_problems_set(plain, AFS_PLAIN_OUTPUT, problems);
	g_clear_pointer(&pass.orphaned, g_hash_table_unref);
	afs_workspace_free(pass.committed);
	return rc < 0 ? rc : pass.left_some;
}

int afs_plain_publish(struct afs_plain *plain, struct afs_call *call)
{
	return publish(plain, call, false);
}

int afs_plain_publish_settled(struct afs_plain *plain, struct afs_call *call)
{
	return publish(plain, call, true);
}

int afs_plain_is_published(struct afs_plain *plain, struct afs_call *call)
{
	AFS_LOCKED(&plain->turn);
	g_autoptr(GPtrArray) problems = afs_plain_problems_new();
	g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct job));
	struct pass pass = {
		.plain = plain, .call = call, .committed = plain->ws, .problems = problems, .jobs = jobs
	};

	g_array_set_clear_func(jobs, job_clear);

	int rc = afs_call_described(plan(&pass), call);

	g_clear_pointer(&pass.orphaned, g_hash_table_unref);
	return rc < 0 ? rc : !jobs->len && !problems->len;
}

int afs_plain_has_output(struct afs_plain *plain, struct afs_call *call)
{
	g_autoptr(GHashTable) paths = NULL;
	struct stat st;
	int rc = find_output(plain->ws, call, &st)
			 ?: afs_plain_record_paths(plain->ws, call, AFS_OUTPUT_PREFIX, &paths);

	return paths ? g_hash_table_size(paths) > 0 : afs_call_described(rc, call);
}
