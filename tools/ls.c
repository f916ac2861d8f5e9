#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "cli.h"
#include "workspace/sessions.h"

static bool long_form;

static const struct command_option options[] = {
	{ "long", 'l', NULL, "also show state, commit, files and size", .flag = &long_form },
	{ 0 },
};

static json_t *session_to_json(const struct afs_session_summary *session, bool details)
{
	g_autofree char *accessed = afs_time_format(session->accessed_ms);
	json_t *object = json_pack("{s:o, s:s, s:b, s:b}", "id", afs_json_text(session->id), "accessed",
				   accessed, "kept", session->kept, "tiered", session->tiered);

	if (session->problem)
		json_object_set_new(object, "problem", afs_json_text(session->problem));
	else if (details)
		json_object_update_new(object, json_pack("{s:b, s:I, s:I, s:I}", "in_use", session->in_use,
							 "commit", (json_int_t)session->commit, "inodes",
							 (json_int_t)session->inodes, "bytes",
							 (json_int_t)session->bytes));
	return object;
}

static void print_as_json(const struct afs_store *store, const GArray *sessions, bool details)
{
	json_t *list = json_array();
	g_autoptr(json_t) report =
		json_pack("{s:o, s:o}", "store", afs_json_text(store->url), "sessions", list);

	for (guint i = 0; i < sessions->len; i++)
		json_array_append_new(
			list,
			session_to_json(&g_array_index(sessions, struct afs_session_summary, i), details));
	print_json(report);
}

static char *format_details(const struct afs_session_summary *session)
{
	g_autofree char *size = g_format_size_full(session->bytes, G_FORMAT_SIZE_IEC_UNITS);

	if (session->problem)
		return g_strdup(session->problem);
	return g_strdup_printf("%-6s  %8" PRIu64 "  %8" PRIu64 "  %s", session->in_use ? "in use" : "idle",
			       session->commit, session->inodes, size);
}

static const char *format_lifecycle(const struct afs_session_summary *session)
{
	if (session->kept)
		return session->tiered ? "kept,tiered" : "kept";
	return session->tiered ? "tiered" : "-";
}

static void print_as_table(const GArray *sessions, bool details)
{
	int width = (int)strlen("SESSION");

	for (guint i = 0; i < sessions->len; i++)
		width = MAX(width, (int)strlen(g_array_index(sessions, struct afs_session_summary, i).id));
	print_line("%-*s  %-20s  %-11s  %s", width, "SESSION", "ACCESSED", "LIFECYCLE",
		   details ? "STATE     COMMIT     FILES  SIZE" : "");
	for (guint i = 0; i < sessions->len; i++) {
		const struct afs_session_summary *session =
			&g_array_index(sessions, struct afs_session_summary, i);
		g_autofree char *accessed = afs_time_format(session->accessed_ms);
		g_autofree char *rest = details ? format_details(session) : g_strdup("");

		print_line("%-*s  %-20s  %-11s  %s", width, session->id, accessed, format_lifecycle(session),
			   rest);
	}
}

static int run(struct invocation *invocation)
{
	AFS_AUTO(afs_store) *store = NULL;
	g_autoptr(GArray) sessions = NULL;
	struct afs_error err;

	if (open_store(&invocation->settings, true, &store, &err) < 0)
		return report_failure(&err);
	if (afs_sessions_list(store, long_form, &sessions, &err) < 0)
		return report_error(&err, EXIT_FAILURE);

	if (invocation->json) {
		print_as_json(store, sessions, long_form);
	} else if (sessions->len > 0) {
		print_as_table(sessions, long_form);
	} else {
		afs_error_set(&err, ENOENT, 0, "no sessions in %s", store->url);
		return report_error(&err, EXIT_SUCCESS);
	}
	return EXIT_SUCCESS;
}

const struct command ls_command = {
	.name = "ls",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "List the sessions in a store",
	.run = run,
};
