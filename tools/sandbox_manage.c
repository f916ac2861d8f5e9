/* The commands that look at, pause and remove live sandboxes. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "sandbox/sandboxes.h"
#include "sandbox_options.h"

#define REMOVALS_AT_ONCE 16

static char *format_age(uint64_t ms)
{
	uint64_t s = ms / 1000;

	return g_strdup_printf("%" PRIu64 ":%02" PRIu64 ":%02" PRIu64, s / 3600, s / 60 % 60, s % 60);
}

static int run_ls(struct invocation *invocation)
{
	struct afs_error err;

	if (afs_settings_complete(&invocation->settings, &err) < 0)
		return report_failure(&err);

	json_t *list = afs_sandbox_list(invocation->settings.state_dir, false);
	g_autoptr(json_t) report = json_pack("{s:o}", "sandboxes", list);
	int width = (int)strlen("SANDBOX");

	if (invocation->json) {
		print_json(report);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < json_array_size(list); i++)
		width = MAX(width, (int)strlen(text_of(json_array_get(list, i), "id")));
	print_line("%-*s  %-8s  %8s  %8s  %s", width, "SANDBOX", "STATE", "AGE", "IDLE", "TASK");
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *one = json_array_get(list, i);
		g_autofree char *age = format_age(count_of(one, "age_ms"));
		g_autofree char *idle = format_age(count_of(one, "idle_ms"));

		print_line("%-*s  %-8s  %8s  %8s  %s", width, text_of(one, "id"), text_of(one, "state"), age,
			   idle, text_of(one, "task"));
	}
	return EXIT_SUCCESS;
}

/* The command's last word is what the supervisor is asked. */
static int ask(struct invocation *invocation, void (*print)(const json_t *reply))
{
	g_autoptr(json_t) reply = NULL;
	struct afs_error err;
	int rc = afs_settings_complete(&invocation->settings, &err)
			 ?: afs_sandbox_ask(invocation->settings.state_dir, invocation->operands->pdata[0],
					    strrchr(invocation->command->name, ' ') + 1, &reply, &err);

	if (rc == 0)
		(invocation->json ? print_json : print)(reply);
	return exit_status(rc, &err);
}

static void print_members(const char *prefix, json_t *object)
{
	const char *name = NULL;
	json_t *value = NULL;

	json_object_foreach(object, name, value)
	{
		g_autofree char *path = g_strconcat(prefix, *prefix ? "." : "", name, NULL);
		g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));

		if (json_is_object(value))
			print_members(path, value);
		else
			print_line("%-30s %s", path, json_is_null(value) ? "none" : json_string_value(value) ?: text);
	}
}

static void print_description(const json_t *description)
{
	print_members("", (json_t *)description);
}

static void print_usage_of(const char *title, uint64_t bytes, uint64_t limit)
{
	g_autofree char *used = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *most = g_format_size_full(limit, G_FORMAT_SIZE_IEC_UNITS);

	print_line("%-10s %s of %s", title, used, most);
}

static void print_stats(const json_t *stats)
{
	const json_t *limits = json_object_get(stats, "limits"),
		     *workspace = json_object_get(stats, "workspace");
	const json_t *commands = json_object_get(stats, "commands");

	print_line("%-10s %.2f s used, %.2f s held back", "cpu", (double)count_of(stats, "cpu_ms") / 1000,
		   (double)count_of(stats, "cpu_throttled_ms") / 1000);
	print_usage_of("memory", count_of(stats, "memory_bytes"), count_of(limits, "memory_bytes"));
	print_line("%-10s %" PRIu64, "oom kills", count_of(stats, "oom_kills"));
	print_line("%-10s %" PRIu64 " of %" PRIu64, "pids", count_of(stats, "pids"),
		   count_of(limits, "pids_limit"));
	print_usage_of("workspace", count_of(workspace, "bytes"), count_of(limits, "quota_bytes"));
	print_line("%-10s %" PRIu64 " bytes", "unsaved", count_of(workspace, "unsaved_bytes"));
	print_line("%-10s %" PRIu64 " started, %" PRIu64 " running", "commands",
		   count_of(commands, "started"), count_of(commands, "running"));
	print_line("%-10s %" PRIu64 " connections refused", "network", count_of(stats, "egress_denials"));
}

static void print_state(const json_t *description)
{
	print_line("sandbox %s is %s", text_of(description, "id"), text_of(description, "state"));
}

static int run_inspect(struct invocation *invocation)
{
	return ask(invocation, print_description);
}

static int run_stats(struct invocation *invocation)
{
	return ask(invocation, print_stats);
}

static int run_freeze(struct invocation *invocation)
{
	return ask(invocation, print_state);
}

struct removal {
	const char *state_dir, *id;
	json_t *outcome;
	struct afs_error err;
};

static bool force;

static int remove_one(void *removals, size_t index, G_GNUC_UNUSED struct afs_error *unused)
{
	struct removal *removal = (struct removal *)removals + index;
	int rc = afs_sandbox_remove(removal->state_dir, removal->id, &removal->outcome, &removal->err)
			 ?: check_saved(removal->outcome, &removal->err);

	if (rc == 0 || (force && rc == -ECONNREFUSED))
		removal->err.code = 0;
	return 0;
}

static int run_rm(struct invocation *invocation)
{
	size_t count = invocation->operands->len;
	g_autofree struct removal *removals = g_new0(struct removal, count);
	json_t *removed = json_array();
	g_autoptr(json_t) report = json_pack("{s:o}", "removed", removed);
	struct afs_error err;
	int status = EXIT_SUCCESS;

	if (afs_settings_complete(&invocation->settings, &err) < 0)
		return report_failure(&err);
	for (size_t i = 0; i < count; i++)
		removals[i] = (struct removal){ .state_dir = invocation->settings.state_dir,
						.id = invocation->operands->pdata[i] };
	afs_parallel(count, REMOVALS_AT_ONCE, remove_one, removals, &err);
	for (const struct removal *r = removals; r < removals + count; r++) {
		if (r->err.code)
			status = report_failure(&r->err);
		else if (r->outcome && !invocation->json)
			print_line("removed sandbox %s; its session is saved in %s", r->id,
				   text_of(r->outcome, "store"));
		if (r->outcome)
			json_array_append_new(removed, r->outcome);
	}
	if (invocation->json)
		print_json(report);
	return status;
}

#define ON_ONE(verb, summary_, run_)                                                                         \
	const struct command sandbox_##verb##_command = { .name = "sandbox " #verb,                          \
							  .operands = "ID",                                  \
							  .operands_min = 1,                                 \
							  .operands_max = 1,                                 \
							  .scopes = AFS_SCOPE_STORE | SCOPE_REPORT,          \
							  .summary = (summary_),                             \
							  .run = (run_) }

ON_ONE(inspect, "Show a sandbox's state, limits and network", run_inspect);
ON_ONE(stats, "Show what a sandbox uses", run_stats);
ON_ONE(pause, "Freeze a sandbox's processes", run_freeze);
ON_ONE(resume, "Let a paused sandbox run again", run_freeze);

const struct command sandbox_ls_command = {
	.name = "sandbox ls",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "List this host's sandboxes",
	.run = run_ls,
};

static const struct command_option rm_options[] = {
	{ "force", 'f', NULL, "a sandbox that has already ended is no failure", .flag = &force },
	{ 0 },
};

const struct command sandbox_rm_command = {
	.name = "sandbox rm",
	.operands = "ID...",
	.operands_min = 1,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = rm_options,
	.summary = "End sandboxes and save their sessions, which stay",
	.run = run_rm,
};
