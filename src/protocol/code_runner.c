/* The tool that runs a snippet between an input object and an output object: see docs/code-runner.md. */
#include "protocol/code_objects.h"
#include "protocol/handlers.h"
#include "protocol/output_guard.h"
#include "protocol/results.h"
#include "sandbox/exec/client.h"

#define REFUSED_IN_PYTHON "os.system", "subprocess", "socket", "eval", "exec", "__import__"

enum {
	SNIPPET_BYTES_MAX = 128000, /* it is one argument, which Linux limits to 128 KiB */
	GUARD_TIMEOUT_MS = 30000,
};

static const char code_guard[] = {
#include "src/protocol/code_guard.inc"
	0
};

static const struct language {
	const char *name;
	char *program, *option;
	const char *lead; /* keeps a snippet that starts with '-' from being an option */
} languages[] = {
	{ "python", "python3", "-c", "" },
	{ "javascript", "node", "-e", " " },
	{ "shell", "sh", "-c", " " },
};

static const struct language *find_language(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(languages); i++)
		if (g_strcmp0(languages[i].name, name) == 0)
			return &languages[i];
	return NULL;
}

bool afs_command_is_snippet(const char *command)
{
	for (size_t i = 0; command && i < G_N_ELEMENTS(languages); i++) {
		g_autofree char *start = g_strjoin(" ", languages[i].program, languages[i].option, "", NULL);

		if (g_str_has_prefix(command, start))
			return true;
	}
	return false;
}

/* As the interpreter takes it, however an editor saved it. */
static char *read_snippet(const struct afs_tool_call *call, const struct language *language)
{
	const char *text = afs_tool_text(call, "code_snippet") ?: "";
	GString *snippet = g_string_new(afs_skip_bom(text));

	g_string_replace(snippet, "\r\n", "\n", 0);
	if (*snippet->str == '-' || *snippet->str == '+')
		g_string_prepend(snippet, language->lead);
	return g_string_free(snippet, false);
}

static int check_python(const struct afs_tool_call *call, const char *snippet, struct afs_error *err)
{
	char *argv[] = { "python3", "-I", "-S", "-c", (char *)code_guard, REFUSED_IN_PYTHON, NULL };
	struct afs_exec_request request = { .argv = argv,
					    .timeout_ms = GUARD_TIMEOUT_MS,
					    .traceparent = call->traceparent,
					    .offline = true,
					    .cancel_fd = &call->cancel_fd,
					    .input = afs_bytes_at(snippet, strlen(snippet)) };
	g_autoptr(json_t) result = NULL;
	int rc = afs_tool_exec(call, request, NULL, &result, err);

	if (rc < 0)
		return rc;

	g_autoptr(json_t) findings = json_loads(afs_json_string(result, "stdout") ?: "", 0, NULL);
	g_autoptr(GString) list = g_string_new(NULL);

	if (!json_is_array(findings))
		return afs_fail(err, EIO, "the snippet was not run, because it could not be checked: %s",
				afs_json_string(result, "error")
					?: "python3 failed, or it is nested too deeply");
	for (size_t i = 0; i < json_array_size(findings); i++)
		g_string_append_printf(list, "%s%s", i ? "; " : "",
				       json_string_value(json_array_get(findings, i)) ?: "?");
	return list->len ? afs_fail(err, EPERM, "the snippet was not run: rewrite it, because %s", list->str)
			 : 0;
}

static int open_guard(const struct afs_tool_call *call, struct afs_output_guard **ret, struct afs_error *err)
{
	json_t *variables = json_object_get(call->args, "env_vars");

	if (afs_output_guard_new(call->ceiling->internal_names, call->ceiling->internal_addresses, ret, err) <
	    0)
		return afs_error_result(err);
	for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at))
		afs_output_guard_learn(*ret, json_object_iter_key(at),
				       json_string_value(json_object_iter_value(at)) ?: "");
	return 0;
}

/* guard is NULL if the operator has turned it off. */
static void redact(const struct afs_output_guard *guard, json_t *result)
{
	static const char *const fields[] = { "stdout",  "stderr",          "error",
					      "denials", "why_not_durable", "output_error" };
	json_t *report = json_array();

	for (size_t i = 0; guard && i < G_N_ELEMENTS(fields); i++)
		afs_output_guard_apply(guard, fields[i], json_object_get(result, fields[i]), report);
	json_object_set_new(result, "replaced", report);
}

static int run(const struct afs_tool_call *call, char *const *argv, char **variables,
	       const struct afs_code_objects *objects, json_t **ret, struct afs_error *err)
{
	g_auto(GStrv) environment = g_strdupv(variables);

	if (objects->input_path)
		environment = g_environ_setenv(environment, "INPUT_PATH", objects->input_path, true);
	if (objects->output_path)
		environment = g_environ_setenv(environment, "OUTPUT_PATH", objects->output_path, true);

	struct afs_exec_request request = {
		.argv = argv,
		.environment = environment,
		.timeout_ms = call->timeout_ms,
		/* An output is promised, so the store gets more time than after other commands. */
		.commit_wait_ms = objects->output_path ? call->ceiling->timeout_max_ms : 0,
		.offline = !afs_tool_flag(call, "network_access"),
	};

	return afs_tool_exec(call, request, NULL, ret, err);
}

static int check_and_run(const struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	__attribute__((cleanup(afs_code_objects_clear))) struct afs_code_objects objects = { .call = call };
	const struct language *language = find_language(afs_tool_text(call, "language"));
	g_auto(GStrv) variables = NULL;

	if (!language)
		return afs_fail(err, EINVAL, "language must be python, javascript or shell");

	g_autofree char *snippet = read_snippet(call, language);
	char *argv[] = { language->program, language->option, snippet, NULL };
	bool is_checked = call->ceiling->checks_code && g_str_equal(language->name, "python");

	if (strlen(snippet) > SNIPPET_BYTES_MAX)
		return afs_fail(err, E2BIG,
				"code_snippet is over %d bytes: put the code in a file with write_file",
				SNIPPET_BYTES_MAX);
	if (afs_tool_environment(call, &variables, err) < 0 || afs_code_objects_judge(&objects, err) < 0 ||
	    (is_checked && check_python(call, snippet, err) < 0) ||
	    afs_code_objects_prepare(&objects, err) < 0 || run(call, argv, variables, &objects, ret, err) < 0)
		return afs_error_result(err);
	afs_code_objects_deliver(&objects, *ret);
	return 0;
}

int afs_tool_code_runner(struct afs_tool_call *call, json_t **ret, struct afs_error *err)
{
	AFS_AUTO(afs_output_guard) *guard = NULL;

	if (call->ceiling->redacts_output && open_guard(call, &guard, err) < 0)
		return afs_error_result(err);

	int rc = check_and_run(call, ret, err);

	if (rc < 0)
		return afs_tool_explain(call, rc, err);
	redact(guard, *ret);
	return 0;
}
