/* agentfs diff: what to compare. diff_output.c prints it. */
#include <stdlib.h>

#include "diff_output.h"
#include "workspace/history.h"

static bool stat_only, name_status, nul_ended, all;
static const char *color = "auto";
static uint64_t max_size = AFS_COMPARISON_BYTES_DEFAULT;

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

static int parse_paths(const struct invocation *invocation, GStrv *ret, struct afs_error *err)
{
	const char *const *operands = (const char *const *)invocation->operands->pdata;
	guint count = invocation->operands_after_dashes;

	return afs_comparison_paths(operands + invocation->operands->len - count, count, ret, err);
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

static int print_changes(const struct invocation *invocation, const struct afs_ref_name *refs,
			 const struct afs_comparison *comparison, struct diff_style *style,
			 struct afs_error *err)
{
	const struct afs_changes *changes = comparison->changes;
	g_autofree struct afs_line_counts *counts =
		stat_only ? g_new0(struct afs_line_counts, changes->list->len + 1) : NULL;
	struct afs_patch_request request = { .before = comparison->sides[0],
					     .after = comparison->sides[1],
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
				json_sprintf("%s@%" G_GUINT64_FORMAT, refs[side].session,
					     afs_workspace_status(comparison->sides[side]).commit));
		print_json(report);
	} else if (stat_only) {
		print_stat(changes, counts, style);
	} else if (name_status) {
		print_name_status(changes, nul_ended && !style->terminal);
	}
	print_remarks(changes);
	return 0;
}

static int run_diff(struct invocation *invocation)
{
	AFS_AUTO(afs_host) *host = NULL;
	g_auto(GStrv) paths = NULL;
	AFS_AUTO(afs_comparison) *comparison = NULL;
	struct afs_ref_name refs[2];
	struct diff_style style;
	struct afs_error err;

	if (parse_refs(invocation, refs, &err) < 0 || parse_paths(invocation, &paths, &err) < 0 ||
	    choose_style(invocation, &style, &err) < 0)
		return report_usage(&err, "agentfs diff", EXIT_USAGE);
	if (open_host(&invocation->settings, true, &host, &err) < 0)
		return report_failure(&err);
	if (afs_comparison_open(host, refs, paths, all, &comparison, &err) < 0 ||
	    print_changes(invocation, refs, comparison, &style, &err) < 0)
		return report_error(&err, EXIT_FAILURE);
	return EXIT_SUCCESS;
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
