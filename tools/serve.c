/* The commands that take tool calls on standard input. */
#include <fcntl.h>
#include <signal.h>

#include "protocol/server.h"
#include "sandbox/prepare.h"
#include "sandbox_options.h"

static struct command_option options[SANDBOX_OPTIONS_MAX];

static int read_ceiling(const struct afs_host *host, struct afs_ceiling **ret, struct afs_error *err)
{
	AFS_AUTO(afs_spec) *spec = afs_spec_new();

	if (afs_spec_configure(spec, host->settings, err) < 0 ||
	    apply_spec_options(spec, AFS_SPEC_OPTION, err) < 0 ||
	    afs_ceiling_new(host->settings, g_steal_pointer(&spec), ret, err) < 0)
		return afs_error_result(err);
	/* A mistyped rule is for the operator to hear of, not the model. */
	spec = afs_ceiling_spec(*ret);
	return afs_sandbox_resolve_network(host->settings, spec, err);
}

/* Moves a standard stream out of the way of libraries and child processes. */
static int take_stream(int fd, int flags)
{
	int taken = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	AFS_AUTO_FD int null_fd = open("/dev/null", flags | O_CLOEXEC);

	if (taken >= 0)
		dup2(null_fd, fd);
	return taken;
}

static int serve(struct invocation *invocation, const struct afs_interface *interface, struct afs_error *err)
{
	AFS_AUTO(afs_host) *host = NULL;
	AFS_AUTO(afs_ceiling) *ceiling = NULL;
	AFS_AUTO(afs_versions) *versions = NULL;

	if (open_host(&invocation->settings, true, &host, err) < 0 || read_ceiling(host, &ceiling, err) < 0 ||
	    afs_versions_load(&invocation->settings, &versions, err) < 0)
		return afs_error_result(err);

	AFS_AUTO(afs_dispatcher) *dispatcher = afs_dispatcher_new(host, ceiling, versions);
	AFS_AUTO_FD int input_fd = take_stream(STDIN_FILENO, O_RDONLY);
	AFS_AUTO_FD int output_fd = take_stream(STDOUT_FILENO, O_WRONLY);

	if (input_fd < 0 || output_fd < 0)
		return afs_fail_errno(err, "use standard input and output");
	signal(SIGPIPE, SIG_IGN);
	return afs_server_run(dispatcher, interface, input_fd, output_fd, err);
}

static int run_serve(struct invocation *invocation)
{
	struct afs_error err;

	return exit_status(serve(invocation, &afs_serve_interface, &err), &err);
}

static int run_mcp(struct invocation *invocation)
{
	struct afs_error err;

	return exit_status(serve(invocation, &afs_mcp_interface, &err), &err);
}

__attribute__((constructor)) static void offer_options(void)
{
	offer_spec_options(options, NULL, AFS_SPEC_OPTION);
}

const struct command serve_command = {
	.name = "serve",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_NETWORK | AFS_SCOPE_TOOLS | AFS_SCOPE_PROTOCOL,
	.options = options,
	.summary = "Run tool calls, as JSON Lines on standard input and output",
	.run = run_serve,
};

const struct command mcp_command = {
	.name = "mcp",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_NETWORK | AFS_SCOPE_TOOLS | AFS_SCOPE_PROTOCOL,
	.options = options,
	.summary = "Offer the tools to an MCP client on standard input and output",
	.run = run_mcp,
};
