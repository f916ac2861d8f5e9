/* snapshot, history, rollback and diff. They work on the session, so its sandbox need not be running. */
#include <inttypes.h>

#include "host/comparison.h"
#include "host/session_log.h"
#include "protocol/handlers.h"
#include "protocol/results.h"
#include "sandbox/exec/history.h"
#include "workspace/history.h"
#include "workspace/log.h"

#define STAT_FILES_MAX 500 /* in a page */

static const struct afs_retained *commit_at(const struct afs_entry *head, guint index)
{
	return &g_array_index(head->retained, struct afs_retained, index);
}

/* A command's commits bear its id. Those without a label may be from its middle, so what it found is the
 * labelled one before. */
static const struct afs_retained *find_around(const struct afs_entry *head, const char *id, bool before)
{
	bool seen = false;
	guint labelled = 0;

	/* Further back there are gaps, and a snapshot would pass for the neighbour. */
	for (guint i = head->retained->len; *id && labelled < AFS_HISTORY_LABELLED && i-- > 0;) {
		const struct afs_retained *item = commit_at(head, i);
		bool own = g_str_equal(item->label, id);

		if (before ? seen && !own && (*item->label || afs_history_is_lasting(head, item)) : own)
			return item;
		seen |= own;
		labelled += *item->label != '\0';
	}
	return NULL;
}

/* Sets *ret to the number of the commit that point names. */
static int resolve(const struct afs_tool_call *call, const char *point, char **ret, struct afs_error *err)
{
	bool before = g_str_has_prefix(point, AFS_TOOL_BEFORE);
	const char *id = before || g_str_has_prefix(point, AFS_TOOL_AFTER) ? strchr(point, ':') + 1 : NULL;
	AFS_AUTO_HEAD head = { 0 };

	if (afs_host_sync(call->host, call->sandbox_id, err) < 0 ||
	    afs_head_read_existing(call->host->store, call->sandbox_id, &head, err) < 0)
		return afs_error_result(err);

	const struct afs_retained *item =
		id ? find_around(head.commit, id, before) : afs_history_find(head.commit, point);

	if (!item && id)
		return afs_fail(err, ENOENT,
				"command %s changed no file, or is not among the last %d that did: history "
				"lists the states that are kept",
				id, AFS_HISTORY_LABELLED - 1);
	if (!item)
		return afs_fail(err, ENOENT,
				"%s has no snapshot or commit \"%s\": history lists those it has",
				call->sandbox_id, point);
	*ret = g_strdup_printf("%" PRIu64, item->commit.number);
	return 0;
}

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
	g_autofree char *at = NULL;

	if (resolve(call, afs_tool_text(call, "to"), &at, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) request = json_pack("{s:s, s:s}", "edit", "rollback", "at", at);
	g_autoptr(json_t) reply = NULL;

	if (afs_host_edit(call->host, call->sandbox_id, false, request, &reply, err) < 0)
		return afs_error_result(err);
	*ret = afs_tool_pick(reply, (const char *[]){ "commit", "previous_commit", "output_error", NULL });
	json_object_update_new(
		*ret, json_pack("{s:b, s:o}", "durable", true, "undo",
				json_sprintf("%" JSON_INTEGER_FORMAT,
					     json_integer_value(json_object_get(reply, "previous_commit")))));
	return 0;
}

/* Keeps one page of a patch, and measures the rest. */
struct window {
	GByteArray *bytes;
	uint64_t start, end, total;
};

static void add_to_window(struct window *window, struct afs_bytes bytes)
{
	uint64_t from = MAX(window->start, window->total), to = MIN(window->end, window->total + bytes.size);

	if (from < to)
		g_byte_array_append(window->bytes, bytes.data + (from - window->total), (guint)(to - from));
	window->total += bytes.size;
}

static bool put_line(void *arg, G_GNUC_UNUSED enum afs_patch_line kind, struct afs_bytes line)
{
	add_to_window(arg, line);
	add_to_window(arg, afs_bytes_of_text("\n"));
	return true;
}

static json_t *page_of_counts(const struct afs_changes *changes, const struct afs_line_counts *counts,
			      uint64_t offset)
{
	json_t *list = json_array();
	uint64_t next = MIN(offset + STAT_FILES_MAX, changes->list->len);

	for (uint64_t i = offset; i < next; i++) {
		const struct afs_change *change = &g_array_index(changes->list, struct afs_change, i);
		g_autoptr(json_t) all = afs_change_to_json(change, &counts[i]);
		json_t *shown = afs_tool_pick(all, (const char *[]){ "path", "kind", "lines_added",
								     "lines_deleted", "binary", NULL });

		if (change->kind == AFS_CHANGE_RENAMED)
			json_object_set_new(shown, "old_path", afs_json_text(change->old.path));
		json_array_append_new(list, shown);
	}
	return json_pack("{s:o, s:I, s:b}", "changes", list, "next_offset", (json_int_t)next, "eof",
			 next == changes->list->len);
}

static int report_changes(const struct afs_tool_call *call, const struct afs_comparison *comparison,
			  json_t **ret, struct afs_error *err)
{
	const struct afs_changes *changes = comparison->changes;
	uint64_t offset = (uint64_t)afs_tool_integer(call, "offset");
	g_autofree struct afs_line_counts *counts =
		afs_tool_flag(call, "stat") ? g_new0(struct afs_line_counts, changes->list->len + 1) : NULL;
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	struct window window = { bytes, offset, offset + (uint64_t)afs_tool_integer(call, "limit"), 0 };
	struct afs_patch_request request = { .before = comparison->sides[0],
					     .after = comparison->sides[1],
					     .changes = changes,
					     .bytes_max = AFS_COMPARISON_BYTES_DEFAULT,
					     .put = counts ? NULL : put_line,
					     .arg = &window,
					     .counts = counts };
	int rc = afs_patch_make(&request, err);

	if (rc < 0)
		return rc == -EFBIG ? afs_wrap(err, "name fewer files in paths") : rc;

	struct afs_excerpt page = { afs_bytes_at(bytes->data, bytes->len), offset, window.total, false,
				    false };

	*ret = counts ? page_of_counts(changes, counts, offset) : afs_tool_page(call, "patch", page);
	for (size_t side = 0; side < 2; side++)
		json_object_set_new(
			*ret, side ? "to" : "from",
			json_sprintf("%" PRIu64, afs_workspace_status(comparison->sides[side]).commit));
	json_object_update_new(*ret, json_pack("{s:i, s:i}", "files_changed", (int)changes->list->len,
					       "paths_left_out", (int)changes->omitted->len));
	return 0;
}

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

int afs_tool_diff(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	const char *to = afs_tool_text(call, "to");
	g_autofree char *earlier = NULL, *later = NULL;
	g_auto(GStrv) paths = NULL;

	if (take_paths(call, &paths, err) < 0 ||
	    resolve(call, afs_tool_text(call, "from"), &earlier, err) < 0 ||
	    (to && resolve(call, to, &later, err) < 0))
		return afs_error_result(err);

	struct afs_ref_name refs[2] = { { .at = earlier }, { .at = later } };
	AFS_AUTO(afs_comparison) *comparison = NULL;

	for (size_t side = 0; side < 2; side++)
		g_strlcpy(refs[side].session, call->sandbox_id, sizeof(refs[side].session));
	if (afs_comparison_open(call->host, refs, paths, afs_tool_flag(call, "include_ignored"), &comparison,
				err) < 0)
		return afs_error_result(err);
	return report_changes(call, comparison, ret, err);
}
