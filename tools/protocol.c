/* The operator's commands for protocol versions. */
#include <fcntl.h>
#include <stdlib.h>

#include "protocol/pin.h"
#include "protocol/server.h"
#include "sandbox_options.h"

static int load_versions(struct invocation *invocation, struct afs_versions **ret, struct afs_error *err)
{
	if (afs_settings_complete(&invocation->settings, err) < 0)
		return afs_error_result(err);
	return afs_versions_load(&invocation->settings, ret, err);
}

static int run_show(struct invocation *invocation)
{
	AFS_AUTO(afs_versions) *versions = NULL;
	struct afs_error err;

	if (load_versions(invocation, &versions, &err) < 0)
		return report_error(&err, EXIT_USAGE);
	print_json(versions->preferred->document);
	return EXIT_SUCCESS;
}

struct checking {
	const struct afs_protocol *version;
	bool prints;
	json_int_t calls;
	json_t *refused;
};

static bool check_call(void *arg, const struct afs_message *message, size_t line_number)
{
	struct checking *checking = arg;
	struct afs_request request;
	struct afs_error err;

	if (afs_serve_cancelled_id(message))
		return true;
	checking->calls++;
	if (afs_serve_parse(message, &request, &err) == 0 &&
	    afs_protocol_check(checking->version, request.tool, request.args, request.bytes, &err) == 0)
		return true;

	json_t *refusal = afs_refusal_json(&err);

	json_object_update_new(refusal,
			       json_pack("{s:I, s:O?}", "line", (json_int_t)line_number, "id", message->id));
	json_array_append_new(checking->refused, refusal);
	if (checking->prints)
		print_line("line %zu: %s", line_number, err.msg);
	return true;
}

static int run_check(struct invocation *invocation)
{
	const char *path = invocation->operands->pdata[0];
	AFS_AUTO(afs_versions) *versions = NULL;
	g_autoptr(json_t) refused = json_array();
	struct afs_error err;

	if (load_versions(invocation, &versions, &err) < 0)
		return report_error(&err, EXIT_USAGE);

	struct checking checking = { .version = versions->preferred,
				     .prints = !invocation->json,
				     .refused = refused };
	AFS_AUTO_FD int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	int rc = fd < 0 ? afs_fail_errno(&err, "open %s", path)
			: afs_messages_read(fd, versions->request_bytes_max, check_call, &checking, &err);

	if (rc == 0 && checking.calls == 0)
		rc = afs_fail(&err, EINVAL, "%s holds no calls", path);
	if (rc < 0)
		return report_error(&err, EXIT_USAGE);

	g_autoptr(json_t) report = json_pack("{s:s, s:I, s:O}", "protocol_version", checking.version->name,
					     "calls", checking.calls, "refused", refused);

	if (invocation->json)
		print_json(report);
	else
		print_line("protocol version %s refuses %zu of %" JSON_INTEGER_FORMAT " calls",
			   checking.version->name, json_array_size(refused), checking.calls);
	return json_array_size(refused) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int pin(const struct invocation *invocation, const struct afs_host *host,
	       const struct afs_ref_name *ref, struct afs_error *err)
{
	const char *wanted = invocation->operands->len > 1 ? invocation->operands->pdata[1] : NULL;
	AFS_AUTO(afs_versions) *versions = NULL;
	const struct afs_protocol *version = NULL;
	g_autofree char *pinned = NULL;

	if (ref->at)
		return afs_fail(err, EINVAL, "a pin is a whole session's: leave out @%s", ref->at);
	if (wanted && (afs_versions_load(host->settings, &versions, err) < 0 ||
		       afs_versions_find(versions, wanted, &version, err) < 0 ||
		       afs_pin_move(host, ref->session, wanted, err) < 0))
		return afs_error_result(err);
	if (afs_pin_get(host, ref->session, false, &pinned, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) report =
		json_pack("{s:s, s:o}", "session", ref->session, "protocol_version", afs_json_text(pinned));

	if (invocation->json)
		print_json(report);
	else if (pinned)
		print_line("session %s is pinned to protocol version %s", ref->session, pinned);
	else
		print_line("session %s is not pinned: its first tool call will pin it", ref->session);
	return 0;
}

static int run_pin(struct invocation *invocation)
{
	return run_on_session(invocation, pin);
}

const struct command protocol_show_command = {
	.name = "protocol show",
	.operands = "",
	.scopes = AFS_SCOPE_PROTOCOL,
	.summary = "Print a protocol version's tools and limits as JSON Schema",
	.run = run_show,
};

const struct command protocol_check_command = {
	.name = "protocol check",
	.operands = "FILE",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_PROTOCOL | SCOPE_REPORT,
	.summary = "Say which recorded tool calls a protocol version refuses",
	.run = run_check,
};

const struct command protocol_pin_command = {
	.name = "protocol pin",
	.operands = "SESSION [VERSION]",
	.operands_min = 1,
	.operands_max = 2,
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_PROTOCOL | SCOPE_REPORT,
	.summary = "Show a session's protocol version, or move it to another",
	.run = run_pin,
};
