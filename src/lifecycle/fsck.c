/* The first round checks logs and trees, and gathers the objects that they name, once for all sessions. Only
 * if some of those prove damaged does a second round find the sessions and files that they belong to. */
#include "lifecycle/fsck.h"

#include <inttypes.h>

#include "base/parallel.h"
#include "lifecycle/fsck_tree.h"
#include "workspace/dependents.h"
#include "workspace/history.h"
#include "workspace/log.h"
#include "workspace/pin.h"
#include "workspace/reach.h"

#define SESSIONS_AT_ONCE 4
#define COMMITS_AT_ONCE 4
#define PINS_AT_ONCE 16
#define READER_BYTES (512 * AFS_MIB) /* only the shares for pages and downloads get used */
#define PIN_BYTES_MAX 4096
#define ATTEMPTS 4

struct fsck {
	const struct afs_fsck_config *config;
	struct afs_reader *reader;
	struct afs_fsck_objects *objects;
	struct afs_reach *reach; /* the first round's; NULL in the second */
	GPtrArray *sessions;
};

/* Of one session, in one round. */
struct check {
	struct fsck *fsck;
	struct afs_store *store;
	struct afs_fsck_session *session;
	struct afs_head head;
	struct afs_reach *reach;
	GHashTable *openings; /* their numbers */
	GPtrArray *pins;      /* their keys */
	GMutex lock;
	GHashTable *known; /* lock: the session's problems, as a set */
};

struct commit_check {
	struct check *check;
	uint64_t number;
};

static guint hash_problem(const void *arg)
{
	const struct afs_fsck_problem *problem = arg;

	return g_str_hash(problem->message) + g_str_hash(problem->path ?: "");
}

static gboolean problems_equal(const void *left, const void *right)
{
	const struct afs_fsck_problem *a = left, *b = right;

	return g_str_equal(a->message, b->message) && g_strcmp0(a->path, b->path) == 0;
}

static int compare_problems(const void *left, const void *right)
{
	const struct afs_fsck_problem *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->commit != b->commit)
		return a->commit > b->commit ? -1 : 1;
	return g_strcmp0(a->path, b->path) ?: strcmp(a->message, b->message);
}

static void problem_free(void *arg)
{
	struct afs_fsck_problem *problem = arg;

	g_free(problem->path);
	g_free(problem->message);
	g_free(problem);
}

static void session_free(void *arg)
{
	struct afs_fsck_session *session = arg;

	g_ptr_array_unref(session->problems);
	g_free(session->id);
	g_free(session);
}

static void report(struct check *check, uint64_t commit, const char *path, const char *message)
{
	AFS_LOCKED(&check->lock);
	struct afs_fsck_problem *problem = g_hash_table_lookup(
		check->known, &(struct afs_fsck_problem){ 0, (char *)path, (char *)message });

	if (problem) {
		problem->commit = MAX(problem->commit, commit);
	} else if (check->session->problems->len == AFS_FSCK_PROBLEMS_MAX) {
		check->session->more_problems = true;
	} else {
		problem = g_new(struct afs_fsck_problem, 1);
		*problem = (struct afs_fsck_problem){ commit, g_strdup(path), g_strdup(message) };
		g_ptr_array_add(check->session->problems, problem);
		g_hash_table_add(check->known, problem);
	}
}

static void report_in_tree(void *arg, const char *path, const char *message)
{
	const struct commit_check *commit = arg;

	report(commit->check, commit->number, path, message);
}

/* A store that fails says nothing about the session, and ends the whole check. */
static int report_or_fail(struct check *check, uint64_t commit, const struct afs_error *err)
{
	if (err->code != EBADMSG && err->code != ESTALE && err->code != EPROTONOSUPPORT)
		return afs_error_result(err);
	report(check, commit, NULL, err->msg);
	return 0;
}

static int gather_page(void *arg, const struct afs_ref *ref, struct afs_error *err G_GNUC_UNUSED)
{
	afs_fsck_objects_add(((struct fsck *)arg)->objects, ref, false);
	return 0;
}

static int gather_frame(void *arg, const struct afs_ref *ref, struct afs_error *err G_GNUC_UNUSED)
{
	const struct fsck *fsck = arg;

	afs_fsck_objects_add(fsck->objects, ref, fsck->config->read_data);
	return 0;
}

static int report_damaged_object(void *arg, const struct afs_ref *ref, struct afs_error *err G_GNUC_UNUSED)
{
	struct check *check = arg;
	g_autofree char *damage = afs_fsck_objects_damage(check->fsck->objects, ref);

	if (damage)
		report(check, 0, NULL, damage);
	return 0;
}

/* The check of the tree meets the same fault, and knows whose it is. */
static int pass_over(void *arg G_GNUC_UNUSED, struct afs_error *err G_GNUC_UNUSED)
{
	return 0;
}

static int check_files(struct check *check, const struct afs_entry *commit, struct afs_error *err)
{
	const struct fsck *fsck = check->fsck;
	struct commit_check subject = { check, afs_history_newest(commit)->commit.number };

	if (!g_hash_table_contains(check->openings, GSIZE_TO_POINTER(commit->epoch))) {
		g_autofree char *message =
			g_strdup_printf("the log has lost opening %" PRIu64, commit->epoch);

		report(check, subject.number, NULL, message);
	}
	if (afs_reach_walk(check->reach, &commit->state, err) < 0)
		return afs_error_result(err);
	return afs_fsck_tree_check(&(struct afs_fsck_tree){ fsck->reader, &commit->state,
							    fsck->reach ? NULL : fsck->objects,
							    report_in_tree, &subject },
				   err);
}

/* The head comes first, and the retained commits follow, newest first. */
static int check_commit(void *arg, size_t index, struct afs_error *err)
{
	struct check *check = arg;
	const struct afs_entry *head = check->head.commit;
	AFS_AUTO(afs_entry) *commit = NULL;

	if (index == 0)
		return check_files(check, head, err);

	const struct afs_retained *item =
		&g_array_index(head->retained, struct afs_retained, head->retained->len - index);

	if (item->commit.number == head->self.number && afs_id_equal(item->commit.id, head->self.id))
		return 0;
	if (afs_log_read_commit(check->store, check->session->id, item->commit, &commit, err) < 0)
		return report_or_fail(check, item->commit.number, err);
	if (!afs_lineage_equal(commit->lineage, item->lineage))
		report(check, item->commit.number, NULL, "the commit is not the one that the history lists");
	return check_files(check, commit, err);
}

static int note_opening(void *arg, const char *key, const struct afs_object_info *info,
			struct afs_error *err G_GNUC_UNUSED)
{
	const struct check *check = arg;
	uint64_t number = 0;

	if (info->size == AFS_ENTRY_HEADER_SIZE && afs_log_key_parse(key, &number))
		g_hash_table_add(check->openings, GSIZE_TO_POINTER(number));
	return 0;
}

/* -ENOENT, or -EBADMSG. */
static int read_pin(struct afs_store *store, const char *key, struct afs_commit_id *ret,
		    struct afs_error *err)
{
	g_autoptr(GBytes) body = NULL;

	if (afs_store_get(store, key, &(struct afs_get){ .length = PIN_BYTES_MAX }, &body, NULL, err) < 0)
		return afs_error_result(err);
	return afs_pin_parse(afs_bytes_of(body), ret) ? 0
						      : afs_fail(err, EBADMSG, "the pin %s is damaged", key);
}

static int check_pin(void *arg, size_t index, struct afs_error *err)
{
	struct check *check = arg;
	const char *key = check->pins->pdata[index];
	struct afs_commit_id pinned;
	int rc = g_str_has_suffix(key, "/") ? 0 : read_pin(check->store, key, &pinned, err);

	return rc == 0 || rc == -ENOENT ? 0 : report_or_fail(check, 0, err);
}

static int check_pins(struct check *check, struct afs_error *err)
{
	g_clear_pointer(&check->pins, g_ptr_array_unref);
	return afs_pins_list(check->store, check->session->id, &check->pins, err)
		       ?: afs_parallel(check->pins->len, PINS_AT_ONCE, check_pin, check, err);
}

static int check_origin(struct check *check, struct afs_error *err)
{
	const struct afs_origin *origin = &check->head.commit->origin;
	struct afs_commit_id pinned = { 0 };

	if (!*origin->session)
		return 0;

	g_autofree char *key = afs_pin_key(origin->session, check->session->id, origin->pin_epoch);
	int rc = read_pin(check->store, key, &pinned, err);

	if (rc == -ENOENT || (rc == 0 && (pinned.number != origin->commit.number ||
					  !afs_id_equal(pinned.id, origin->commit.id))))
		rc = afs_fail(err, EBADMSG,
			      "the pin %s is %s, so nothing protects what this fork shares with %s", key,
			      rc ? "missing" : "for another commit", origin->session);
	return rc < 0 ? report_or_fail(check, 0, err) : 0;
}

static void check_snapshots(struct check *check)
{
	const struct afs_entry *head = check->head.commit;

	for (guint i = 0; i < head->snapshots->len; i++) {
		const struct afs_snapshot *snapshot = &g_array_index(head->snapshots, struct afs_snapshot, i);
		g_autofree char *message =
			g_strdup_printf("the commit of snapshot %s is not retained", snapshot->name);

		if (!afs_history_find_number(head, snapshot->commit))
			report(check, 0, NULL, message);
	}
}

/* One that was asked for by name must at least have forks that use its data. */
static int check_deleted(struct check *check, struct afs_error *err)
{
	if (!check->fsck->config->sessions)
		return 0;
	if (check_pins(check, err) < 0)
		return afs_error_result(err);
	check->session->deleted = check->pins->len > 0;
	return check->session->deleted ? 0 : afs_fail_no_session(err, check->store, check->session->id);
}

static int check_log(struct check *check, struct afs_error *err)
{
	struct afs_fsck_session *session = check->session;
	g_autofree char *log = afs_session_prefix(session->id, "log");

	g_hash_table_remove_all(check->known);
	g_ptr_array_set_size(session->problems, 0);
	*session = (struct afs_fsck_session){ .id = session->id, .problems = session->problems };
	if (afs_session_id_check(session->id, err) < 0 ||
	    afs_head_read(check->store, session->id, &check->head, err) < 0)
		return report_or_fail(check, 0, err);

	const struct afs_entry *head = check->head.commit;

	if (!head)
		return check_deleted(check, err);
	session->commit = afs_history_newest(head)->commit.number;
	session->commits = head->retained->len;
	session->inodes = head->state.usage.inodes;
	session->bytes = head->state.usage.bytes;
	check_snapshots(check);
	if (afs_store_list(check->store,
			   &(struct afs_list){ .prefix = log, .visit = note_opening, .arg = check },
			   err) < 0 ||
	    check_pins(check, err) < 0 || check_origin(check, err) < 0)
		return afs_error_result(err);
	return afs_parallel(head->retained->len + 1, COMMITS_AT_ONCE, check_commit, check, err);
}

/* Whether the session has since dropped a commit that was checked, which may then have been collected. */
static bool is_outdated(const struct check *check)
{
	const struct afs_entry *checked = check->head.commit;
	AFS_AUTO_HEAD now = { 0 };
	struct afs_error ignored;

	if (!checked || afs_head_read(check->store, check->session->id, &now, &ignored) < 0)
		return false;
	for (guint i = 0; now.commit && i < checked->retained->len; i++)
		if (!afs_history_find_number(
			    now.commit,
			    g_array_index(checked->retained, struct afs_retained, i).commit.number))
			return true;
	return !now.commit;
}

static int check_session(void *arg, size_t index, struct afs_error *err)
{
	struct fsck *fsck = arg;
	g_autoptr(GHashTable) openings = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) known = g_hash_table_new(hash_problem, problems_equal);
	struct check check = { .fsck = fsck,
			       .store = fsck->config->store,
			       .session = fsck->sessions->pdata[index],
			       .openings = openings,
			       .known = known };
	struct afs_reach_visitor blame = { report_damaged_object, report_damaged_object, pass_over, &check };
	AFS_AUTO(afs_reach) *own_reach = fsck->reach ? NULL : afs_reach_new(fsck->reader, &blame);

	check.reach = fsck->reach ?: own_reach;

	int rc = check_log(&check, err);

	for (int attempt = 1;
	     rc == 0 && check.session->problems->len && attempt < ATTEMPTS && is_outdated(&check);
	     attempt++) {
		/* The old one would pass over the pages that it has seen, and so miss their damage. */
		AFS_AUTO(afs_reach) *fresh = fsck->reach ? NULL : afs_reach_new(fsck->reader, &blame);

		check.reach = fsck->reach ?: fresh;
		rc = check_log(&check, err);
	}
	afs_head_clear(&check.head);
	g_clear_pointer(&check.pins, g_ptr_array_unref);
	g_ptr_array_sort(check.session->problems, compare_problems);
	return rc;
}

static void add_session(GPtrArray *sessions, const char *id)
{
	struct afs_fsck_session *session = g_new0(struct afs_fsck_session, 1);

	session->id = g_strdup(id);
	session->problems = g_ptr_array_new_with_free_func(problem_free);
	g_ptr_array_add(sessions, session);
}

static int add_listed_session(void *arg, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
			      struct afs_error *err G_GNUC_UNUSED)
{
	g_autofree char *id = g_path_get_basename(key);

	if (g_str_has_suffix(key, "/") && strlen(key) > strlen(AFS_SESSIONS_PREFIX) &&
	    afs_session_id_is_valid(id))
		add_session(arg, id);
	return 0;
}

/* By their folders, since a session may have lost its live object. */
static int choose_sessions(const struct afs_fsck_config *config, GPtrArray *sessions, struct afs_error *err)
{
	struct afs_list all = { .prefix = AFS_SESSIONS_PREFIX,
				.directories = true,
				.visit = add_listed_session,
				.arg = sessions };

	if (!config->sessions)
		return afs_store_list(config->store, &all, err);
	for (const char *const *id = config->sessions; *id; id++)
		add_session(sessions, *id);
	return 0;
}

int afs_fsck(const struct afs_fsck_config *config, GPtrArray **ret, struct afs_error *err)
{
	g_autoptr(GPtrArray) sessions = g_ptr_array_new_with_free_func(session_free);
	AFS_AUTO(afs_reader) *reader =
		afs_reader_new(config->store, config->read_data ? NULL : config->cache, 0, READER_BYTES);
	AFS_AUTO(afs_fsck_objects) *objects = afs_fsck_objects_new();
	struct fsck fsck = { config, reader, objects, NULL, sessions };
	AFS_AUTO(afs_reach) *reach = afs_reach_new(
		reader, &(struct afs_reach_visitor){ gather_page, gather_frame, pass_over, &fsck });

	fsck.reach = reach;
	if (choose_sessions(config, sessions, err) < 0 ||
	    afs_parallel(sessions->len, SESSIONS_AT_ONCE, check_session, &fsck, err) < 0)
		return afs_error_result(err);

	int damaged = afs_fsck_objects_check(objects, config->store, err);

	fsck.reach = NULL;
	if (damaged < 0 ||
	    (damaged && afs_parallel(sessions->len, SESSIONS_AT_ONCE, check_session, &fsck, err) < 0))
		return afs_error_result(err);
	for (guint i = sessions->len; i-- > 0;) {
		const struct afs_fsck_session *session = sessions->pdata[i];

		if (!session->commits && !session->problems->len && !session->deleted)
			g_ptr_array_remove_index(sessions, i);
	}
	*ret = g_steal_pointer(&sessions);
	return 0;
}
