#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "sandbox/exec/tools.h"
#include "sandbox_exec.h"

static uint64_t size_max = 10 * AFS_GIB;
static bool keep_git;

static const struct command_option options[] = {
	{ "max-size", 0, "SIZE", "refuse to write more than this on the host (10Gi; 0 for no limit)",
	  .size = &size_max },
	{ "keep-git", 0, NULL, "also copy out .git, from which git runs commands", .flag = &keep_git },
	{ 0 },
};

/* The colon of ID:PATH, or NULL for a path on the host. */
static const char *find_colon(const char *operand)
{
	const char *end = operand + strcspn(operand, ":/");

	return *end == ':' && end > operand ? end : NULL;
}

static int read_operands(struct invocation *invocation, struct afs_copy_request *request, char **ret_dir,
			 struct afs_error *err)
{
	request->source = invocation->operands->pdata[0];
	request->destination = invocation->operands->pdata[1];
	request->inwards = find_colon(request->destination);
	if (request->inwards == (find_colon(request->source) != NULL))
		return afs_fail(
			err, EINVAL,
			"exactly one path must be ID:PATH; put ./ before one of the host's that has a colon");

	const char **inside = request->inwards ? &request->destination : &request->source;
	const char *colon = find_colon(*inside);
	g_autofree char *id = g_strndup(*inside, (size_t)(colon - *inside));

	*inside = colon[1] ? colon + 1 : ".";
	return find_sandbox(invocation, id, ret_dir, err);
}

static int run_cp(struct invocation *invocation)
{
	struct afs_copy_request request = { .bytes_max = size_max, .keep_git = keep_git };
	g_autoptr(json_t) result = NULL;
	g_autofree char *dir = NULL;
	struct afs_error err;

	if (read_operands(invocation, &request, &dir, &err) < 0)
		return report_usage(&err, "agentfs sandbox cp", EXIT_USAGE);
	signal(SIGPIPE, SIG_IGN);
	if (afs_exec_copy(dir, &request, &result, &err) < 0) {
		if (err.code == EFBIG)
			afs_error_prefix(&err, "raise --max-size");
		return report_error(&err, EXIT_FAILURE);
	}
	if (invocation->json) {
		print_json(result);
		return EXIT_SUCCESS;
	}
	if (count_of(result, "skipped"))
		report_warning("left out %" PRIu64 " %s", count_of(result, "skipped"),
			       request.inwards ? "special files"
					       : "special files and links that lead out of the copy");
	if (count_of(result, "skipped_git"))
		report_warning("left out .git, from which git runs commands (--keep-git keeps it)");
	report_trouble(result);
	return EXIT_SUCCESS;
}

const struct command sandbox_cp_command = {
	.name = "sandbox cp",
	.operands = "SOURCE ID:PATH | ID:PATH DESTINATION",
	.operands_min = 2,
	.operands_max = 2,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "Copy a file or directory into or out of a sandbox",
	.run = run_cp,
};
