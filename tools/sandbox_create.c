/* The commands that start sandboxes, or change their options. */
#include <stdlib.h>

#include "base/log.h"
#include "import_report.h"
#include "sandbox/egress/network.h"
#include "sandbox/exec/client.h"
#include "sandbox/prepare.h"
#include "sandbox/sandboxes.h"
#include "sandbox_exec.h"
#include "sandbox_options.h"

static const char *session;
static struct afs_source_config source;
static GPtrArray *excludes;
static bool quiet, offline;
static GPtrArray *new_allow, *new_deny;
static struct command_option create_options[SANDBOX_OPTIONS_MAX], run_options[SANDBOX_OPTIONS_MAX],
	update_options[SANDBOX_OPTIONS_MAX];

static int prepare(struct invocation *invocation, struct afs_spec *spec, struct afs_error *err)
{
	AFS_AUTO(afs_host) *host = NULL;
	struct afs_source_report report = { 0 };

	source.excludes = excludes;
	if (open_host(&invocation->settings, true, &host, err) < 0 ||
	    afs_spec_configure(spec, &invocation->settings, err) < 0 ||
	    apply_spec_options(spec, AFS_SPEC_OPTION, err) < 0 ||
	    afs_sandbox_prepare(host, spec, &source, &report, err) < 0)
		return afs_error_result(err);
	if (!invocation->json && !quiet)
		print_import_notes(&report);
	return 0;
}

static int run_create(struct invocation *invocation)
{
	AFS_AUTO(afs_spec) *spec = afs_spec_new();
	g_autoptr(json_t) description = NULL;
	struct afs_error err;

	spec->id = invocation->operands->len ? g_strdup(invocation->operands->pdata[0]) : NULL;
	if (prepare(invocation, spec, &err) < 0 || afs_sandbox_start(spec, NULL, &description, &err) < 0)
		return report_failure(&err);
	if (invocation->json) {
		print_json(description);
		return EXIT_SUCCESS;
	}
	/* The id is alone on standard output, for ID=$(agentfs sandbox create). */
	if (!quiet)
		announce_sandbox(stderr, description);
	print_line("%s", spec->id);
	return EXIT_SUCCESS;
}

/* An outage is no reason to hide how the command ended, so this only warns. */
static void finish_run(const struct afs_spec *spec, json_t *result)
{
	g_autofree char *log = afs_log_path(spec->state_dir, spec->id);
	g_autoptr(json_t) outcome = NULL;
	struct afs_error err;
	int rc = afs_sandbox_remove(spec->state_dir, spec->id, &outcome, &err);

	if (rc == -ECONNREFUSED)
		afs_error_set(&err, EIO, 0, "sandbox %s ended early: %s says why", spec->id, log);
	if (rc < 0 || check_saved(outcome, &err) < 0)
		report_error(&err, 0);
	if (!outcome)
		return;
	json_object_set(result, "durable", json_object_get(outcome, "durable"));
	json_object_set(result, "why_not_durable", json_object_get(outcome, "save_error"));
}

static int run_once(struct invocation *invocation)
{
	AFS_AUTO(afs_spec) *spec = afs_spec_new();
	g_autoptr(json_t) description = NULL;
	g_autoptr(json_t) result = NULL;
	AFS_AUTO_FD int tether = -1;
	struct afs_error err;

	spec->id = g_strdup(session);
	if (prepare(invocation, spec, &err) < 0 || afs_sandbox_start(spec, &tether, &description, &err) < 0)
		return report_error(&err, err.code == EINVAL ? EXIT_USAGE : AFS_EXIT_NOT_RUN);
	if (!invocation->json && !quiet)
		announce_sandbox(stderr, description);
	g_ptr_array_add(invocation->operands, NULL);

	g_autofree char *dir = afs_sandbox_dir(spec->state_dir, spec->id);
	int status = exec_and_report(dir, (char **)invocation->operands->pdata, invocation->json, &result);

	finish_run(spec, result);
	if (invocation->json && result) {
		json_object_update_new(result, json_pack("{s:s, s:O, s:O}", "session", spec->id, "store",
							 json_object_get(description, "store"), "created",
							 json_object_get(description, "created")));
		print_json(result);
	}
	return status;
}

static int run_clone(struct invocation *invocation)
{
	const char *const *ids = (const char *const *)invocation->operands->pdata;
	g_autoptr(json_t) report = NULL;
	struct afs_error err;

	if (afs_settings_complete(&invocation->settings, &err) < 0 ||
	    afs_sandbox_clone(invocation->settings.state_dir, ids[0], ids + 1, invocation->operands->len - 1,
			      &report, &err) < 0)
		return report_failure(&err);

	const json_t *made = json_object_get(report, "sandboxes"),
		     *failed = json_object_get(report, "failed");

	if (invocation->json)
		print_json(report);
	for (size_t i = 0; !invocation->json && i < json_array_size(made); i++)
		announce_sandbox(stdout, json_array_get(made, i));
	for (size_t i = 0; i < json_array_size(failed); i++) {
		afs_error_set(&err, EIO, 0, "%s: %s", text_of(json_array_get(failed, i), "id"),
			      text_of(json_array_get(failed, i), "error"));
		report_error(&err, 0);
	}
	return json_array_size(failed) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void replace_rules(GPtrArray *rules, const GPtrArray *given)
{
	g_ptr_array_set_size(rules, 0);
	for (guint i = 0; given && i < given->len; i++)
		g_ptr_array_add(rules, g_strdup(given->pdata[i]));
}

/* Whichever of the two lists was not given stays. */
static int change_rules(const struct afs_settings *settings, const char *id, struct afs_spec **ret,
			struct afs_error *err)
{
	g_autoptr(json_t) json = NULL;

	if (offline && new_allow)
		return afs_fail(err, EINVAL, "--no-network cannot go with --allow");
	if (afs_sandbox_ask(settings->state_dir, id, "spec", &json, err) < 0)
		return afs_error_result(err);

	AFS_AUTO(afs_spec) *spec = afs_spec_from_json(json);

	if (new_allow || offline)
		replace_rules(spec->allow, new_allow);
	if (new_deny)
		replace_rules(spec->deny, new_deny);
	if (afs_sandbox_resolve_network(settings, spec, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&spec);
	return 0;
}

static int update(struct invocation *invocation, struct afs_error *err)
{
	const char *id = invocation->operands->pdata[0];
	bool changes_rules = new_allow || new_deny || offline;
	g_autoptr(json_t) options = given_spec_options();
	g_autoptr(json_t) description = NULL;
	AFS_AUTO(afs_spec) *rules = NULL;

	if (!changes_rules && json_object_size(options) == 0)
		return afs_fail(err, EINVAL,
				"say what to change, as in --memory 8Gi: see agentfs sandbox update --help");
	if (afs_settings_complete(&invocation->settings, err) < 0 ||
	    (changes_rules && change_rules(&invocation->settings, id, &rules, err) < 0) ||
	    afs_sandbox_update(invocation->settings.state_dir, id, options, rules, &description, err) < 0)
		return afs_error_result(err);
	if (invocation->json)
		print_json(description);
	else
		print_line("updated sandbox %s", id);
	return 0;
}

static int run_update(struct invocation *invocation)
{
	struct afs_error err;

	return exit_status(update(invocation, &err), &err);
}

/* clang-format off */
#define CREATE_OPTIONS \
	{ "quiet", 'q', NULL, "do not say what was created", .flag = &quiet }, \
	{ "all", 0, NULL, "with --from DIR, take the files that git ignores, too", .flag = &source.all }, \
	{ "exclude", 0, "PATTERN", "with --from DIR, leave out what this matches; may be repeated", \
	  .texts = &excludes }
/* clang-format on */

__attribute__((constructor)) static void offer_options(void)
{
	static const struct command_option create_own[] = { CREATE_OPTIONS, { 0 } };
	const struct command_option run_own[] = {
		{ "session", 0, "ID", "the session to create or resume (default: a new one)",
		  .text = &session },
		CREATE_OPTIONS,
		EXEC_OPTIONS,
		{ 0 },
	};
	static const struct command_option update_own[] = {
		{ "allow", 0, "RULE", "replace what may be reached; may be repeated", .texts = &new_allow },
		{ "deny", 0, "RULE", "replace the exceptions; may be repeated", .texts = &new_deny },
		{ "no-network", 0, NULL, "allow nothing", .flag = &offline },
		{ 0 },
	};

	offer_spec_options(create_options, create_own, AFS_SPEC_OPTION);
	offer_spec_options(run_options, run_own, AFS_SPEC_OPTION);
	offer_spec_options(update_options, update_own, AFS_SPEC_UPDATABLE);
}

const struct command run_once_command = {
	.name = "run",
	.operands = "-- COMMAND [ARGUMENT...]",
	.operands_min = 1,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_NETWORK | SCOPE_REPORT,
	.options = run_options,
	.summary = "Run one command in a new sandbox; its session stays",
	.run = run_once,
};

const struct command sandbox_create_command = {
	.name = "sandbox create",
	.operands = "[ID]",
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_NETWORK | SCOPE_REPORT,
	.options = create_options,
	.summary = "Start a sandbox on a new or existing session, and print its id",
	.run = run_create,
};

const struct command sandbox_clone_command = {
	.name = "sandbox clone",
	.operands = "ID NEW...",
	.operands_min = 2,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Start sandboxes with another's options and a copy of its workspace",
	.run = run_clone,
};

const struct command sandbox_update_command = {
	.name = "sandbox update",
	.operands = "ID",
	.operands_min = 1,
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_NETWORK | SCOPE_REPORT,
	.options = update_options,
	.summary = "Change a running sandbox's limits or network rules",
	.run = run_update,
};
