/* run_command and read_output. */
#include "protocol/handlers.h"
#include "protocol/results.h"
#include "sandbox/command_log.h"
#include "sandbox/exec_history.h"

#define BASH "/bin/bash" /* in full, since env_vars may set PATH */

static bool lacks_bash(const json_t *result)
{
	return g_str_has_prefix(json_string_value(json_object_get(result, "error")) ?: "",
				"cannot run " BASH);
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
static int read_log(const struct afs_tool_call *call, GByteArray *bytes, struct afs_excerpt *page,
		    struct afs_error *err)
{
	enum afs_stream stream = g_strcmp0(afs_tool_text(call, "stream"), "stderr") ? AFS_STDOUT : AFS_STDERR;
	size_t limit = (size_t)afs_tool_integer(call, "limit");

	page->offset = (uint64_t)afs_tool_integer(call, "offset");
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
	struct afs_excerpt page = { .growing = !exit_code && afs_control_is_listening(call->sandbox_dir) };

	if (!command)
		return afs_fail(err, ENOENT, "sandbox %s has run no command %s: give a result's command_id",
				call->sandbox_id, id);
	if (read_log(call, bytes, &page, err) < 0)
		return afs_error_result(err);
	page.bytes = afs_bytes_at(bytes->data, bytes->len);
	*ret = afs_tool_page(call, "content", page);
	json_object_update_new(*ret,
			       json_pack("{s:b, s:O?}", "running", page.growing, "exit_code", exit_code));
	return 0;
}
