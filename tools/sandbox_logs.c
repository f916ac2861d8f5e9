#include <inttypes.h>
#include <stdlib.h>

#include "control/control.h"
#include "sandbox/audit/command_log.h"
#include "sandbox/exec/history.h"
#include "sandbox_exec.h"

enum {
	PAGE_BYTES = 64 << 10,
	FOLLOW_EVERY_US = 100000,
};

static bool list, follow;
static uint64_t offset, limit = UINT64_MAX;
static const char *only_stream;

static const struct command_option options[] = {
	{ "list", 'l', NULL, "list the commands and their ids", .flag = &list },
	{ "follow", 'f', NULL, "go on until the command ends", .flag = &follow },
	{ "stream", 0, "stdout|stderr", "show only that one, on standard output", .text = &only_stream },
	{ "offset", 0, "SIZE", "start at this byte of each stream", .size = &offset },
	{ "limit", 0, "SIZE", "show at most this much of each (with --json, 64Ki)", .size = &limit },
	{ 0 },
};

struct reading {
	const char *state_dir, *session, *id;
	uint64_t offsets[AFS_STREAMS], left[AFS_STREAMS];
};

static bool is_shown(enum afs_stream stream)
{
	return !only_stream || g_str_equal(only_stream, afs_stream_name(stream));
}

/* A stream with no log reads as empty. */
static int read_page(const struct reading *reading, enum afs_stream stream, uint64_t size,
		     struct afs_log_page *ret, struct afs_error *err)
{
	int rc = afs_command_log_read(reading->state_dir, reading->session, reading->id, stream,
				      reading->offsets[stream], MIN(size, reading->left[stream]), ret, err);

	if (rc == -ENOENT)
		*ret = (struct afs_log_page){ g_bytes_new(NULL, 0), reading->offsets[stream], 0 };
	return rc == -ENOENT ? 0 : rc;
}

static int print_stream(struct reading *reading, enum afs_stream stream, struct afs_error *err)
{
	FILE *file = stream == AFS_STDERR && !only_stream ? stderr : stdout;

	while (reading->left[stream] > 0 && !ferror(file)) {
		struct afs_log_page page;

		if (read_page(reading, stream, PAGE_BYTES, &page, err) < 0)
			return afs_error_result(err);

		g_autoptr(GBytes) owned = page.bytes;
		struct afs_bytes bytes = afs_bytes_of(owned);

		if (bytes.size == 0)
			break;
		if (page.offset > reading->offsets[stream])
			report_warning("%" PRIu64 " bytes of %s were not kept",
				       page.offset - reading->offsets[stream], afs_stream_name(stream));
		fwrite(bytes.data, 1, bytes.size, file);
		fflush(file);
		reading->offsets[stream] = page.offset + bytes.size;
		reading->left[stream] -= bytes.size;
	}
	return 0;
}

static int print_output(struct reading *reading, struct afs_exec_history *history, const char *dir,
			struct afs_error *err)
{
	for (;; g_usleep(FOLLOW_EVERY_US)) {
		const json_t *command = json_object_get(afs_exec_history_read(history), reading->id);
		bool is_last =
			!follow || json_object_get(command, "exit_code") || !afs_control_is_listening(dir);

		for (enum afs_stream stream = 0; stream < AFS_STREAMS; stream++)
			if (is_shown(stream) && print_stream(reading, stream, err) < 0)
				return afs_error_result(err);
		if (is_last)
			return 0;
	}
}

static int print_pages(const struct reading *reading, json_t *command, struct afs_error *err)
{
	for (enum afs_stream stream = 0; stream < AFS_STREAMS; stream++) {
		struct afs_log_page page;

		if (!is_shown(stream))
			continue;
		if (read_page(reading, stream, limit == UINT64_MAX ? PAGE_BYTES : AFS_LOG_STREAM_BYTES, &page,
			      err) < 0)
			return afs_error_result(err);

		g_autoptr(GBytes) owned = page.bytes;
		struct afs_bytes bytes = afs_bytes_of(owned);
		uint64_t next_offset = page.offset + bytes.size;
		g_autofree char *text =
			g_utf8_make_valid(bytes.size ? (const char *)bytes.data : "", (gssize)bytes.size);

		json_object_set_new(command, afs_stream_name(stream),
				    json_pack("{s:s, s:I, s:I, s:I}", "text", text, "offset",
					      (json_int_t)page.offset, "next_offset", (json_int_t)next_offset,
					      "total_bytes", (json_int_t)page.total));
	}
	print_json(command);
	return 0;
}

static void print_list(json_t *commands, bool json)
{
	g_autoptr(json_t) report = json_pack("{s:[]}", "commands");
	const char *id = NULL;
	json_t *command = NULL;

	json_object_foreach(commands, id, command)
	{
		const json_t *exit_code = json_object_get(command, "exit_code");
		g_autofree char *status = exit_code ? json_dumps(exit_code, JSON_ENCODE_ANY) : g_strdup("-");

		if (json)
			json_array_append(json_object_get(report, "commands"), command);
		else
			print_line("%s  %s  %3s  %s", id, text_of(command, "time"), status,
				   text_of(command, "command"));
	}
	if (json)
		print_json(report);
}

static const char *newest_id(json_t *commands)
{
	const char *newest = NULL;

	for (void *at = json_object_iter(commands); at; at = json_object_iter_next(commands, at))
		newest = json_object_iter_key(at);
	return newest;
}

static int show(struct invocation *invocation, struct afs_error *err)
{
	const GPtrArray *operands = invocation->operands;
	AFS_AUTO(afs_exec_history) *history = NULL;
	const char *session = operands->pdata[0];
	g_autofree char *dir = NULL;

	if (!is_shown(AFS_STDOUT) && !is_shown(AFS_STDERR))
		return afs_fail(err, EINVAL, "--stream needs stdout or stderr");
	if (follow && (list || invocation->json))
		return afs_fail(err, EINVAL, "--follow goes with neither --list nor --json");
	if (find_sandbox(invocation, session, &dir, err) < 0 ||
	    afs_exec_history_open(invocation->settings.state_dir, session, &history, err) < 0)
		return afs_error_result(err);

	json_t *commands = afs_exec_history_read(history);
	struct reading reading = { invocation->settings.state_dir,
				   session,
				   operands->len > 1 ? operands->pdata[1] : newest_id(commands),
				   { offset, offset },
				   { limit, limit } };
	json_t *command = json_object_get(commands, reading.id);

	if (list) {
		print_list(commands, invocation->json);
		return 0;
	}
	if (!command)
		return afs_fail(err, ENOENT, "%s has run no %s: see 'agentfs sandbox logs --list %s'",
				session, reading.id ? "command with that id" : "command", session);
	return invocation->json ? print_pages(&reading, command, err)
				: print_output(&reading, history, dir, err);
}

static int run_logs(struct invocation *invocation)
{
	struct afs_error err;

	return exit_status(show(invocation, &err), &err);
}

const struct command sandbox_logs_command = {
	.name = "sandbox logs",
	.operands = "ID [COMMAND-ID]",
	.operands_min = 1,
	.operands_max = 2,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "Show a command's whole output, by default the latest's",
	.run = run_logs,
};
