/* The half of an import that runs where the session is open. */
#include <inttypes.h>

#include "host/edits.h"
#include "transfer/item_stream.h"
#include "workspace/history.h"

/* Under a mount, going back would also undo what its users have written meanwhile. */
static int undo(struct afs_edit *edit, uint64_t before)
{
	struct afs_error cause = edit->call.err;
	g_autofree char *at = g_strdup_printf("%" PRIu64, before);
	uint64_t previous = 0;

	if (!edit->observer && afs_workspace_rollback(edit->ws, &edit->call, at, NULL, &previous) == 0)
		return afs_fail(&edit->call.err, cause.code, "%s", cause.msg);
	return afs_fail(&edit->call.err, cause.code,
			"%.300s; the files before it are in, and 'agentfs rollback %s@%s' undoes that and "
			"all else since",
			cause.msg, edit->session, at);
}

static int commit(struct afs_edit *edit, json_t *reply)
{
	uint64_t base = 0;
	int rc = afs_workspace_sync_labelled(edit->ws, &edit->call, "import");

	if (rc < 0)
		return rc;

	uint64_t number = afs_workspace_status(edit->ws).commit;
	g_autofree char *at = g_strdup_printf("%" PRIu64, number);

	rc = afs_workspace_snapshot(edit->ws, &edit->call, AFS_BASE_SNAPSHOT, at, AFS_SNAPSHOT_CREATE, &base);
	json_object_update_new(reply,
			       json_pack("{s:I, s:b}", "commit", (json_int_t)number, "made_base", rc == 0));
	return rc == -EEXIST ? 0 : rc;
}

static json_t *describe(struct afs_ingest_counts counts)
{
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", "files", (json_int_t)counts.items[AFS_ITEM_FILE],
			 "directories", (json_int_t)counts.items[AFS_ITEM_DIRECTORY], "symlinks",
			 (json_int_t)counts.items[AFS_ITEM_SYMLINK], "hard_links",
			 (json_int_t)counts.items[AFS_ITEM_HARD_LINK], "bytes", (json_int_t)counts.bytes);
}

int afs_edit_import(struct afs_edit *edit, json_t *request, json_t *reply)
{
	json_int_t entries_max = 0;
	int fd = -1;

	if (json_unpack(request, "{s:i, s:I}", AFS_CONTROL_DESCRIPTOR, &fd, "entries_max", &entries_max) < 0)
		return afs_fail(&edit->call.err, EINVAL, "the request is malformed");

	struct afs_workspace_status status = afs_workspace_status(edit->ws);
	bool is_new = status.created && !edit->observer;
	/* The label makes the history keep it, however many commits the import takes. */
	int rc = afs_workspace_sync_labelled(edit->ws, &edit->call, is_new ? NULL : "before import");

	if (rc < 0)
		return rc;

	uint64_t before = afs_workspace_status(edit->ws).commit;
	AFS_AUTO(afs_ingest) *ingest = afs_ingest_new(edit->ws, &edit->call, edit->observer);

	rc = afs_item_stream_apply(fd, ingest, (uint64_t)entries_max, &edit->call);
	/* Whoever opened a new session for this discards it. */
	if (rc < 0)
		return is_new || !afs_ingest_total(ingest) ? rc : undo(edit, before);
	json_object_update_new(reply, describe(afs_ingest_counts(ingest)));
	return commit(edit, reply);
}
