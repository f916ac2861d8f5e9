/* Takes in inputs. A first listing, which may be stale, says which paths need a closer look. */
#include "base/conflict_name.h"
#include "base/parallel.h"
#include "transfer/ingest.h"
#include "transfer/objects.h"
#include "transfer/plain_internal.h"

/* An object that cannot be read ends a fetch, and the next goes on without it. */
#define FETCHES_MAX 16

struct intake {
	struct afs_plain *plain;
	struct afs_call *call;
	GHashTable *listed;
	GHashTable *folders; /* the paths that listed keys are under */
	GPtrArray *doubtful; /* paths where the listing and the record disagree */
	GHashTable *wanted;  /* plain->lock while tasks run: those still to be fetched */
	GQueue fetching;     /* those that the fetch has yet to finish, in order */
	GPtrArray *problems;
	struct afs_ingest *ingest;
	struct afs_plain_taken taken;

	/* Of the object that is being copied. */
	bool failed, displaced, replaces;
	uint64_t replaced_stamp;
	struct timespec mtime;
};

static int note_listed(void *arg, const char *path, const struct afs_object_info *info,
		       G_GNUC_UNUSED struct afs_error *err)
{
	if (*path)
		g_hash_table_insert(arg, g_strdup(path), g_memdup2(info, sizeof(*info)));
	return 0;
}

static void *list(void *arg)
{
	struct afs_plain *plain = arg;
	GHashTable *objects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct afs_objects request = {
		.store = plain->store, .prefix = plain->prefix, .want = note_listed, .arg = objects
	};

	plain->early.objects = objects;
	if (afs_objects_fetch(&request, &plain->early.err) < 0)
		g_clear_pointer(&plain->early.objects, g_hash_table_unref);
	return NULL;
}

void afs_plain_list_early(struct afs_plain *plain)
{
	plain->early.thread = afs_thread_start("afs-inputs", list, plain);
}

static bool is_marker(const char *path)
{
	return g_str_has_suffix(path, "/");
}

static const char *why_unfit(const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);

	if (strlen(path) > AFS_PLAIN_PATH_MAX)
		return "its key is too long";
	for (char **name = names; *name && (**name || name[1]); name++) {
		if (!afs_name_is_valid(*name))
			return "its key has an empty segment, . or ..";
		if (strlen(*name) > NAME_MAX)
			return "its key has a segment of more than 255 bytes";
	}
	return NULL;
}

static void add_folders(GHashTable *folders, const char *path)
{
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
		g_hash_table_add(folders, g_strndup(path, (size_t)(slash - path)));
}

/* Passes on only a failure that would stop every object. */
static int set_aside(struct intake *intake, const char *path, int rc, struct afs_call *call)
{
	if (afs_call_described(rc, call) >= 0 || afs_plain_is_general(rc))
		return MIN(rc, 0);
	afs_plain_problem_add(intake->plain, intake->problems, path, 0, call->err.msg);
	call->err.code = 0;
	return 0;
}

static int doubt_if_changed(struct intake *intake, char *path)
{
	const struct afs_object_info *info = g_hash_table_lookup(intake->listed, path);
	struct afs_plain_record record;

	if (why_unfit(path))
		return 0;

	int rc = afs_plain_record_get(intake->plain->ws, intake->call, path, &record);

	if (rc == 0 && !g_str_equal(record.etag, info ? info->etag : ""))
		g_ptr_array_add(intake->doubtful, path);
	return set_aside(intake, path, rc, intake->call);
}

static int find_doubtful(struct intake *intake, GHashTable *recorded)
{
	GHashTableIter iter;
	int rc = 0;

	g_hash_table_iter_init(&iter, intake->listed);
	for (void *path; rc == 0 && g_hash_table_iter_next(&iter, &path, NULL);) {
		const char *reason = why_unfit(path);

		if (reason)
			afs_plain_problem_add(intake->plain, intake->problems, path, 0, reason);
		else
			add_folders(intake->folders, path);
		g_hash_table_remove(recorded, path);
		rc = doubt_if_changed(intake, path);
	}
	g_hash_table_iter_init(&iter, recorded);
	for (void *path; rc == 0 && g_hash_table_iter_next(&iter, &path, NULL);)
		rc = doubt_if_changed(intake, path);
	return rc;
}

/* A file with the object's very content needs no copy. A crash before its record leaves one such. */
static int offer_local_file(struct afs_plain *plain, struct afs_call *call, const char *path, uint64_t size,
			    struct afs_plain_record *record)
{
	struct afs_plain_content content = { 0 };
	struct stat st;
	int rc = afs_plain_find(plain->ws, call, path, &st, &content.stamp);

	if (rc < 0 || !S_ISREG(st.st_mode) || (uint64_t)st.st_size != size)
		return rc == -ENOENT || rc == -ENOTDIR ? 0 : rc;
	rc = afs_plain_digest_file(plain->ws, call, path, &st, &content);
	if (rc == 0)
		afs_plain_record_add_upload(record, &content);
	return rc;
}

static int examine(struct intake *intake, struct afs_call *call, char *path)
{
	struct afs_plain *plain = intake->plain;
	const struct afs_object_info *info = g_hash_table_lookup(intake->listed, path);
	struct afs_plain_record record;
	int rc = afs_plain_record_get(plain->ws, call, path, &record);
	struct afs_plain_record probe = record;

	if (rc == 0 && info && !is_marker(path))
		rc = offer_local_file(plain, call, path, info->size, &probe);
	if (rc == 0 && (!info || probe.upload_count))
		rc = afs_plain_recognise(plain, call, path, &probe);
	if (rc < 0)
		return rc;
	if (rc == 0) {
		AFS_LOCKED(&plain->lock);

		g_hash_table_add(intake->wanted, path);
		return 0;
	}
	/* The local file was only offered: nobody uploads it. */
	if (probe.upload_count) {
		g_strlcpy(record.etag, probe.etag, sizeof(record.etag));
		probe = record;
	}
	return afs_plain_record_set(plain->ws, call, path, &probe);
}

static int examine_task(void *arg, size_t index, struct afs_error *err)
{
	struct intake *intake = arg;
	struct afs_call call = afs_plain_task_call(intake->call);
	char *path = intake->doubtful->pdata[index];
	int rc = set_aside(intake, path, examine(intake, &call, path), &call);

	return rc < 0 ? afs_fail(err, -rc, "%s", call.err.msg) : 0;
}

static char *conflict_name(const char *name, unsigned number)
{
	g_autofree char *tag = g_strdup_printf("%u", number);

	return afs_conflict_name(name, tag);
}

/* Whether an object may have this path: it is free, or a directory is wanted and there. */
static int is_available(struct intake *intake, const char *path, bool directory)
{
	uint64_t stamp;
	struct stat st;
	int rc = afs_plain_find(intake->plain->ws, intake->call, path, &st, &stamp);

	if (rc < 0 && rc != -ENOENT)
		return rc;
	return directory ? rc == -ENOENT || S_ISDIR(st.st_mode)
			 : rc == -ENOENT && !g_hash_table_contains(intake->folders, path);
}

/* Gives each name in path that something else has another. */
static int find_room(struct intake *intake, const char *path, bool directory, char **ret)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	g_autofree char *place = g_strdup("");

	for (char **name = names; *name && **name; name++) {
		g_autofree char *parent = g_steal_pointer(&place);
		int rc = 0;

		for (unsigned number = 0; rc == 0; number++) {
			g_autofree char *candidate = number ? conflict_name(*name, number) : g_strdup(*name);

			g_free(place);
			place = afs_path_join(parent, candidate);
			intake->displaced |= number > 0;
			rc = is_available(intake, place, directory || name[1]);
		}
		if (rc < 0)
			return rc;
	}
	*ret = g_steal_pointer(&place);
	return 0;
}

/* Whether path has a file that the session has not changed: the object's last version, or an inherited one.
 */
static int may_replace(struct intake *intake, const char *path, uint64_t *ret_stamp)
{
	struct afs_plain_record record;
	struct stat st;
	int rc = afs_plain_find(intake->plain->ws, intake->call, path, &st, ret_stamp);

	if (rc < 0 || !S_ISREG(st.st_mode))
		return rc == -ENOENT || rc == -ENOTDIR ? 0 : rc;
	rc = afs_plain_record_get(intake->plain->ws, intake->call, path, &record);
	if (rc < 0)
		return rc;
	/* A result is the session's own work, even once it is published. */
	if (record.has_stamp && record.stamp == *ret_stamp)
		return !g_str_has_prefix(path, AFS_OUTPUT_PREFIX);
	return afs_plain_is_inherited(intake->plain, intake->call, path, *ret_stamp);
}

/* Old versions of s3fs mark a directory with an empty object of the same name. */
static bool is_directory(const struct intake *intake, const char *path, const struct afs_object_info *info)
{
	return is_marker(path) || (!info->size && g_hash_table_contains(intake->folders, path));
}

static int begin(struct intake *intake, const char *path, const struct afs_object_info *info)
{
	bool directory = is_directory(intake, path, info);
	g_autofree char *place = NULL;
	int rc = directory ? 0 : may_replace(intake, path, &intake->replaced_stamp);

	intake->replaces = rc > 0;
	intake->displaced = false;
	intake->mtime = afs_object_mtime(info);
	if (rc == 0)
		rc = find_room(intake, path, directory, &place);
	if (rc < 0)
		return rc;

	struct stat st = { .st_mode = directory ? AFS_OBJECT_DIRECTORY_MODE : AFS_OBJECT_FILE_MODE };

	/* What is there already keeps its mode. */
	if (directory || intake->replaces)
		afs_plain_find(intake->plain->ws, intake->call, place ?: path, &st, &(uint64_t){ 0 });
	return afs_ingest_begin(intake->ingest,
				&(struct afs_item){ .kind = directory ? AFS_ITEM_DIRECTORY : AFS_ITEM_FILE,
						    .path = place ?: path,
						    .mode = st.st_mode & ALLPERMS,
						    .mtime = intake->mtime,
						    .size = directory ? 0 : info->size,
						    .exclusive = !intake->replaces });
}

static int end(struct intake *intake, const char *path, const struct afs_object_info *info)
{
	struct afs_workspace *ws = intake->plain->ws;
	struct afs_plain_record record = afs_plain_record_of(info->etag, 0);
	struct stat st;

	if (intake->replaces && (afs_plain_find(ws, intake->call, path, &st, &record.stamp) < 0 ||
				 record.stamp != intake->replaced_stamp))
		return afs_fail(&intake->call->err, EBUSY, "its file changed meanwhile; refresh again");

	int rc = afs_ingest_end(intake->ingest, &st);

	if (rc < 0)
		return rc;
	if (S_ISREG(st.st_mode)) {
		intake->taken.files++;
		intake->taken.bytes += info->size;
		intake->taken.conflicts += intake->displaced;
	}
	/* Another time means that someone has written to it already. */
	record.has_stamp = S_ISREG(st.st_mode) && !intake->displaced &&
			   afs_getstamp(ws, intake->call, st.st_ino, &st, &record.stamp) == 0 &&
			   memcmp(&st.st_mtim, &intake->mtime, sizeof(intake->mtime)) == 0;
	return afs_plain_record_set(ws, intake->call, path, &record);
}

static int want(void *arg, const char *path, const struct afs_object_info *info, struct afs_error *err)
{
	struct intake *intake = arg;
	struct afs_plain_record record;
	char *own = g_hash_table_lookup(intake->wanted, path);

	if (!own)
		return 0;

	int rc = afs_plain_record_get(intake->plain->ws, intake->call, path, &record);

	if (rc < 0)
		return afs_path_result(rc, intake->call, path, err);
	if (g_str_equal(record.etag, info->etag))
		return 0;
	g_queue_push_tail(&intake->fetching, own);
	return 1;
}

static int take(void *arg, const char *path, const struct afs_object_info *info, uint64_t offset,
		struct afs_bytes data, struct afs_error *err)
{
	struct intake *intake = arg;
	bool last = offset + data.size == info->size;
	int rc = afs_plain_check_wanted(intake->call);

	if (rc == 0 && offset == 0) {
		/* Those that changed since they were listed. */
		while (!g_str_equal(g_queue_peek_head(&intake->fetching), path))
			g_queue_pop_head(&intake->fetching);
		intake->failed = false;
		rc = begin(intake, path, info);
	}
	if (rc == 0 && !intake->failed && data.size && !is_marker(path))
		rc = afs_ingest_write(intake->ingest, offset, data);
	if (rc == 0 && !intake->failed && last)
		rc = end(intake, path, info);
	intake->failed |= rc < 0;
	if (last)
		g_hash_table_remove(intake->wanted, g_queue_pop_head(&intake->fetching));
	rc = set_aside(intake, path, rc, intake->call);
	return rc < 0 ? afs_fail(err, -rc, "%s", intake->call->err.msg) : 0;
}

static int fetch(struct intake *intake)
{
	struct afs_objects request = {
		intake->plain->store, intake->plain->prefix, want, take, true, intake
	};
	struct afs_error err;

	for (int fetches = 1; g_hash_table_size(intake->wanted) && afs_objects_fetch(&request, &err) < 0;
	     fetches++) {
		const char *path = g_queue_peek_head(&intake->fetching);

		g_queue_clear(&intake->fetching);
		if (!path || afs_plain_is_general(-err.code) || fetches == FETCHES_MAX)
			return afs_fail(&intake->call->err, err.code, "%s", err.msg);
		afs_plain_problem_add(intake->plain, intake->problems, path, 0, err.msg);
		g_hash_table_remove(intake->wanted, path);
	}
	g_queue_clear(&intake->fetching);
	return afs_ingest_finish(intake->ingest);
}

static int take_listed(struct intake *intake, const struct afs_observer *observer)
{
	struct afs_plain *plain = intake->plain;
	g_autoptr(GHashTable) recorded = NULL;
	int rc = afs_plain_record_paths(plain->ws, intake->call, "", &recorded)
			 ?: find_doubtful(intake, recorded);

	if (rc < 0 || !intake->doubtful->len)
		return rc;

	AFS_AUTO(afs_ingest) *ingest = afs_ingest_new(plain->ws, intake->call, observer);

	plain->ahead_of_commit = true;
	intake->ingest = ingest;
	return afs_parallel(intake->doubtful->len, AFS_PLAIN_WIDTH, examine_task, intake, &intake->call->err)
		       ?: fetch(intake);
}

int afs_plain_take_in(struct afs_plain *plain, struct afs_call *call, const struct afs_observer *observer,
		      struct afs_plain_taken *ret)
{
	AFS_LOCKED(&plain->turn);

	if (plain->early.thread)
		g_clear_pointer(&plain->early.thread, g_thread_join);
	else
		list(plain);

	g_autoptr(GHashTable) listed = g_steal_pointer(&plain->early.objects);
	g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
	g_autoptr(GPtrArray) problems = afs_plain_problems_new();
	struct intake intake = { .plain = plain,
				 .call = call,
				 .listed = listed,
				 .folders = folders,
				 .doubtful = doubtful,
				 .wanted = wanted,
				 .problems = problems };
	int rc = listed ? afs_call_described(take_listed(&intake, observer), call)
			: afs_fail(&call->err, plain->early.err.code, "%s", plain->early.err.msg);

	if (rc < 0)
		afs_plain_problem_add(plain, problems, "", 0, call->err.msg);
	afs_plain_problems_set(plain, AFS_PLAIN_INPUTS, problems);
	*ret = intake.taken;
	return rc;
}

int afs_plain_inputs(struct afs_plain *plain, struct afs_call *call, GHashTable **ret)
{
	g_autoptr(GHashTable) inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GHashTable) paths = NULL;
	GHashTableIter iter;
	int rc = afs_plain_record_paths(plain->ws, call, "", &paths);

	if (rc < 0)
		return afs_call_described(rc, call);
	g_hash_table_iter_init(&iter, paths);
	for (void *path; g_hash_table_iter_next(&iter, &path, NULL);) {
		struct afs_plain_record record;

		rc = afs_plain_record_get(plain->ws, call, path, &record);
		if (rc < 0)
			return afs_call_described(rc, call);
		if (*record.etag && !g_str_has_prefix(path, AFS_OUTPUT_PREFIX))
			g_hash_table_insert(inputs, g_strconcat(plain->prefix, path, NULL),
					    g_strdup(record.etag));
	}
	*ret = g_steal_pointer(&inputs);
	return 0;
}
