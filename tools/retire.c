/* agentfs rm and agentfs keep. */
#include <inttypes.h>

#include "cli.h"
#include "lifecycle/purge.h"
#include "sandbox/audit/audit.h"
#include "sandbox/audit/command_log.h"

#define SURVIVORS_SHOWN 100

static bool purge, include_plain, undo;

static const struct command_option rm_options[] = {
	{ "purge", 0, NULL, "also delete output/ and this host's copies, and fail if anything survives",
	  .flag = &purge },
	{ "include-plain", 0, NULL, "also delete plain objects that the session never took in",
	  .flag = &include_plain },
	{ 0 },
};

static const struct command_option keep_options[] = {
	{ "undo", 0, NULL, "let the session expire again", .flag = &undo },
	{ 0 },
};

static void print_removal_json(const struct afs_host *host, const char *session,
			       const struct afs_retired *result, const GArray *survivors, const char *audit)
{
	json_t *list = json_array();
	g_autoptr(json_t) report = json_pack(
		"{s:s, s:o, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "session", session, "store",
		afs_json_text(host->store->url), "deleted", result->outcome != AFS_RETIRE_UNPUBLISHED,
		"objects", (json_int_t)result->deleted.objects, "bytes", (json_int_t)result->deleted.bytes,
		"plain_objects", (json_int_t)result->plain.objects, "plain_bytes",
		(json_int_t)result->plain.bytes, "forks", (json_int_t)result->pins, "bytes_left",
		(json_int_t)result->left.bytes, "survivors", list, "audit_log", afs_json_text(audit));

	for (guint i = 0; survivors && i < survivors->len; i++) {
		const struct afs_survivor *survivor = &g_array_index(survivors, struct afs_survivor, i);

		json_array_append_new(list, json_pack("{s:s, s:o}", "kind", survivor->kind, "name",
						      afs_json_text(survivor->name)));
	}
	print_json(report);
}

static void print_removal(const char *session, const struct afs_retired *result, const GArray *survivors,
			  const char *audit)
{
	g_autofree char *freed =
		g_format_size_full(result->deleted.bytes + result->plain.bytes, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *left = g_format_size_full(result->left.bytes, G_FORMAT_SIZE_IEC_UNITS);
	const char *what = result->outcome == AFS_RETIRE_DELETED       ? "is deleted"
			   : result->outcome == AFS_RETIRE_CLEARED     ? "was already deleted"
			   : result->outcome == AFS_RETIRE_UNPUBLISHED ? "is deleted but for output/"
								       : "never existed";

	print_line("session %s %s; freed %s; plain objects deleted: %" PRIu64, session, what, freed,
		   result->plain.objects);
	if (result->pins)
		print_line("%s stays until its forks are deleted (%" PRIu64 ")", left, result->pins);
	for (guint i = 0; survivors && i < MIN(survivors->len, SURVIVORS_SHOWN); i++) {
		const struct afs_survivor *survivor = &g_array_index(survivors, struct afs_survivor, i);

		print_line("survives: %s %s", survivor->kind, survivor->name);
	}
	if (survivors && survivors->len > SURVIVORS_SHOWN)
		print_line("and %u more, which --json lists", survivors->len - SURVIVORS_SHOWN);
	if (audit)
		print_line("its audit records, with commands and the start of their output, remain in %s",
			   audit);
}

static int remove_session(const struct invocation *invocation, const struct afs_host *host,
			  const struct afs_ref_name *ref, struct afs_error *err)
{
	g_autoptr(GArray) survivors = NULL;
	struct afs_retired result;

	if (refuse_commit(ref, err) < 0 ||
	    (purge ? afs_host_purge(host, ref->session, include_plain, &result, &survivors, err)
		   : afs_host_remove(host, ref->session, include_plain, &result, err)) < 0 ||
	    (purge && afs_logs_remove(host->settings->state_dir, ref->session, err) < 0))
		return afs_error_result(err);

	g_autofree char *audit = afs_audit_path(host->settings->state_dir, ref->session);

	if (access(audit, F_OK) < 0)
		g_clear_pointer(&audit, g_free);
	if (invocation->json)
		print_removal_json(host, ref->session, &result, survivors, audit);
	else
		print_removal(ref->session, &result, survivors, audit);
	if (result.outcome == AFS_RETIRE_UNPUBLISHED)
		return afs_fail(err, ENOTEMPTY,
				"session %s keeps its output/: %s. Export it, then use agentfs rm --purge",
				ref->session, result.note);
	if (survivors && survivors->len)
		return afs_fail(err, ENOTEMPTY,
				"session %s is NOT wholly purged: delete what survives, then purge it again",
				ref->session);
	return 0;
}

static int keep_session(const struct invocation *invocation, const struct afs_host *host,
			const struct afs_ref_name *ref, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s, s:b}", "edit", "keep", "kept", !undo);
	g_autoptr(json_t) reply = NULL;

	if (refuse_commit(ref, err) < 0 ||
	    afs_host_edit(host, ref->session, false, request, &reply, err) < 0 ||
	    afs_mark_set(host->store, ref->session, AFS_MARK_KEPT, !undo, err) < 0)
		return afs_error_result(err);
	if (invocation->json)
		print_json(reply);
	else
		print_line("session %s %s", ref->session,
			   undo ? "expires when it is idle" : "is kept, and never expires");
	return 0;
}

static int run_rm(struct invocation *invocation)
{
	return run_on_session(invocation, remove_session);
}

static int run_keep(struct invocation *invocation)
{
	return run_on_session(invocation, keep_session);
}

const struct command rm_command = {
	.name = "rm",
	.operands = "SESSION",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = rm_options,
	.summary = "Delete a session, but not its output/ or what its forks need",
	.run = run_rm,
};

const struct command keep_command = {
	.name = "keep",
	.operands = "SESSION",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = keep_options,
	.summary = "Exempt a session from expiry",
	.run = run_keep,
};
