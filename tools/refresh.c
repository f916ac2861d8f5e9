#include <inttypes.h>

#include "cli.h"

static int refresh(const struct invocation *invocation, const struct afs_host *host,
		   const struct afs_ref_name *ref, struct afs_error *err)
{
	g_autoptr(json_t) request = json_pack("{s:s}", "edit", "refresh");
	g_autoptr(json_t) reply = NULL;

	if (refuse_commit(ref, err) < 0)
		return afs_error_result(err);
	if (afs_host_edit(host, ref->session, false, request, &reply, err) < 0)
		return afs_error_result(err);

	g_autofree char *size = g_format_size_full(count_of(reply, "bytes"), G_FORMAT_SIZE_IEC_UNITS);

	if (invocation->json)
		print_json(reply);
	else
		print_line("session %s: new or changed inputs: %" PRIu64 " (%s)", ref->session,
			   count_of(reply, "files"), size);
	if (!invocation->json && count_of(reply, "conflicts"))
		print_line("kept beside a local change, with .conflict-N in the path: %" PRIu64,
			   count_of(reply, "conflicts"));
	if (*text_of(reply, "inputs_error"))
		return afs_fail(err, EBADMSG, "%s", text_of(reply, "inputs_error"));
	return 0;
}

static int run(struct invocation *invocation)
{
	const char *operand = invocation->operands->pdata[0];

	/* No session's id has a slash or starts with a dot. */
	if (strchr(operand, '/') || *operand == '.')
		return refresh_mount(invocation);
	return run_on_session(invocation, refresh);
}

const struct command refresh_command = {
	.name = "refresh",
	.operands = "SESSION|./DIR",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Take in a session's new plain inputs, or drop a shared mount's cached listings",
	.run = run,
};
