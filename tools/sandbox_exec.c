#include "sandbox_exec.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/units.h"
#include "sandbox/exec/client.h"
#include "sandbox/spec.h"
#include "workspace/session_id.h"

#define NOT_GIVEN (-1)

struct exec_options exec_options = { .commit_wait_ms = NOT_GIVEN };
static bool detach;
static const char *workdir, *timeout, *traceparent;
static GPtrArray *variables;

static const struct command_option options[] = {
	EXEC_OPTIONS,
	{ "detach", 'd', NULL, "print the command's id once it has started, and leave it running",
	  .flag = &detach },
	{ "env", 'e', "NAME[=VALUE]", "set a variable, or pass on one of yours", .texts = &variables },
	{ "workdir", 'w', "DIR", "start there (" AFS_SANDBOX_WORKDIR ")", .text = &workdir },
	{ "timeout", 0, "DURATION", "kill it and all it started after this long, or never (120s)",
	  .text = &timeout },
	{ "traceparent", 0, "VALUE", "a W3C trace context for the audit log [TRACEPARENT]",
	  .text = &traceparent },
	{ 0 },
};

int find_sandbox(struct invocation *invocation, const char *id, char **ret_dir, struct afs_error *err)
{
	if (afs_session_id_check(id, err) < 0 || afs_settings_complete(&invocation->settings, err) < 0)
		return afs_error_result(err);
	*ret_dir = afs_sandbox_dir(invocation->settings.state_dir, id);
	return 0;
}

void report_trouble(const json_t *result)
{
	const json_t *denials = json_object_get(result, "denials");

	for (size_t i = 0; i < json_array_size(denials); i++)
		report_warning("%s", text_of(json_array_get(denials, i), "message"));
	if (*text_of(result, "error"))
		report_warning("%s", text_of(result, "error"));
	if (json_is_true(json_object_get(result, "timed_out")))
		report_warning("the command timed out and was killed: allow it longer with --timeout");
	if (json_is_true(json_object_get(result, "out_of_memory")))
		report_warning("the sandbox ran out of memory: give it more with --memory");
	if (json_is_false(json_object_get(result, "durable")))
		report_warning("the workspace is NOT yet saved: %s", text_of(result, "why_not_durable"));
}

/* Those that our caller ignores, as nohup does, stay ignored. */
static int catch_signals(sigset_t *ret_before)
{
	static const int passed[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH };
	sigset_t caught;

	sigemptyset(&caught);
	for (size_t i = 0; i < G_N_ELEMENTS(passed); i++) {
		struct sigaction action;

		if (sigaction(passed[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&caught, passed[i]);
	}
	sigprocmask(SIG_BLOCK, &caught, ret_before);
	return signalfd(-1, &caught, SFD_CLOEXEC);
}

/* Or a descriptor of our own would take the number, and be read or written in its place. */
static int check_streams_are_open(struct afs_error *err)
{
	for (int fd = exec_options.interactive ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			return afs_fail(err, EBADF,
					"descriptor %d is closed: redirect it to /dev/null instead", fd);
	return 0;
}

static int run_attached(const char *dir, struct afs_exec_request *request, bool json, json_t **ret,
			struct afs_error *err)
{
	sigset_t mask_before;
	AFS_AUTO_FD int signal_fd = catch_signals(&mask_before);
	struct afs_exec_streams streams = { exec_options.interactive ? STDIN_FILENO : -1,
					    json ? -1 : STDOUT_FILENO, json ? -1 : STDERR_FILENO, signal_fd };
	struct winsize size = { 0 };
	struct termios cooked;
	bool is_raw = request->terminal && exec_options.interactive && tcgetattr(STDIN_FILENO, &cooked) == 0;

	if (request->terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
		request->rows = size.ws_row;
		request->columns = size.ws_col;
	}
	if (is_raw) {
		struct termios raw = cooked;

		cfmakeraw(&raw);
		tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	}

	/* So that the terminal is restored and the sandbox removed even if our reader goes. */
	sighandler_t on_pipe = signal(SIGPIPE, SIG_IGN);
	int rc = afs_exec(dir, request, &streams, ret, err);

	signal(SIGPIPE, on_pipe);
	if (is_raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &cooked);
	sigprocmask(SIG_SETMASK, &mask_before, NULL);
	return rc;
}

static int run_request(const char *dir, struct afs_exec_request *request, bool json, json_t **ret_result)
{
	const char *inherited = getenv("TRACEPARENT");
	struct afs_error err;

	request->terminal = exec_options.terminal;
	request->commit_wait_ms =
		exec_options.commit_wait_ms == NOT_GIVEN ? 0 : MAX(exec_options.commit_wait_ms, 1);
	if (!request->traceparent && inherited && afs_traceparent_is_valid(inherited))
		request->traceparent = inherited;
	*ret_result = NULL;

	int rc = check_streams_are_open(&err) ?: run_attached(dir, request, json, ret_result, &err);

	if (rc == -EPIPE)
		return AFS_EXIT_SIGNALLED + SIGPIPE;
	if (rc < 0)
		return report_error(&err, rc == -EINVAL ? EXIT_USAGE : AFS_EXIT_NOT_RUN);
	if (!json)
		report_trouble(*ret_result);
	return (int)count_of(*ret_result, "exit_code");
}

int exec_and_report(const char *dir, char *const *argv, bool json, json_t **ret_result)
{
	return run_request(dir, &(struct afs_exec_request){ .argv = argv }, json, ret_result);
}

static int parse_timeout(int64_t *ret_ms, struct afs_error *err)
{
	if (g_ascii_strcasecmp(timeout, "never") == 0)
		*ret_ms = 0;
	else if (afs_duration_parse(timeout, ret_ms) < 0)
		return afs_fail(err, EINVAL, "--timeout needs a duration, such as 90s or 10m, or never");
	*ret_ms = *ret_ms ?: AFS_NEVER;
	return 0;
}

/* A name alone takes its value from our own environment, and is left out if that lacks it. */
static GStrv resolve_variables(void)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	for (guint i = 0; variables && i < variables->len; i++) {
		const char *word = variables->pdata[i];
		const char *value = strchr(word, '=') ? NULL : getenv(word);
		g_autofree char *variable = value ? g_strconcat(word, "=", value, NULL) : g_strdup(word);

		if (strchr(variable, '='))
			g_strv_builder_add(builder, variable);
	}
	return g_strv_builder_end(builder);
}

static int run_exec(struct invocation *invocation)
{
	g_auto(GStrv) environment = resolve_variables();
	struct afs_exec_request request = {
		.environment = environment, .workdir = workdir, .traceparent = traceparent, .detach = detach
	};
	g_autoptr(json_t) result = NULL;
	g_autofree char *dir = NULL;
	struct afs_error err;

	if (find_sandbox(invocation, invocation->operands->pdata[0], &dir, &err) < 0 ||
	    (timeout && parse_timeout(&request.timeout_ms, &err) < 0))
		return report_error(&err, EXIT_USAGE);
	g_ptr_array_add(invocation->operands, NULL);
	request.argv = (char **)invocation->operands->pdata + 1;

	int status = run_request(dir, &request, invocation->json, &result);

	if (result && invocation->json)
		print_json(result);
	else if (json_is_true(json_object_get(result, "detached")))
		print_line("%s", text_of(result, "id"));
	return status;
}

const struct command sandbox_exec_command = {
	.name = "sandbox exec",
	.operands = "ID -- COMMAND [ARGUMENT...]",
	.operands_min = 2,
	.operands_max = UINT_MAX,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "Run a command in a sandbox",
	.run = run_exec,
};
