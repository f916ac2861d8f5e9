#include "fs/session/command_commit.h"

#include <stdatomic.h>

#include "transfer/changes.h"
#include "workspace/commits.h"

enum {
	FILES_LISTED = 50,
	PATH_BYTES_LISTED = 1024,
};

struct afs_command_commits {
	struct afs_workspace *ws;
	struct afs_plain *plain;
	_Atomic uint64_t settled; /* the commit that the last success left nothing to do after */
	GMutex lock;
	struct afs_workspace *previous; /* lock */
};

struct afs_command_commits *afs_command_commits_new(struct afs_workspace *ws, struct afs_plain *plain)
{
	struct afs_command_commits *commits = g_new0(struct afs_command_commits, 1);

	commits->ws = ws;
	commits->plain = plain;
	commits->previous = afs_workspace_committed(ws);
	commits->settled = afs_workspace_status(ws).commit;
	return commits;
}

static void set_files(json_t *reply, const GArray *list)
{
	json_t *files = json_array();

	for (guint i = 0; list && i < MIN(list->len, FILES_LISTED); i++) {
		g_autofree char *path = g_strndup(afs_change_path(&g_array_index(list, struct afs_change, i)),
						  PATH_BYTES_LISTED);

		json_array_append_new(files, afs_json_text(path));
	}
	json_object_set_new(reply, "files_changed", json_integer(list ? list->len : 0));
	json_object_set_new(reply, "files", files);
}

/* They stay unknown if there are too many, or the earlier commit has been dropped. */
static void add_files(struct afs_command_commits *commits, json_t *reply)
{
	AFS_LOCKED(&commits->lock);
	AFS_AUTO(afs_workspace) *before = commits->previous;
	AFS_AUTO(afs_changes) *changes = NULL;
	struct afs_changes_request request = { .before = before,
					       .after = afs_workspace_committed(commits->ws),
					       .one_session = true };
	struct afs_error ignored;

	commits->previous = request.after;
	if (afs_changes_list_touched(&request, &changes, &ignored) == 0)
		set_files(reply, changes->list);
}

static int commit(struct afs_command_commits *commits, struct afs_call *call, const char *label,
		  json_t *reply, uint64_t *ret_number, struct afs_error *err)
{
	int rc = afs_workspace_commit_labelled(commits->ws, call, label, ret_number);

	if (rc < 0)
		return afs_call_result(call, rc, err);
	json_object_set_new(reply, "commit", json_integer((json_int_t)*ret_number));
	return 0;
}

int afs_command_commit(struct afs_command_commits *commits, struct afs_call *call, const char *label,
		       json_t *reply, struct afs_error *err)
{
	struct afs_workspace_status status = afs_workspace_status(commits->ws);
	uint64_t number = 0;

	if (status.unsaved_age_ms < 0 && !status.displaced && status.commit == commits->settled) {
		json_object_set_new(reply, "commit", json_integer((json_int_t)status.commit));
		set_files(reply, NULL);
		return 0;
	}
	if (commit(commits, call, label, reply, &number, err) < 0)
		return afs_error_result(err);
	add_files(commits, reply);

	int has_output = afs_plain_has_output(commits->plain, call);

	/* Publishing notes its copies in the tree, which would otherwise count as the next command's change.
	 */
	if (has_output < 0 || (has_output && afs_plain_publish(commits->plain, call) < 0))
		return afs_fail(err, call->err.code ?: EIO, "output/ was NOT published: %s", call->err.msg);
	if (has_output && (commit(commits, call, label, reply, &number, err) < 0 ||
			   afs_plain_check(commits->plain, AFS_PLAIN_OUTPUT, err) < 0))
		return afs_error_result(err);
	commits->settled = number;
	return 0;
}

void afs_command_commits_free(struct afs_command_commits *commits)
{
	if (!commits)
		return;
	afs_workspace_free(commits->previous);
	g_mutex_clear(&commits->lock);
	g_free(commits);
}
