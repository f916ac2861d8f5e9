/* run_command and read_output. */
#include "protocol/handlers.h"
#include "protocol/output_guard.h"
#include "protocol/results.h"
#include "sandbox/audit/command_log.h"
#include "sandbox/exec/history.h"

#define BASH "/bin/bash"   /* in full, since env_vars may set PATH */
#define MARGIN_BYTES 16384 /* holds a private key */

static bool lacks_bash(const json_t *result)
{
	return g_str_has_prefix(afs_json_string(result, "error") ?: "", "cannot run " BASH);
}

int afs_tool_run_command(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	char *argv[] = { BASH, "-c", "--", (char *)afs_tool_text(call, "command"), NULL };
	bool background = afs_tool_flag(call, "background");
	g_auto(GStrv) environment = NULL;

	if (afs_tool_environment(call, &environment, err) < 0)
		return afs_error_result(err);

	struct afs_exec_request request = {
		.argv = argv,
		.environment = environment,
		.workdir = afs_tool_text(call, "workdir"),
		.timeout_ms = background && !afs_tool_integer(call, "timeout_seconds") ? 0 : call->timeout_ms,
		.detach = background,
		.input = afs_tool_bytes(call, "stdin"),
	};

	if (background && request.input.size)
		return afs_fail(err, EINVAL, "a background command takes no stdin: redirect it from a file");

	int rc = afs_tool_exec(call, request, NULL, ret, err);

	if (rc < 0 || !lacks_bash(*ret))
		return rc;
	g_clear_pointer(ret, json_decref);
	argv[0] = "/bin/sh";
	return afs_tool_exec(call, request, NULL, ret, err);
}

/* A page of a log also ends where its file wraps, which may be inside a character. */
static int read_log(const struct afs_tool_call *call, size_t limit, GByteArray *bytes,
		    struct afs_excerpt *page, struct afs_error *err)
{
	enum afs_stream stream = g_strcmp0(afs_tool_text(call, "stream"), "stderr") ? AFS_STDOUT : AFS_STDERR;

	do {
		struct afs_log_page part;
		int rc = afs_command_log_read(call->state_dir, call->sandbox_id,
					      afs_tool_text(call, "command_id"), stream,
					      page->offset + bytes->len, limit - bytes->len, &part, err);

		if (rc < 0)
			return rc == -ENOENT ? 0 : rc;

		g_autoptr(GBytes) owned = part.bytes;
		struct afs_bytes got = afs_bytes_of(owned);

		page->total = part.total;
		if (bytes->len && part.offset != page->offset + bytes->len) {
			page->before_gap = true;
			break;
		}
		page->offset = part.offset - bytes->len;
		g_byte_array_append(bytes, got.data, (guint)got.size);
	} while (bytes->len < limit && page->offset + bytes->len < page->total);
	return 0;
}

/* Reads the bytes [start, end) of the log, and what is kept next to them. *ret_from is where start lies. */
static int read_with_margins(const struct afs_tool_call *call, uint64_t start, uint64_t end,
			     GByteArray *bytes, size_t *ret_from, struct afs_error *err)
{
	struct afs_excerpt wide = { .offset = start - MIN(start, MARGIN_BYTES) };

	do {
		wide = (struct afs_excerpt){ .offset = wide.offset + bytes->len };
		g_byte_array_set_size(bytes, 0);
		if (read_log(call, end + MARGIN_BYTES - wide.offset, bytes, &wide, err) < 0)
			return afs_error_result(err);
	} while (wide.before_gap && wide.offset + bytes->len <= start);
	if (wide.offset > start || wide.offset + bytes->len < end)
		return afs_fail(err, EBUSY, "the output changed while it was read: ask again");
	*ret_from = start - wide.offset;
	return 0;
}

/* Applies code_runner's guard, also to a key that the page cuts through. Offsets stay those of the log. */
static int redact_page(const struct afs_tool_call *call, json_t *page, struct afs_error *err)
{
	uint64_t start = (uint64_t)json_integer_value(json_object_get(page, "offset"));
	uint64_t end = (uint64_t)json_integer_value(json_object_get(page, "next_offset"));
	AFS_AUTO(afs_output_guard) *guard = NULL;
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	size_t from = 0;

	if (start == end)
		return 0;
	if (afs_output_guard_new(call->ceiling->internal_names, call->ceiling->internal_addresses, &guard,
				 err) < 0 ||
	    read_with_margins(call, start, end, bytes, &from, err) < 0)
		return afs_error_result(err);

	g_autoptr(GString) shown = afs_output_guard_excerpt(guard, afs_bytes_at(bytes->data, bytes->len),
							    from, from + (end - start));
	g_autoptr(json_t) encoded = afs_tool_page(
		call, "content",
		(struct afs_excerpt){ .bytes = afs_bytes_at(shown->str, shown->len), .total = shown->len });

	json_object_set(page, "content", json_object_get(encoded, "content"));
	return 0;
}

int afs_tool_read_output(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	const char *id = afs_tool_text(call, "command_id");
	AFS_AUTO(afs_exec_history) *history = NULL;
	g_autoptr(GByteArray) bytes = g_byte_array_new();

	if (afs_exec_history_open(call->state_dir, call->sandbox_id, &history, err) < 0)
		return afs_error_result(err);

	/* Before the log, so that a command that has ended has all its output there. */
	const json_t *command = json_object_get(afs_exec_history_read(history), id);
	json_t *exit_code = json_object_get(command, "exit_code");
	struct afs_excerpt page = { .offset = (uint64_t)afs_tool_integer(call, "offset"),
				    .growing = !exit_code && afs_control_is_listening(call->sandbox_dir) };

	if (!command)
		return afs_fail(err, ENOENT, "sandbox %s has run no command %s: give a result's command_id",
				call->sandbox_id, id);
	if (read_log(call, (size_t)afs_tool_integer(call, "limit"), bytes, &page, err) < 0)
		return afs_error_result(err);
	page.bytes = afs_bytes_at(bytes->data, bytes->len);

	g_autoptr(json_t) shown = afs_tool_page(call, "content", page);

	if (call->ceiling->redacts_output && afs_command_is_snippet(afs_json_string(command, "command")) &&
	    redact_page(call, shown, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&shown);
	json_object_update_new(*ret,
			       json_pack("{s:b, s:O?}", "running", page.growing, "exit_code", exit_code));
	return 0;
}
