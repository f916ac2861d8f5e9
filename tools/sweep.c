#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/units.h"
#include "cli.h"
#include "lifecycle/sweep.h"
#include "lifecycle/sweep_record.h"
#include "store/prices.h"
#include "workspace/layout.h"

#define JOBS_MAX 256
#define NO_LIMIT UINT64_MAX

static bool dry_run, include_plain, thorough;
static uint64_t jobs = 32, max_delete = NO_LIMIT;
static const char *shard, *abort_uploads_after = "24h";
static GPtrArray *overrides;

static const struct command_option options[] = {
	{ "override", 0, "PATTERN:SETTING=VALUE", "for matching ids, as in 'ci-*:expire_after=1h'",
	  .texts = &overrides },
	{ "dry-run", 'n', NULL, "report what is due, and change nothing", .flag = &dry_run },
	{ "jobs", 'j', "NUMBER", "sessions at once (default 32)", .count = &jobs },
	{ "shard", 0, "I/N", "only part I of N, counting from 1", .text = &shard },
	{ "max-delete", 0, "NUMBER", "delete at most this many sessions; fail if more are due",
	  .count = &max_delete },
	{ "include-plain", 0, NULL, "also expire other plain objects, even of prefixes that are no session",
	  .flag = &include_plain },
	{ "thorough", 0, NULL, "also search every id ever used for what crashes left", .flag = &thorough },
	{ "abort-uploads-after", 0, "AGE", "when an upload counts as abandoned (default 24h), or never",
	  .text = &abort_uploads_after },
	{ 0 },
};

static const char *const action_names[AFS_SWEEP_ACTIONS] = {
	[AFS_SWEEP_EXPIRED] = "expired", [AFS_SWEEP_CLEARED] = "cleared", [AFS_SWEEP_TIERED] = "tiered",
	[AFS_SWEEP_TIDIED] = "tidied",   [AFS_SWEEP_SKIPPED] = "skipped", [AFS_SWEEP_FAILED] = "failed",
};

static int add_override(struct afs_settings *settings, const char *text, struct afs_error *err)
{
	g_autofree char *copy = g_strdup(text);
	char *value = copy;
	const char *pattern = strsep(&value, ":"), *name = strsep(&value, "=");
	const struct afs_setting *setting = NULL;
	struct afs_settings *override = NULL;

	if (!value)
		return afs_fail(err, EINVAL, "'%s' is not PATTERN:SETTING=VALUE", text);
	return afs_settings_add_override(settings, pattern, &override, err)
		       ?: afs_setting_find_overridable(name, &setting, err)
		       ?: afs_settings_set(override, setting, value, err);
}

static int parse_shard(struct afs_sweep_config *config, struct afs_error *err)
{
	g_auto(GStrv) parts = g_strsplit(shard, "/", 2);

	if (g_strv_length(parts) != 2 ||
	    !g_ascii_string_to_unsigned(parts[1], 10, 1, UINT32_MAX, &config->shards, NULL) ||
	    !g_ascii_string_to_unsigned(parts[0], 10, 1, config->shards, &config->shard, NULL))
		return afs_fail(err, EINVAL, "--shard needs I/N with I from 1 to N, such as 1/4");
	config->shard--;
	return 0;
}

static int read_options(struct afs_settings *settings, struct afs_sweep_config *config, struct afs_error *err)
{
	if (jobs < 1 || jobs > JOBS_MAX)
		return afs_fail(err, EINVAL, "--jobs needs a number from 1 to %d", JOBS_MAX);
	if (g_ascii_strcasecmp(abort_uploads_after, "never") != 0 &&
	    (afs_duration_parse(abort_uploads_after, &config->abort_uploads_after_ms) < 0 ||
	     !config->abort_uploads_after_ms))
		return afs_fail(err, EINVAL,
				"--abort-uploads-after needs a duration above 0, such as 24h, or never");
	for (guint i = 0; overrides && i < overrides->len; i++)
		if (add_override(settings, overrides->pdata[i], err) < 0)
			return afs_wrap(err, "--override");
	config->settings = settings;
	config->jobs = (unsigned)jobs;
	config->thorough = thorough;
	config->limits_deletes = max_delete != NO_LIMIT;
	config->max_delete = max_delete;
	return shard ? parse_shard(config, err) : 0;
}

/* Sessions are printed as they are done, so that a sweep that is killed still leaves a record. */
struct printer {
	bool as_json;
	uint64_t rows;
	GPtrArray *warnings;
};

static const char *reason_of(const struct afs_swept *swept)
{
	static const char *const reasons[] = {
		[AFS_RETIRE_ABSENT] = "not a session",
		[AFS_RETIRE_IN_USE] = "in use",
		[AFS_RETIRE_ACCESSED] = "accessed meanwhile",
		[AFS_RETIRE_UNCLOSED] = "its writer did not close it",
		[AFS_RETIRE_KEPT] = "kept",
	};

	if (swept->action == AFS_SWEEP_SKIPPED)
		return reasons[swept->result->outcome];
	if (swept->action == AFS_SWEEP_FAILED)
		return swept->problem;
	return swept->action <= AFS_SWEEP_CLEARED && swept->result->pins ? "forks still need some of it"
									 : NULL;
}

static json_t *amount_to_json(struct afs_retire_amount amount)
{
	return json_pack("{s:I, s:I}", "objects", (json_int_t)amount.objects, "bytes",
			 (json_int_t)amount.bytes);
}

static char *format_bytes(uint64_t bytes)
{
	return g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
}

static void print_session(void *arg, const struct afs_swept *swept)
{
	struct printer *printer = arg;
	const struct afs_retired *result = swept->result;
	struct afs_error failure;

	if (printer->as_json) {
		g_autoptr(json_t) row =
			json_pack("{s:s, s:s, s:o, s:o, s:o, s:o}", "id", swept->session, "action",
				  action_names[swept->action], "deleted", amount_to_json(result->deleted),
				  "plain_deleted", amount_to_json(result->plain), "tiered",
				  amount_to_json(result->tiered), "note", afs_json_text(reason_of(swept)));

		fputs(printer->rows ? ",\n    " : "\n    ", stdout);
		json_dumpf(row, stdout, JSON_ENSURE_ASCII);
	} else {
		g_autofree char *deleted = format_bytes(result->deleted.bytes + result->plain.bytes);
		g_autofree char *tiered = format_bytes(result->tiered.bytes);

		if (!printer->rows)
			print_line("%-24s %-8s %11s %11s", "SESSION", "ACTION", "DELETED", "TIERED");
		print_line("%-24s %-8s %11s %11s  %s", swept->session, action_names[swept->action], deleted, tiered,
			   swept->problem ? "" : reason_of(swept) ?: "");
	}
	printer->rows++;
	fflush(stdout);
	if (swept->problem) {
		afs_error_set(&failure, EIO, 0, "%s: %s", swept->session, swept->problem);
		report_error(&failure, EXIT_FAILURE);
	}
}

static void print_warning(void *arg, const char *message)
{
	struct printer *printer = arg;
	g_autofree char *line = afs_printable(message);

	g_ptr_array_add(printer->warnings, g_strdup(message));
	fprintf(stderr, "%s: warning: %s\n", program_invocation_short_name, line);
}

static void print_amount(const char *label, struct afs_retire_amount amount)
{
	g_autofree char *size = format_bytes(amount.bytes);

	print_line("%-14s %s in %" PRIu64 " objects", label, size, amount.objects);
}

static void print_tiering(const struct afs_sweep_report *report)
{
	const struct afs_tiering_cost *cost = &report->cost;
	g_autofree char *unpriced = format_bytes(report->unpriced_bytes);

	if (cost->tiered_usd > 0)
		print_line("%-14s $%.6f tiered, $%.6f untiered, until expiry%s", "Storage", cost->tiered_usd,
			   cost->untiered_usd,
			   cost->tiered_usd > cost->untiered_usd
				   ? "; --tier-when cheaper skips what does not pay"
				   : "");
	if (report->unpriced_bytes)
		print_line("%-14s no price is known for the class of %s", "Storage", unpriced);
	if (report->would_not_pay)
		print_line("%-14s %" PRIu64 " sessions, for which it would not pay", "Not tiered",
			   report->would_not_pay);
}

static void print_totals(struct afs_store *store, const struct afs_sweep_report *report)
{
	struct afs_store_stats stats = afs_store_read_stats(store);
	g_autoptr(GString) actions = g_string_new(NULL);

	for (size_t i = 0; i < AFS_SWEEP_ACTIONS; i++)
		if (report->actions[i])
			g_string_append_printf(actions, ", %" PRIu64 " %s", report->actions[i],
					       action_names[i]);
	print_line("%-14s %s%s", "Store", store->url, dry_run ? " (dry run: nothing was changed)" : "");
	print_line("%-14s %" PRIu64 " seen%s", "Sessions", report->sessions, actions->str);
	print_amount("Deleted", report->deleted);
	if (report->plain.objects)
		print_amount("Plain deleted", report->plain);
	print_amount("Tiered", report->tiered);
	print_tiering(report);
	if (report->pinned)
		print_line("%-14s %" PRIu64 " deleted sessions that forks still need", "Pinned",
			   report->pinned);
	if (report->uploads_aborted)
		print_line("%-14s %" PRIu64 " aborted", "Uploads", report->uploads_aborted);
	print_line("%-14s %" PRIu64 ", about $%.6f", "Requests",
		   stats.gets + stats.heads + stats.puts + stats.lists + stats.deletes,
		   afs_requests_usd(store, &stats));
}

static json_t *totals_to_json(struct afs_store *store, const struct afs_sweep_report *report,
			      const GPtrArray *warnings, const char *error)
{
	struct afs_store_stats stats = afs_store_read_stats(store);
	json_t *counts = json_pack("{s:I, s:I, s:I, s:I}", "seen", (json_int_t)report->sessions, "deferred",
				   (json_int_t)report->deferred, "would_not_pay",
				   (json_int_t)report->would_not_pay, "pinned", (json_int_t)report->pinned);

	for (size_t i = 0; i < AFS_SWEEP_ACTIONS; i++)
		json_object_set_new(counts, action_names[i], json_integer((json_int_t)report->actions[i]));

	return json_pack("{s:o, s:b, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:I, s:o, s:f, s:{s:f, s:f, s:I}}",
			 "store", afs_json_text(store->url), "dry_run", dry_run, "ok", !error, "error",
			 afs_json_text(error), "warnings", texts_to_json(warnings), "counts", counts,
			 "deleted", amount_to_json(report->deleted), "plain_deleted",
			 amount_to_json(report->plain), "tiered", amount_to_json(report->tiered),
			 "uploads_aborted", (json_int_t)report->uploads_aborted, "requests",
			 afs_json_requests(&stats), "estimated_cost_usd", afs_requests_usd(store, &stats),
			 "tiering", "tiered_usd", report->cost.tiered_usd, "untiered_usd",
			 report->cost.untiered_usd, "unpriced_bytes", (json_int_t)report->unpriced_bytes);
}

/* Ends the object that run() began. */
static void print_json_totals(const json_t *totals)
{
	fputs("\n  ],", stdout);
	json_dumpf(totals, stdout, JSON_EMBED | JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
	puts("}");
}

static int check_complete(const struct afs_sweep_report *report, struct afs_error *err)
{
	if (report->deferred)
		return afs_fail(err, E2BIG,
				"--max-delete %" PRIu64 " was reached, and %" PRIu64 " more are due",
				max_delete, report->deferred);
	if (report->actions[AFS_SWEEP_FAILED])
		return afs_fail(
			err, EIO,
			"%" PRIu64
			" of the sessions could not be swept; 'agentfs fsck SESSION' looks for damage",
			report->actions[AFS_SWEEP_FAILED]);
	return 0;
}

static int ignore_key(void *arg G_GNUC_UNUSED, const char *key G_GNUC_UNUSED,
		      const struct afs_object_info *info G_GNUC_UNUSED, struct afs_error *err G_GNUC_UNUSED)
{
	return 0;
}

/* For agentfs metrics. */
static void record(const struct afs_sweep_config *config, struct afs_store *store,
		   const struct afs_sweep_report *report, bool ok, int64_t started_ms)
{
	const struct printer *printer = config->arg;
	g_autoptr(json_t) totals = totals_to_json(store, report, printer->warnings, NULL);
	g_autofree char *part =
		g_strdup_printf("%" PRIu64 "/%" PRIu64, config->shard + 1, MAX(config->shards, 1));
	struct afs_error err;

	if (!dry_run && afs_sweep_record_write(config->settings->state_dir, store, part, ok,
					       afs_system.monotonic_ms() - started_ms, totals, &err) < 0)
		report_warning("agentfs metrics will not show this sweep: %s", err.msg);
}

static int run(struct invocation *invocation)
{
	struct afs_settings *settings = &invocation->settings;
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	struct printer printer = { .as_json = invocation->json, .warnings = warnings };
	struct afs_sweep_config config = { .on_session = print_session,
					   .on_warning = print_warning,
					   .arg = &printer };
	AFS_AUTO(afs_host) *host = NULL;
	struct afs_sweep_report report = { 0 };
	int64_t started_ms = afs_system.monotonic_ms();
	struct afs_error err;

	if (read_options(settings, &config, &err) < 0 || open_host(settings, false, &host, &err) < 0)
		return report_failure(&err);
	if (afs_store_list(host->store,
			   &(struct afs_list){ .prefix = AFS_LIVE_PREFIX, .limit = 1, .visit = ignore_key },
			   &err) < 0) {
		record(&config, host->store, &report, false, started_ms);
		return report_error(&err, EXIT_FAILURE);
	}
	afs_host_be_patient(host);
	config.retire = (struct afs_retire){ .store = host->store,
					     .cache = host->cache,
					     .state_dir = settings->state_dir,
					     .single_writer = settings->single_writer,
					     .dry_run = dry_run,
					     .include_plain = include_plain };
	if (printer.as_json)
		fputs("{\n  \"sessions\": [", stdout);

	int rc = afs_sweep(&config, &report, &err) < 0 ? afs_wrap(&err, "the sweep stopped early")
						       : check_complete(&report, &err);

	record(&config, host->store, &report, rc == 0, started_ms);
	if (printer.as_json) {
		g_autoptr(json_t) totals =
			totals_to_json(host->store, &report, warnings, rc < 0 ? err.msg : NULL);

		print_json_totals(totals);
	} else {
		if (printer.rows)
			putchar('\n');
		print_totals(host->store, &report);
	}
	fflush(stdout);
	return rc < 0 ? report_error(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}

const struct command sweep_command = {
	.name = "sweep",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | AFS_SCOPE_SWEEP | SCOPE_REPORT,
	.options = options,
	.summary = "Tier idle sessions and delete old ones, keeping their output/",
	.run = run,
};
