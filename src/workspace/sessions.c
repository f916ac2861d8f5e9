#include "workspace/sessions.h"

#include "base/parallel.h"
#include "workspace/history.h"
#include "workspace/lease.h"
#include "workspace/marks.h"

#define READERS 32

struct listing {
	struct afs_store *store;
	GArray *sessions;
	GHashTable *marks; /* key to time */
};

static void summary_clear(void *arg)
{
	struct afs_session_summary *session = arg;

	g_free(session->id);
	g_free(session->problem);
}

static int add_session(void *arg, const char *key, const struct afs_object_info *info,
		       struct afs_error *err G_GNUC_UNUSED)
{
	const struct listing *listing = arg;

	if (g_str_has_prefix(key, AFS_LIVE_PREFIX) &&
	    afs_session_id_is_valid(key + strlen(AFS_LIVE_PREFIX))) {
		struct afs_session_summary session = { .id = g_strdup(key + strlen(AFS_LIVE_PREFIX)),
						       .accessed_ms = info->modified_ms };

		g_array_append_val(listing->sessions, session);
	}
	return 0;
}

static int add_mark(void *arg, const char *key, const struct afs_object_info *info,
		    struct afs_error *err G_GNUC_UNUSED)
{
	const struct listing *listing = arg;

	g_hash_table_insert(listing->marks, g_strdup(key), g_memdup2(&info->modified_ms, sizeof(int64_t)));
	return 0;
}

static int list_one(void *arg, size_t index, struct afs_error *err)
{
	const struct listing *listing = arg;
	const struct afs_list lists[] = { { .prefix = AFS_LIVE_PREFIX, .visit = add_session, .arg = arg },
					  { .prefix = AFS_MARKS_PREFIX, .visit = add_mark, .arg = arg } };

	return afs_store_list(listing->store, &lists[index], err);
}

static const int64_t *marked_ms(const struct listing *listing, const char *session, enum afs_mark mark)
{
	g_autofree char *key = afs_mark_key(session, mark);

	return g_hash_table_lookup(listing->marks, key);
}

static void apply_marks(const struct listing *listing, struct afs_session_summary *session)
{
	const int64_t *tiered_ms = marked_ms(listing, session->id, AFS_MARK_TIERED);

	session->kept = marked_ms(listing, session->id, AFS_MARK_KEPT);
	session->tiered = tiered_ms && *tiered_ms > session->accessed_ms;
}

static int read_details(void *arg, size_t index, struct afs_error *err)
{
	const struct listing *listing = arg;
	struct afs_session_summary *session =
		&g_array_index(listing->sessions, struct afs_session_summary, index);
	AFS_AUTO_HEAD head = { 0 };
	struct afs_lease lease;
	int64_t left_ms = 0;

	if (afs_head_read(listing->store, session->id, &head, err) < 0 ||
	    afs_lease_time_left(listing->store, session->id, &head, &lease, &left_ms, err) < 0) {
		session->problem = g_strdup(err->msg);
		return 0;
	}
	session->in_use = left_ms > 0;
	if (head.commit) {
		session->kept = head.commit->kept;
		session->commit = afs_history_newest(head.commit)->commit.number;
		session->inodes = head.commit->state.usage.inodes;
		session->bytes = head.commit->state.usage.bytes;
	}
	return 0;
}

int afs_sessions_list(struct afs_store *store, bool details, GArray **ret, struct afs_error *err)
{
	g_autoptr(GArray) sessions = g_array_new(FALSE, FALSE, sizeof(struct afs_session_summary));
	g_autoptr(GHashTable) marks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct listing listing = { store, sessions, marks };

	g_array_set_clear_func(sessions, summary_clear);
	if (afs_parallel(2, 2, list_one, &listing, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < sessions->len; i++)
		apply_marks(&listing, &g_array_index(sessions, struct afs_session_summary, i));
	if (afs_parallel(details ? sessions->len : 0, READERS, read_details, &listing, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&sessions);
	return 0;
}
