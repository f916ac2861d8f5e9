#include "workspace/sessions.h"

#include "base/parallel.h"
#include "workspace/history.h"
#include "workspace/lease.h"
#include "workspace/marks.h"

#define READERS 32

struct listing {
	struct afs_store *store;
	GArray *sessions;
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

static int compare_id(const void *id, const void *session)
{
	return strcmp(id, ((const struct afs_session_summary *)session)->id);
}

static int add_mark(void *arg, const char *key, const struct afs_object_info *info,
		    struct afs_error *err G_GNUC_UNUSED)
{
	const GArray *sessions = arg;
	char id[AFS_SESSION_ID_MAX + 1];
	enum afs_mark mark;
	struct afs_session_summary *session =
		afs_mark_key_parse(key, id, &mark)
			? bsearch(id, sessions->data, sessions->len, sizeof(*session), compare_id)
			: NULL;

	if (session) {
		session->kept |= mark == AFS_MARK_KEPT;
		session->tiered |= mark == AFS_MARK_TIERED && info->modified_ms > session->accessed_ms;
	}
	return 0;
}

static int read_marks(struct afs_store *store, GArray *sessions, struct afs_error *err)
{
	struct afs_list marks = { .prefix = AFS_MARKS_PREFIX, .visit = add_mark, .arg = sessions };

	return sessions->len ? afs_store_list(store, &marks, err) : 0;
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
	struct listing listing = { store, sessions };

	g_array_set_clear_func(sessions, summary_clear);
	if (afs_store_list(
		    store,
		    &(struct afs_list){ .prefix = AFS_LIVE_PREFIX, .visit = add_session, .arg = &listing },
		    err) < 0 ||
	    read_marks(store, sessions, err) < 0 ||
	    afs_parallel(details ? sessions->len : 0, READERS, read_details, &listing, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&sessions);
	return 0;
}
