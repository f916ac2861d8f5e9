/* agentfs import */
#include "host/import.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/log.h"
#include "cli.h"
#include "import_report.h"
#include "progress.h"

static struct afs_source_config source;
static GPtrArray *excludes;
static atomic_bool interrupted;

static const struct {
	const char *key, *text, *advice;
} notes[AFS_SOURCE_NOTES] = {
	[AFS_NOTE_EXCLUDED] = { "excluded", "left out as excluded", "" },
	[AFS_NOTE_IGNORED] = { "ignored", "left out as ignored by git", "; --all takes them" },
	[AFS_NOTE_SPECIAL] = { "special", "left out as FIFOs, sockets or devices", "" },
	[AFS_NOTE_CREDENTIALS] = { "credentials_removed",
				   "git configurations that went in without their credentials", "" },
	[AFS_NOTE_OUTSIDE_LINK] = { "outside_links", "symbolic links that point outside the tree", "" },
};

static void on_signal(int number G_GNUC_UNUSED)
{
	interrupted = true;
}

/* The first signal undoes the import, and a second ends the process. */
static void catch_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaction(numbers[i], &action, NULL);
}

static bool proceed(void *progress, const struct afs_source_report *report)
{
	progress_update(progress, report->entries, report->bytes);
	return !interrupted;
}

void print_import_notes(const struct afs_source_report *report)
{
	for (size_t i = 0; i < AFS_SOURCE_NOTES; i++) {
		g_autofree char *first = afs_printable(report->notes[i].first);
		uint64_t count = report->notes[i].count;

		if (count)
			fprintf(stderr, "%s: %" PRIu64 " (%s%s)%s\n", notes[i].text, count, first,
				count > 1 ? ", ..." : "", notes[i].advice);
	}
}

static void print_report(json_t *reply, const struct afs_source_report *report, bool json)
{
	g_autofree char *size = g_format_size(count_of(reply, "bytes"));

	for (size_t i = 0; i < AFS_SOURCE_NOTES; i++)
		json_object_set_new(reply, notes[i].key, json_integer((json_int_t)report->notes[i].count));
	if (!json)
		print_import_notes(report);
	if (json)
		print_json(reply);
	else
		print_line("imported %" PRIu64 " files (%s) into %ssession %s in %s, as commit %" PRIu64 "%s",
			   count_of(reply, "files") + count_of(reply, "symlinks") +
				   count_of(reply, "hard_links"),
			   size, json_is_true(json_object_get(reply, "created")) ? "the new " : "",
			   text_of(reply, "session"), text_of(reply, "store"), count_of(reply, "commit"),
			   json_is_true(json_object_get(reply, "made_base")) ? " (@base)" : "");
}

static int import(const struct invocation *invocation, const struct afs_host *host,
		  const struct afs_ref_name *ref, struct afs_error *err)
{
	const char *name = invocation->operands->pdata[1];
	struct progress progress = { .verb = "importing" };
	AFS_AUTO(afs_store) *objects = NULL;
	g_autoptr(json_t) reply = NULL;
	struct afs_source_config config = source;
	struct afs_source_report report;

	if (refuse_commit(ref, err) < 0)
		return afs_error_result(err);
	if (g_ascii_strncasecmp(name, "s3://", strlen("s3://")) == 0 &&
	    afs_store_open_at(host->settings, name, &objects, err) < 0)
		return afs_error_result(err);
	config.name = name;
	config.objects = objects;
	config.excludes = excludes;
	config.proceed = proceed;
	config.arg = &progress;
	catch_signals();

	int rc = afs_import(host, ref->session, &config, &report, &reply, err);

	progress_end(&progress);
	if (rc == 0)
		print_report(reply, &report, invocation->json);
	return rc;
}

static int run_import(struct invocation *invocation)
{
	return run_on_session(invocation, import);
}

static const struct command_option options[] = {
	{ "into", 0, "DIR", "put the files in this directory of the session", .text = &source.into },
	{ "exclude", 0, "PATTERN", "leave out what this .gitignore line matches; may be repeated",
	  .texts = &excludes },
	{ "all", 'a', NULL, "take the files that git ignores, too", .flag = &source.all },
	{ "max-size", 0, "SIZE", "refuse more data (default for an archive: 1Gi + 100 times its size)",
	  .size = &source.bytes_max },
	{ "max-entries", 0, "N", "refuse more entries (default: 10000000)", .count = &source.entries_max },
	{ 0 },
};

const struct command import_command = {
	.name = "import",
	.operands = "SESSION DIRECTORY|ARCHIVE|-|s3://BUCKET/PREFIX",
	.operands_min = 2,
	.operands_max = 2,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = options,
	.summary = "Merge files into a session, and create it if need be",
	.run = run_import,
};
