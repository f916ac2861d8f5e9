/* diff. It works on the session, so its sandbox need not be running. */
#include <inttypes.h>

#include "host/comparison.h"
#include "protocol/handlers.h"
#include "protocol/patch_windows.h"
#include "protocol/results.h"

#define STAT_FILES_MAX 500 /* in a page */

static int take_paths(const struct afs_tool_call *call, GStrv *ret, struct afs_error *err)
{
	const json_t *given = json_object_get(call->args, "paths");
	size_t count = json_array_size(given);
	g_autofree const char **paths = g_new(const char *, count + 1);

	for (size_t i = 0; i < count; i++) {
		paths[i] = json_string_value(json_array_get(given, i));
		if (g_str_has_prefix(paths[i], AFS_SANDBOX_WORKDIR "/"))
			paths[i] += strlen(AFS_SANDBOX_WORKDIR "/");
	}
	return afs_comparison_paths(paths, count, ret, err);
}

static int compare(const struct afs_tool_call *call, struct afs_comparison **ret, struct afs_error *err)
{
	struct afs_ref_name refs[2] = { { .at = afs_tool_text(call, "from") },
					{ .at = afs_tool_text(call, "to") } };
	g_auto(GStrv) paths = NULL;

	for (size_t side = 0; side < 2; side++)
		g_strlcpy(refs[side].session, call->sandbox_id, sizeof(refs[side].session));
	/* Either side may name a command whose commit is still on its way. */
	if (take_paths(call, &paths, err) < 0 || afs_host_sync(call->host, call->sandbox_id, err) < 0)
		return afs_error_result(err);
	if (afs_comparison_open(call->host, refs, paths, afs_tool_flag(call, "include_ignored"), ret, err) ==
	    0)
		return 0;
	afs_tool_explain_point(call, refs[1].at, err);
	return afs_tool_explain_point(call, refs[0].at, err);
}

static json_t *commit_of(struct afs_workspace *side)
{
	return json_sprintf("%" PRIu64, afs_workspace_status(side).commit);
}

static json_t *summarise(const struct afs_comparison *comparison)
{
	return json_pack("{s:o, s:o, s:i, s:i}", "from", commit_of(comparison->sides[0]), "to",
			 commit_of(comparison->sides[1]), "files_changed",
			 (int)comparison->changes->list->len, "paths_left_out",
			 (int)comparison->changes->omitted->len);
}

static int make_patch(const struct afs_comparison *comparison, struct afs_patch_request request,
		      struct afs_error *err)
{
	request.before = comparison->sides[0];
	request.after = comparison->sides[1];
	request.bytes_max = AFS_COMPARISON_BYTES_DEFAULT;

	int rc = afs_patch_make(&request, err);

	return rc == -EFBIG ? afs_wrap(err, "name fewer files in paths") : rc;
}

static json_t *describe_change(const struct afs_change *change, const struct afs_line_counts *counts)
{
	g_autoptr(json_t) all = afs_change_to_json(change, counts);
	json_t *shown = afs_tool_pick(
		all, (const char *[]){ "path", "kind", "lines_added", "lines_deleted", "binary", NULL });

	if (change->kind == AFS_CHANGE_RENAMED)
		json_object_set_new(shown, "old_path", afs_json_text(change->old.path));
	return shown;
}

/* Reads only the page's own files. */
static int page_of_counts(const struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	AFS_AUTO(afs_comparison) *comparison = NULL;

	if (compare(call, &comparison, err) < 0)
		return afs_error_result(err);

	const GArray *all = comparison->changes->list;
	guint first = (guint)MIN(afs_tool_integer(call, "offset"), all->len);
	guint next = MIN(first + STAT_FILES_MAX, all->len);
	g_autoptr(GArray) page = g_array_new(FALSE, FALSE, sizeof(struct afs_change));
	struct afs_line_counts counts[STAT_FILES_MAX] = { 0 };

	for (guint i = first; i < next; i++)
		g_array_append_val(page, g_array_index(all, struct afs_change, i));
	if (make_patch(comparison,
		       (struct afs_patch_request){ .changes = &(struct afs_changes){ .list = page },
						   .counts = counts },
		       err) < 0)
		return afs_error_result(err);

	json_t *list = json_array();

	for (guint i = 0; i < page->len; i++)
		json_array_append_new(
			list, describe_change(&g_array_index(page, struct afs_change, i), &counts[i]));
	*ret = json_pack("{s:o, s:i, s:b}", "changes", list, "next_offset", (int)next, "eof",
			 next == all->len);
	json_object_update_new(*ret, summarise(comparison));
	return 0;
}

/* ends has "from" and "to". A session never uses a number twice, so with numbers this names one patch. */
static json_t *key_of(const struct afs_tool_call *call, const json_t *ends)
{
	return json_pack("[s, s?, s?, o?, b]", call->sandbox_id, afs_json_string(ends, "from"),
			 afs_json_string(ends, "to"), json_deep_copy(json_object_get(call->args, "paths")),
			 afs_tool_flag(call, "include_ignored"));
}

/* A first page always asks the store, which may have lost the session since. */
static struct afs_patch_window *take_window(const struct afs_tool_call *call, const json_t *ends)
{
	g_autoptr(json_t) key = key_of(call, ends);
	uint64_t offset = (uint64_t)afs_tool_integer(call, "offset");

	return offset ? afs_patch_windows_take(call->patches, key, offset,
					       (uint64_t)afs_tool_integer(call, "limit"))
		      : NULL;
}

static bool put_line(void *window, G_GNUC_UNUSED enum afs_patch_line kind, struct afs_bytes line)
{
	afs_patch_window_add(window, line);
	afs_patch_window_add(window, afs_bytes_of_text("\n"));
	return true;
}

/* A call that does not give both commits' numbers has to look them up first. */
static int open_window(const struct afs_tool_call *call, struct afs_patch_window **ret, struct afs_error *err)
{
	AFS_AUTO(afs_comparison) *comparison = NULL;

	if (compare(call, &comparison, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) summary = summarise(comparison);
	AFS_AUTO(afs_patch_window) *window = take_window(call, summary);

	if (!window) {
		window = afs_patch_window_new(key_of(call, summary), json_incref(summary),
					      (uint64_t)afs_tool_integer(call, "offset"));
		if (make_patch(comparison,
			       (struct afs_patch_request){
				       .changes = comparison->changes, .put = put_line, .arg = window },
			       err) < 0)
			return afs_error_result(err);
	}
	*ret = g_steal_pointer(&window);
	return 0;
}

static int page_of_patch(const struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	AFS_AUTO(afs_patch_window) *window = take_window(call, call->args);

	if (!window && open_window(call, &window, err) < 0)
		return afs_error_result(err);

	struct afs_excerpt page = { .offset = (uint64_t)afs_tool_integer(call, "offset"),
				    .total = window->total };
	uint64_t skipped = page.offset - window->start;

	if (skipped < window->bytes->len)
		page.bytes = afs_bytes_at(
			window->bytes->data + skipped,
			MIN(window->bytes->len - skipped, (uint64_t)afs_tool_integer(call, "limit")));
	*ret = afs_tool_page(call, "patch", page);
	json_object_update_new(*ret, json_deep_copy(window->summary));
	if (!json_is_true(json_object_get(*ret, "eof")))
		afs_patch_windows_keep(call->patches, g_steal_pointer(&window));
	return 0;
}

int afs_tool_diff(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	return (afs_tool_flag(call, "stat") ? page_of_counts : page_of_patch)(call, ret, err);
}
