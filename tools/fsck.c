#include <inttypes.h>
#include <stdlib.h>

#include "cli.h"
#include "lifecycle/fsck.h"

static bool read_data;

static const struct command_option options[] = {
	{ "data", 0, NULL, "read and check every byte, from the store and not the cache",
	  .flag = &read_data },
	{ 0 },
};

static json_t *session_to_json(const struct afs_fsck_session *session)
{
	json_t *problems = json_array();

	for (guint i = 0; i < session->problems->len; i++) {
		const struct afs_fsck_problem *problem = session->problems->pdata[i];

		json_array_append_new(
			problems,
			json_pack("{s:o, s:o, s:o}", "commit",
				  problem->commit ? json_integer((json_int_t)problem->commit) : json_null(),
				  "path", afs_json_text(problem->path), "message",
				  afs_json_text(problem->message)));
	}
	return json_pack("{s:s, s:b, s:b, s:I, s:I, s:I, s:I, s:o, s:b}", "id", session->id, "deleted",
			 session->deleted, "ok", !session->problems->len, "commit",
			 (json_int_t)session->commit, "commits", (json_int_t)session->commits, "inodes",
			 (json_int_t)session->inodes, "bytes", (json_int_t)session->bytes, "problems",
			 problems, "more_problems", session->more_problems);
}

static void print_session(const struct afs_fsck_session *session)
{
	g_autofree char *size = g_format_size_full(session->bytes, G_FORMAT_SIZE_IEC_UNITS);

	if (!session->problems->len && session->deleted) {
		print_line("%s: ok (deleted; checking its forks covers the data that they use)", session->id);
		return;
	}
	if (!session->problems->len) {
		print_line("%s: ok (commits %" PRIu64 ", files %" PRIu64 ", %s; data %s)", session->id,
			   session->commits, session->inodes, size, read_data ? "read" : "not read");
		return;
	}
	print_line("%s: DAMAGED", session->id);
	for (guint i = 0; i < session->problems->len; i++) {
		const struct afs_fsck_problem *problem = session->problems->pdata[i];
		g_autofree char *when =
			problem->commit && problem->commit != session->commit
				? g_strdup_printf(" (in the earlier commit %" PRIu64 ")", problem->commit)
				: g_strdup("");

		print_line("  %s%s%s%s", problem->path ?: "", problem->path ? ": " : "", problem->message,
			   when);
	}
	if (session->more_problems)
		print_line("  and more: only the first %d are shown", AFS_FSCK_PROBLEMS_MAX);
}

static int print_results(const struct afs_store *store, const GPtrArray *sessions, bool as_json)
{
	g_autoptr(json_t) list = json_array();
	bool ok = true;

	for (guint i = 0; i < sessions->len; i++) {
		const struct afs_fsck_session *session = sessions->pdata[i];

		ok &= !session->problems->len;
		if (as_json)
			json_array_append_new(list, session_to_json(session));
		else
			print_session(session);
	}

	g_autoptr(json_t) report = json_pack("{s:o, s:b, s:b, s:O}", "store", afs_json_text(store->url), "ok",
					     ok, "data", read_data, "sessions", list);

	if (as_json)
		print_json(report);
	else if (!sessions->len)
		print_line("no sessions in %s", store->url);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(struct invocation *invocation)
{
	struct afs_settings *settings = &invocation->settings;
	AFS_AUTO(afs_store) *store = NULL;
	AFS_AUTO(afs_cache) *cache = NULL;
	g_autoptr(GPtrArray) sessions = NULL;
	struct afs_error err;

	if (open_store(settings, true, &store, &err) < 0)
		return report_failure(&err);
	if (!read_data &&
	    afs_cache_open(settings->cache_dir, store->identity, settings->cache_size, &cache, &err) < 0)
		return report_error(&err, EXIT_FAILURE);

	struct afs_fsck_config config = { .store = store, .cache = cache, .read_data = read_data };

	if (invocation->operands->len > 0) {
		g_ptr_array_add(invocation->operands, NULL);
		config.sessions = (const char *const *)invocation->operands->pdata;
	}
	if (afs_fsck(&config, &sessions, &err) < 0)
		return report_failure(&err);
	return print_results(store, sessions, invocation->json);
}

const struct command fsck_command = {
	.name = "fsck",
	.operands = "[SESSION...]",
	.operands_max = UINT_MAX,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "Check sessions, by default all, and name the damaged files",
	.run = run,
};
