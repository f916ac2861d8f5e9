/* Entries that change a session's manifest and not its files. */
#include <inttypes.h>

#include "workspace/commits.h"
#include "workspace/history.h"
#include "workspace/sync.h"

struct naming {
	const char *name, *at;
	enum afs_snapshot_action action;
	uint64_t commit;
};

static int remove_name(struct afs_entry *draft, struct naming *naming, const char *session,
		       struct afs_error *err)
{
	for (guint i = 0; i < draft->snapshots->len; i++) {
		const struct afs_snapshot *snapshot =
			&g_array_index(draft->snapshots, struct afs_snapshot, i);

		if (strcmp(snapshot->name, naming->name) != 0)
			continue;
		if (naming->action == AFS_SNAPSHOT_CREATE)
			return afs_fail(err, EEXIST,
					"session %s already has a snapshot %s, of commit %" PRIu64
					": --force moves it",
					session, naming->name, snapshot->commit);
		if (naming->action == AFS_SNAPSHOT_DELETE)
			naming->commit = snapshot->commit;
		g_array_remove_index(draft->snapshots, i);
		return 0;
	}
	if (naming->action == AFS_SNAPSHOT_DELETE)
		return afs_fail(err, ENOENT, "session %s has no snapshot %s", session, naming->name);
	return 0;
}

static int stage_snapshot(struct afs_workspace *ws, void *arg, struct afs_error *err)
{
	struct naming *naming = arg;
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(ws->writer, AFS_ENTRY_COMMIT);
	const struct afs_retained *item =
		naming->at ? afs_history_find(draft, naming->at) : afs_history_newest(draft);
	struct afs_snapshot snapshot = { .commit = item ? item->commit.number : 0 };

	if (!item)
		return afs_fail_not_retained(err, ws->config.session, naming->at);
	naming->commit = snapshot.commit;
	if (remove_name(draft, naming, ws->config.session, err) < 0)
		return afs_error_result(err);
	if (draft->snapshots->len >= AFS_SNAPSHOTS_MAX)
		return afs_fail(err, EMLINK, "session %s has %d snapshots, which is the limit: delete some",
				ws->config.session, AFS_SNAPSHOTS_MAX);
	g_strlcpy(snapshot.name, naming->name, sizeof(snapshot.name));
	if (naming->action != AFS_SNAPSHOT_DELETE)
		g_array_append_val(draft->snapshots, snapshot);
	afs_writer_stage(ws->writer, draft, NULL);
	return 0;
}

int afs_workspace_snapshot(struct afs_workspace *ws, struct afs_call *call, const char *name, const char *at,
			   enum afs_snapshot_action action, uint64_t *ret_commit)
{
	struct naming naming = { name, at, action, 0 };

	if (!afs_session_id_is_valid(name) || strlen(name) > AFS_SNAPSHOT_NAME_MAX ||
	    !name[strspn(name, "0123456789")])
		return afs_fail(&call->err, EINVAL,
				"'%s' cannot name a snapshot: use up to %d letters, digits, '.', '_' and "
				"'-', starting with a letter or digit, and not digits alone",
				name, AFS_SNAPSHOT_NAME_MAX);

	int rc = afs_workspace_sync(ws, call);

	if (rc == 0)
		rc = afs_saver_amend(ws, call, stage_snapshot, &naming);
	if (rc == 0)
		*ret_commit = naming.commit;
	return rc;
}

static int stage_keep(struct afs_workspace *ws, void *kept, struct afs_error *err G_GNUC_UNUSED)
{
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(ws->writer, AFS_ENTRY_COMMIT);

	draft->kept = *(bool *)kept;
	afs_writer_stage(ws->writer, draft, NULL);
	return 0;
}

int afs_workspace_keep(struct afs_workspace *ws, struct afs_call *call, bool kept)
{
	return afs_saver_amend(ws, call, stage_keep, &kept);
}
