/* Commands on a session's commits. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli.h"
#include "host/session_log.h"
#include "workspace/fork.h"

static bool force, delete;

static int snapshot(const struct invocation *invocation, const struct afs_host *host,
		    const struct afs_ref_name *ref, struct afs_error *err)
{
	const char *name = invocation->operands->pdata[1];
	g_autoptr(json_t) request =
		json_pack("{s:s, s:o, s:s*, s:b, s:b}", "edit", "snapshot", "name", afs_json_text(name), "at",
			  ref->at, "force", force, "delete", delete);
	g_autoptr(json_t) reply = NULL;

	if (afs_host_edit(host, ref->session, false, request, &reply, err) < 0)
		return afs_error_result(err);
	if (invocation->json)
		print_json(reply);
	else
		print_line(delete ? "deleted %s@%s, which was commit %" PRIu64 : "%s@%s is commit %" PRIu64,
			   ref->session, name, count_of(reply, "commit"));
	return 0;
}

static int rollback(const struct invocation *invocation, const struct afs_host *host,
		    const struct afs_ref_name *ref, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s, s:s*}", "edit", "rollback", "at", ref->at);
	g_autoptr(json_t) reply = NULL;

	if (!ref->at)
		return afs_fail(err, EINVAL,
				"say what to go back to, as in %s@NAME or %s@NUMBER: agentfs log lists them",
				ref->session, ref->session);
	if (afs_host_edit(host, ref->session, false, request, &reply, err) < 0)
		return afs_error_result(err);
	if (invocation->json)
		print_json(reply);
	else
		print_line("session %s has the files of %s@%s; to undo this: agentfs rollback %s@%" PRIu64,
			   ref->session, ref->session, ref->at, ref->session,
			   count_of(reply, "previous_commit"));
	return 0;
}

static int report_forks(const struct invocation *invocation, const struct afs_fork_request *request,
			uint64_t commit, const struct afs_error *results, struct afs_error *err)
{
	json_t *made = json_array(), *failed = json_array();
	g_autoptr(json_t) report = json_pack(
		"{s:s, s:I, s:o, s:o, s:o}", "parent", request->parent.session, "commit", (json_int_t)commit,
		"store", afs_json_text(request->writer.store->url), "forks", made, "failed", failed);

	for (size_t i = 0; i < request->count; i++) {
		if (results[i].code)
			json_array_append_new(failed, json_pack("{s:s, s:o}", "session", request->children[i],
								"error", afs_json_text(results[i].msg)));
		else
			json_array_append_new(made, json_string(request->children[i]));
		if (results[i].code && request->count > 1)
			report_error(&results[i], 0);
		else if (!results[i].code && !invocation->json)
			print_line("forked %s from %s@%" PRIu64, request->children[i],
				   request->parent.session, commit);
	}
	if (invocation->json)
		print_json(report);
	if (!json_array_size(failed))
		return 0;
	if (request->count == 1)
		return afs_fail(err, results->code, "%s", results->msg);
	return afs_fail(err, EIO, "%zu of %zu forks failed", json_array_size(failed), request->count);
}

static int fork_session(const struct invocation *invocation, const struct afs_host *host,
			const struct afs_ref_name *ref, struct afs_error *err)
{
	struct afs_fork_request request = {
		.writer = { .store = host->store,
			    .cache = host->cache,
			    .contention.single_writer = host->settings->single_writer },
		.parent = *ref,
		.children = (const char *const *)invocation->operands->pdata + 1,
		.count = invocation->operands->len - 1,
	};
	g_autofree struct afs_error *results = g_new(struct afs_error, request.count);
	uint64_t commit = 0;

	if ((!ref->at && afs_host_sync(host, ref->session, err) < 0) ||
	    afs_fork_many(&request, &commit, results, err) < 0)
		return afs_error_result(err);
	return report_forks(invocation, &request, commit, results, err);
}

static void print_commit(const json_t *commit)
{
	const json_t *snapshots = json_object_get(commit, "snapshots");
	g_autoptr(GString) names = g_string_new(NULL);

	for (size_t i = 0; i < json_array_size(snapshots); i++)
		g_string_append_printf(names, "@%s ", json_string_value(json_array_get(snapshots, i)));
	print_line("%8" PRIu64 "  %-20s  %s%s", count_of(commit, "commit"), text_of(commit, "time"),
		   names->str, text_of(commit, "label"));
}

static int show_log(const struct invocation *invocation, const struct afs_host *host,
		    const struct afs_ref_name *ref, struct afs_error *err)
{
	g_autoptr(json_t) report = NULL;

	if (refuse_commit(ref, err) < 0)
		return afs_error_result(err);
	if (afs_session_log(host, ref->session, &report, err) < 0)
		return afs_error_result(err);

	const json_t *commits = json_object_get(report, "commits");

	if (invocation->json) {
		print_json(report);
		return 0;
	}
	print_line("%8s  %-20s  %s", "COMMIT", "TIME", "NOTES");
	for (size_t i = 0; i < json_array_size(commits); i++)
		print_commit(json_array_get(commits, i));
	if (json_is_string(json_object_get(report, "forked_from")))
		print_line("forked from %s", text_of(report, "forked_from"));
	return 0;
}

static int run_snapshot(struct invocation *invocation)
{
	return run_on_session(invocation, snapshot);
}

static int run_rollback(struct invocation *invocation)
{
	return run_on_session(invocation, rollback);
}

static int run_fork(struct invocation *invocation)
{
	return run_on_session(invocation, fork_session);
}

static int run_log(struct invocation *invocation)
{
	return run_on_session(invocation, show_log);
}

static const struct command_option snapshot_options[] = {
	{ "force", 'f', NULL, "move the name if it is taken", .flag = &force },
	{ "delete", 'd', NULL, "remove the name", .flag = &delete },
	{ 0 },
};

const struct command snapshot_command = {
	.name = "snapshot",
	.operands = "SESSION[@COMMIT] NAME",
	.operands_min = 2,
	.operands_max = 2,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = snapshot_options,
	.summary = "Name a session's state, and keep it for as long as the session",
	.run = run_snapshot,
};

const struct command rollback_command = {
	.name = "rollback",
	.operands = "SESSION@COMMIT",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Give a session the files of one of its commits or snapshots",
	.run = run_rollback,
};

const struct command fork_command = {
	.name = "fork",
	.operands = "SESSION[@COMMIT] NEW...",
	.operands_min = 2,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Make new sessions that start with a session's files",
	.run = run_fork,
};

const struct command log_command = {
	.name = "log",
	.operands = "SESSION",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "List the commits and snapshots that a session retains",
	.run = run_log,
};
