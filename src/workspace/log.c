#include "workspace/log.h"

#include <inttypes.h>

#include "workspace/history.h"

#define LIST_LIMIT 8 /* room for strays, such as a folder marker that a console made */
#define HEAD_ATTEMPTS 8

struct newest {
	uint64_t number, keys;
	int64_t modified_ms;
};

static int note_key(void *arg, const char *key, const struct afs_object_info *info,
		    struct afs_error *err G_GNUC_UNUSED)
{
	struct newest *newest = arg;
	uint64_t number;

	newest->keys++;
	if (afs_log_key_parse(key, &number) && number > newest->number) {
		newest->number = number;
		newest->modified_ms = info->modified_ms;
	}
	return 0;
}

int afs_log_newest(struct afs_store *store, const char *session, uint64_t *ret_number,
		   int64_t *ret_modified_ms, struct afs_error *err)
{
	g_autofree char *prefix = afs_session_prefix(session, "log");
	struct newest newest = { 0 };
	struct afs_list list = { .prefix = prefix, .limit = LIST_LIMIT, .visit = note_key, .arg = &newest };

	if (afs_store_list(store, &list, err) < 0)
		return afs_error_result(err);
	if (!newest.number && newest.keys == LIST_LIMIT)
		return afs_fail(err, EBADMSG, "%s in %s holds objects that agentfs did not write", prefix,
				store->url);
	*ret_number = newest.number;
	if (ret_modified_ms)
		*ret_modified_ms = newest.modified_ms;
	return 0;
}

int afs_log_read_entry(struct afs_store *store, const char *session, uint64_t number, struct afs_entry **ret,
		       struct afs_error *err)
{
	g_autofree char *key = afs_log_key(session, number);
	g_autoptr(GBytes) stored = NULL;
	AFS_AUTO(afs_entry) *entry = NULL;

	if (afs_store_get(store, key, &(struct afs_get){ .length = AFS_OBJECT_MAX }, &stored, NULL, err) <
	    0) {
		if (err->code != ENOENT)
			return afs_error_result(err);
		return afs_fail(err, ESTALE, "commit %" PRIu64 " of session %s is not in %s", number, session,
				store->url);
	}
	if (afs_entry_decode(stored, &entry, err) < 0)
		return afs_wrap(err, "%s in %s", key, store->url);
	if (entry->self.number != number)
		return afs_fail(err, EBADMSG, "%s in %s holds another entry", key, store->url);
	*ret = g_steal_pointer(&entry);
	return 0;
}

int afs_log_read_commit(struct afs_store *store, const char *session, struct afs_commit_id commit,
			struct afs_entry **ret, struct afs_error *err)
{
	AFS_AUTO(afs_entry) *entry = NULL;

	if (afs_log_read_entry(store, session, commit.number, &entry, err) < 0)
		return afs_error_result(err);
	g_assert(entry);
	if (!afs_id_equal(entry->self.id, commit.id) || !afs_entry_has_manifest(entry))
		return afs_fail(err, ESTALE, "commit %" PRIu64 " of session %s has been collected",
				commit.number, session);
	*ret = g_steal_pointer(&entry);
	return 0;
}

void afs_head_clear(struct afs_head *head)
{
	g_clear_pointer(&head->newest, afs_entry_unref);
	g_clear_pointer(&head->commit, afs_entry_unref);
}

void afs_head_assign(struct afs_head *to, const struct afs_head *from)
{
	afs_head_clear(to);
	to->newest = from->newest ? afs_entry_ref(from->newest) : NULL;
	to->commit = from->commit ? afs_entry_ref(from->commit) : NULL;
	to->modified_ms = from->modified_ms;
}

static int read_head_once(struct afs_store *store, const char *session, struct afs_head *head,
			  struct afs_error *err)
{
	uint64_t number = 0;

	if (afs_log_newest(store, session, &number, &head->modified_ms, err) < 0)
		return afs_error_result(err);
	/* A number passes to another entry only after a collection, which leaves a newer one. */
	if (head->newest && head->newest->self.number == number)
		return 0;
	afs_head_clear(head);
	if (!number)
		return 0;
	if (afs_log_read_entry(store, session, number, &head->newest, err) < 0)
		return afs_error_result(err);
	if (afs_entry_has_manifest(head->newest))
		head->commit = afs_entry_ref(head->newest);
	else if (head->newest->kind == AFS_ENTRY_OPENING && head->newest->base.number)
		return afs_log_read_commit(store, session, head->newest->base, &head->commit, err);
	return 0;
}

int afs_head_refresh(struct afs_store *store, const char *session, struct afs_head *head,
		     struct afs_error *err)
{
	int rc = -ESTALE;

	/* A collector may delete what was the newest entry when we listed. */
	for (int attempt = 0; rc == -ESTALE && attempt < HEAD_ATTEMPTS; attempt++) {
		rc = read_head_once(store, session, head, err);
		if (rc < 0)
			afs_head_clear(head);
	}
	return rc;
}

int afs_head_read(struct afs_store *store, const char *session, struct afs_head *head, struct afs_error *err)
{
	afs_head_clear(head);
	return afs_head_refresh(store, session, head, err);
}

int afs_fail_no_session(struct afs_error *err, const struct afs_store *store, const char *session)
{
	return afs_fail(err, ENOENT, "there is no session %s in %s: agentfs ls lists them", session,
			store->url);
}

int afs_fail_not_retained(struct afs_error *err, const char *session, const char *at)
{
	if (g_strcmp0(at, AFS_BASE_SNAPSHOT) == 0)
		return afs_fail(err, ENOENT,
				"session %s has no base, since it was neither imported nor forked: agentfs "
				"snapshot %s base makes one",
				session, session);
	return afs_fail(err, ENOENT,
			"session %s retains no commit or snapshot \"%s\": agentfs log lists them", session,
			at);
}

int afs_head_read_existing(struct afs_store *store, const char *session, struct afs_head *head,
			   struct afs_error *err)
{
	if (afs_session_id_check(session, err) < 0 || afs_head_read(store, session, head, err) < 0)
		return afs_error_result(err);
	return head->commit ? 0 : afs_fail_no_session(err, store, session);
}

int afs_log_resolve(struct afs_store *store, const char *session, const struct afs_head *head, const char *at,
		    struct afs_entry **ret, struct afs_error *err)
{
	const struct afs_retained *newest = afs_history_newest(head->commit);
	const struct afs_retained *item = at ? afs_history_find(head->commit, at) : newest;

	if (!item)
		return afs_fail_not_retained(err, session, at);
	if (item != newest)
		return afs_log_read_commit(store, session, item->commit, ret, err);
	*ret = afs_entry_ref(head->commit);
	return 0;
}

int afs_log_create(struct afs_store *store, const char *session, struct afs_commit_id self, GBytes *stored,
		   struct afs_error *err)
{
	g_autofree char *key = afs_log_key(session, self.number);
	g_autoptr(GBytes) found = NULL;
	int rc = afs_store_put(store, key, afs_bytes_of(stored), &(struct afs_put){ .create_only = true },
			       NULL, err);

	if (rc != -EEXIST)
		return rc;

	/* It may be ours, from an attempt whose reply was lost. The header holds our random id. */
	rc = afs_store_get(store, key, &(struct afs_get){ .length = AFS_ENTRY_HEADER_SIZE }, &found, NULL,
			   err);
	if (rc == -ENOENT)
		return afs_fail(err, EAGAIN, "%s in %s changed while it was written", key, store->url);
	if (rc < 0)
		return rc;
	if (afs_bytes_compare(afs_bytes_of(found),
			      afs_bytes_at(g_bytes_get_data(stored, NULL), AFS_ENTRY_HEADER_SIZE)))
		return afs_fail(err, EEXIST, "another writer has opened session %s", session);
	return 0;
}
