/* snapshot, history and rollback. They work on the session, so its sandbox need not be running. */
#include "host/session_log.h"
#include "protocol/handlers.h"
#include "protocol/results.h"
#include "sandbox/exec/history.h"

int afs_tool_snapshot(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	const char *name = afs_tool_text(call, "name");
	g_autoptr(json_t) request = json_pack("{s:s, s:s, s:b}", "edit", "snapshot", "name", name, "force",
					      afs_tool_flag(call, "replace"));
	g_autoptr(json_t) reply = NULL;
	int rc = afs_host_edit(call->host, call->sandbox_id, false, request, &reply, err);

	if (rc == -EEXIST)
		return afs_fail(err, EEXIST, "there is a snapshot %s: choose another name, or set replace",
				name);
	if (rc == 0)
		*ret = afs_tool_pick(reply, (const char *[]){ "snapshot", "commit", NULL });
	return rc;
}

int afs_tool_history(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	AFS_AUTO(afs_exec_history) *audited = NULL;
	g_autoptr(json_t) log = NULL;
	const json_t *commands = NULL;
	struct afs_error unknown;

	if (afs_session_log(call->host, call->sandbox_id, &log, err) < 0)
		return afs_error_result(err);
	/* Commands that ran on another host have only their ids. */
	if (afs_exec_history_open(call->state_dir, call->sandbox_id, &audited, &unknown) == 0) {
		afs_exec_history_include_builtins(audited);
		commands = afs_exec_history_read(audited);
	}

	const json_t *all = json_object_get(log, "commits");
	size_t count = MIN(json_array_size(all), (size_t)afs_tool_integer(call, "limit"));
	json_t *commits = json_array();

	for (size_t i = 0; i < count; i++) {
		json_t *commit =
			afs_tool_pick(json_array_get(all, i),
				      (const char *[]){ "commit", "time", "label", "snapshots", NULL });
		const char *label = afs_json_string(commit, "label");

		json_object_set(commit, "command",
				json_object_get(json_object_get(commands, label), "command"));
		json_array_append_new(commits, commit);
	}
	*ret = json_pack("{s:o, s:O, s:b}", "commits", commits, "forked_from",
			 json_object_get(log, "forked_from"), "eof", count == json_array_size(all));
	return 0;
}

int afs_tool_rollback(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	const char *at = afs_tool_text(call, "to");
	g_autoptr(json_t) request = json_pack("{s:s, s:s}", "edit", "rollback", "at", at);
	g_autoptr(json_t) reply = NULL;

	/* The sync labels what is unsaved, so that the undo lasts as a command's does. */
	if (afs_host_sync(call->host, call->sandbox_id, err) < 0 ||
	    afs_host_edit(call->host, call->sandbox_id, false, request, &reply, err) < 0)
		return afs_tool_explain_point(call, at, err);
	*ret = afs_tool_pick(reply, (const char *[]){ "commit", "previous_commit", "output_error", NULL });
	json_object_update_new(
		*ret, json_pack("{s:b, s:o}", "durable", true, "undo",
				json_sprintf("%" JSON_INTEGER_FORMAT,
					     json_integer_value(json_object_get(reply, "previous_commit")))));
	return 0;
}
