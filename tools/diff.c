/* agentfs diff: what to compare. diff_output.c prints it. */
#include <stdlib.h>

#include "base/parallel.h"
#include "diff_output.h"
#include "transfer/base_rules.h"
#include "workspace/history.h"

static bool stat_only, name_status, nul_ended, all;
static const char *color = "auto";
static uint64_t max_size = 512 * AFS_MIB;

struct opening {
	const struct afs_host *host;
	struct afs_ref_name refs[2];
	struct afs_workspace **workspaces[2];
};

static int open_side(void *arg, size_t side, struct afs_error *err)
{
	const struct opening *opening = arg;

	return afs_host_read(opening->host, &opening->refs[side], opening->workspaces[side], err);
}

static int parse_refs(const struct invocation *invocation, struct afs_ref_name *refs, struct afs_error *err)
{
	int count = (int)invocation->operands->len - (int)invocation->operands_after_dashes;

	if (count < 1 || count > 2)
		return afs_fail(err, EINVAL, "diff takes one REF or two; paths go after --");
	if (afs_ref_name_parse(invocation->operands->pdata[0], &refs[0], err) < 0 ||
	    afs_ref_name_parse(invocation->operands->pdata[count - 1], &refs[1], err) < 0)
		return afs_error_result(err);
	if (count == 1)
		refs[0].at = AFS_BASE_SNAPSHOT;
	return 0;
}

/* *ret is NULL for the whole workspace. */
static int parse_paths(const struct invocation *invocation, GStrv *ret, struct afs_error *err)
{
	g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
	bool whole = !invocation->operands_after_dashes;

	for (guint i = invocation->operands->len - invocation->operands_after_dashes;
	     i < invocation->operands->len; i++) {
		const char *given = invocation->operands->pdata[i];
		g_auto(GStrv) names = g_strsplit(given, "/", 0);
		g_autofree char *path = g_canonicalize_filename(given, "/");

		if (!*given || *given == '/' || g_strv_contains((const char *const *)names, ".."))
			return afs_fail(err, EINVAL,
					"'%s': give a path from the top of the workspace, without ..", given);
		whole |= !path[1];
		g_strv_builder_add(paths, path + 1);
	}
	*ret = whole ? NULL : g_strv_builder_end(paths);
	return 0;
}

static int choose_style(const struct invocation *invocation, struct diff_style *ret, struct afs_error *err)
{
	bool terminal = isatty(STDOUT_FILENO);
	bool wanted = terminal && !*(g_getenv("NO_COLOR") ?: "") && g_strcmp0(g_getenv("TERM"), "dumb") != 0;

	if (!g_strv_contains((const char *const[]){ "auto", "always", "never", NULL }, color))
		return afs_fail(err, EINVAL, "--color is auto, always or never");
	if (name_status && (stat_only || invocation->json))
		return afs_fail(err, EINVAL, "--name-status goes with neither --stat nor --json");
	if (nul_ended && !name_status)
		return afs_fail(err, EINVAL, "-z needs --name-status");
	*ret = (struct diff_style){ .terminal = terminal,
				    .color = g_str_equal(color, "auto") ? wanted
									: g_str_equal(color, "always") };
	return 0;
}

static int print_changes(const struct invocation *invocation, const struct opening *opening,
			 const struct afs_changes *changes, struct diff_style *style, struct afs_error *err)
{
	g_autofree struct afs_line_counts *counts =
		stat_only ? g_new0(struct afs_line_counts, changes->list->len + 1) : NULL;
	struct afs_patch_request request = { .before = *opening->workspaces[0],
					     .after = *opening->workspaces[1],
					     .changes = changes,
					     .bytes_max = max_size,
					     .put = stat_only ? NULL : print_patch_line,
					     .arg = style,
					     .counts = counts };
	int rc = stat_only || !(name_status || invocation->json) ? afs_patch_make(&request, err) : 0;

	if (rc == -EFBIG)
		return afs_wrap(err, "name fewer paths, raise --max-size or use --name-status");
	if (rc < 0)
		return rc;
	if (invocation->json) {
		g_autoptr(json_t) report = changes_to_json(changes, counts);

		for (size_t side = 0; side < 2; side++)
			json_object_set_new(
				report, side ? "to" : "from",
				json_sprintf("%s@%" G_GUINT64_FORMAT, opening->refs[side].session,
					     afs_workspace_status(*opening->workspaces[side]).commit));
		print_json(report);
	} else if (stat_only) {
		print_stat(changes, counts, style);
	} else if (name_status) {
		print_name_status(changes, nul_ended && !style->terminal);
	}
	print_remarks(changes);
	return 0;
}

static int diff(const struct invocation *invocation, struct opening opening, GStrv paths,
		struct diff_style *style, struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *before = NULL;
	AFS_AUTO(afs_workspace) *after = NULL;

	opening.workspaces[0] = &before;
	opening.workspaces[1] = &after;
	if (afs_parallel(2, 2, open_side, &opening, err) < 0)
		return afs_error_result(err);

	AFS_AUTO(afs_base_rules) *rules = afs_base_rules_new(before);
	AFS_AUTO(afs_changes) *changes = NULL;
	struct afs_changes_request request = {
		.before = before,
		.after = after,
		.one_session = g_str_equal(opening.refs[0].session, opening.refs[1].session),
		.paths = (const char *const *)paths,
		.filter = all ? (struct afs_change_filter){ 0 } : afs_base_rules_filter(rules),
	};

	if (afs_changes_find(&request, &changes, err) < 0)
		return afs_error_result(err);
	return print_changes(invocation, &opening, changes, style, err);
}

static int run_diff(struct invocation *invocation)
{
	AFS_AUTO(afs_host) *host = NULL;
	g_auto(GStrv) paths = NULL;
	struct opening opening = { 0 };
	struct diff_style style;
	struct afs_error err;

	if (parse_refs(invocation, opening.refs, &err) < 0 || parse_paths(invocation, &paths, &err) < 0 ||
	    choose_style(invocation, &style, &err) < 0)
		return report_usage(&err, "agentfs diff", EXIT_USAGE);
	if (open_host(&invocation->settings, true, &host, &err) < 0)
		return report_error(&err, err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE);
	opening.host = host;
	return diff(invocation, opening, paths, &style, &err) < 0 ? report_error(&err, EXIT_FAILURE)
								  : EXIT_SUCCESS;
}

static const struct command_option options[] = {
	{ "stat", 0, NULL, "count each file's changed lines", .flag = &stat_only },
	{ "name-status", 0, NULL, "list the changed paths", .flag = &name_status },
	{ "null", 'z', NULL, "with --name-status: end each field with NUL, and quote nothing",
	  .flag = &nul_ended },
	{ "all", 'a', NULL, "include what the base's .gitignore files ignore", .flag = &all },
	{ "color", 0, "WHEN", "auto, always or never", .text = &color },
	{ "max-size", 0, "SIZE", "refuse to read more than this of changed files (512Mi)",
	  .size = &max_size },
	{ 0 },
};

const struct command diff_command = {
	.name = "diff",
	.operands = "REF [REF] [-- PATH...]",
	.operands_min = 1,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "Print what changed since a session's base, as a patch for git apply",
	.run = run_diff,
};
