/* agentfs export. */
#include "transfer/export.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cli.h"
#include "progress.h"

#define NAMES_SHOWN 5

static bool only_output, keep_all, keep_git, keep_links;
static const char *format_name;
static uint64_t expansion_max = AFS_EXPANSION_DEFAULT;

static const struct {
	const char *list, *reason, *text;
} notes[AFS_EXPORT_REASONS] = {
	[AFS_EXPORT_GIT] = { "left_out", "git",
			     "left out .git, from which git runs commands (--keep-git keeps it)" },
	[AFS_EXPORT_OUTSIDE_LINK] = { "left_out", "outside_link",
				      "left out links that lead outside (--keep-links keeps them)" },
	[AFS_EXPORT_SPECIAL] = { "left_out", "special", "left out FIFOs, sockets and devices" },
	[AFS_EXPORT_LINK] = { "left_out", "link", "left out links, which a bucket cannot hold" },
	[AFS_EXPORT_UNFIT_NAME] = { "left_out", "name",
				    "left out names that only a directory or tar can hold" },
	[AFS_EXPORT_BARE_REPOSITORY] = { "warnings", "bare_repository",
					 "warning: git would run commands from the bare repository around" },
	[AFS_EXPORT_CASE_CLASH] = { "warnings", "case_clash",
				    "warning: names that clash with others on macOS and Windows" },
};

struct destination {
	const char *name;
	enum afs_export_kind kind;
	const struct afs_archive_format *format;
	bool is_stdout;
};

static int choose_destination(const struct invocation *invocation, struct destination *ret,
			      struct afs_error *err)
{
	const char *name = invocation->operands->pdata[1];
	struct destination to = { .name = name, .is_stdout = g_str_equal(name, "-") };
	bool is_bucket = g_ascii_strncasecmp(name, "s3://", strlen("s3://")) == 0;

	if (!*name || (!is_bucket && strstr(name, "://")))
		return afs_fail(err, EINVAL,
				"cannot export to '%s': give a directory, an archive, - or s3://", name);
	if (format_name || to.is_stdout)
		to.format = afs_archive_format_named(format_name ?: "tar");
	else
		to.format = afs_archive_format_of(name);
	if (format_name && !to.format)
		return afs_fail(err, EINVAL,
				"no format is called '%s': use tar, tar.gz, tar.zst, tar.xz, tar.bz2 or zip",
				format_name);
	if (is_bucket && to.format)
		return afs_fail(err, EINVAL, "a bucket takes plain objects, not an archive: name a prefix");
	if (to.is_stdout && invocation->json)
		return afs_fail(err, EINVAL, "--json and the archive cannot share standard output");
	if (to.is_stdout && isatty(STDOUT_FILENO))
		return afs_fail(err, EINVAL, "an archive is not for a terminal: redirect standard output");
	to.kind = is_bucket ? AFS_EXPORT_OBJECTS : to.format ? to.format->kind : AFS_EXPORT_DIRECTORY;
	*ret = to;
	return 0;
}

static int write_archive(struct afs_export *export, const struct destination *to, struct afs_error *err)
{
	if (to->is_stdout)
		return afs_export_to_archive(export, to->format, STDOUT_FILENO, err);

	AFS_AUTO_FD int fd = open(to->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return afs_fail_errno(err, "create %s", to->name);

	int rc = afs_export_to_archive(export, to->format, fd, err);

	if (rc == 0 && close(g_steal_fd(&fd)) < 0)
		rc = afs_fail_errno(err, "write %s", to->name);
	if (rc < 0)
		unlink(to->name);
	return rc;
}

static int write_objects(struct afs_export *export, const struct destination *to, const struct afs_host *host,
			 struct afs_error *err)
{
	AFS_AUTO(afs_store) *store = NULL;

	if (afs_store_open_at(host->settings, to->name, &store, err) < 0)
		return afs_error_result(err);
	return afs_export_to_objects(export, store, err);
}

static void print_notes(const struct afs_export *export)
{
	for (size_t reason = 0; reason < AFS_EXPORT_REASONS; reason++) {
		const GPtrArray *names = export->notes[reason];

		if (names->len)
			fprintf(stderr, "%s: %s:\n", program_invocation_short_name, notes[reason].text);
		for (guint i = 0; i < MIN(names->len, NAMES_SHOWN); i++) {
			g_autofree char *name = afs_printable(names->pdata[i]);

			fprintf(stderr, "  %s\n", name);
		}
		if (names->len > NAMES_SHOWN)
			fprintf(stderr, "  and %u more, which --json lists\n", names->len - NAMES_SHOWN);
	}
}

static void print_report(const struct afs_export *export, const struct afs_host *host, const char *session,
			 const struct destination *to)
{
	g_autoptr(json_t) report = json_pack(
		"{s:s, s:I, s:o, s:o, s:I, s:I, s:I, s:I, s:[], s:[]}", "session", session, "commit",
		(json_int_t)afs_workspace_status(export->request.ws).commit, "store",
		afs_json_text(host->store->url), "destination", afs_json_text(to->name), "files",
		(json_int_t) export->files, "directories", (json_int_t) export->directories, "links",
		(json_int_t) export->links, "bytes", (json_int_t) export->bytes, "left_out", "warnings");

	for (size_t reason = 0; reason < AFS_EXPORT_REASONS; reason++)
		for (guint i = 0; i < export->notes[reason]->len; i++)
			json_array_append_new(json_object_get(report, notes[reason].list),
					      json_pack("{s:o, s:s}", "path",
							afs_json_text(export->notes[reason]->pdata[i]),
							"reason", notes[reason].reason));
	print_json(report);
}

static void print_summary(const struct afs_export *export, const char *session, const struct destination *to)
{
	g_autofree char *size = g_format_size(export->bytes);

	print_notes(export);
	if (!to->is_stdout)
		print_line("exported %" PRIu64 " file%s (%s) of %s@%" PRIu64 " to %s", export->files,
			   export->files == 1 ? "" : "s", size, session,
			   afs_workspace_status(export->request.ws).commit, to->name);
}

static void show_progress(void *progress, uint64_t files, uint64_t bytes)
{
	progress_update(progress, files, bytes);
}

static int export_files(const struct invocation *invocation, const struct afs_host *host,
			const struct afs_ref_name *ref, struct afs_error *err)
{
	AFS_AUTO(afs_workspace) *ws = NULL;
	AFS_AUTO(afs_export) *export = NULL;
	struct progress progress = { .verb = "exporting" };
	struct destination to;

	if (choose_destination(invocation, &to, err) < 0 || afs_host_read(host, ref, &ws, err) < 0)
		return afs_error_result(err);

	struct afs_export_request request = {
		.ws = ws,
		.kind = to.kind,
		.top = only_output ? "output" : "",
		.paths = (const char *const *)invocation->operands->pdata + 2,
		.path_count = invocation->operands->len - 2,
		/* The bucket's name is counted too, which errs on the safe side. */
		.name_max = to.kind == AFS_EXPORT_OBJECTS
				    ? AFS_KEY_MAX - MIN(strlen(to.name), AFS_KEY_MAX - 1)
				    : 0,
		.keep_git = keep_all || keep_git,
		.keep_outside_links = keep_all || keep_links,
		.expansion_max = expansion_max,
		.progress = isatty(STDERR_FILENO) ? show_progress : NULL,
		.arg = &progress,
	};

	if (afs_export_plan(&request, &export, err) < 0)
		return afs_error_result(err);
	progress.total_bytes = export->bytes;

	int rc = to.format                       ? write_archive(export, &to, err)
		 : to.kind == AFS_EXPORT_OBJECTS ? write_objects(export, &to, host, err)
						 : afs_export_to_directory(export, to.name, err);

	progress_end(&progress);
	if (rc == 0 && invocation->json)
		print_report(export, host, ref->session, &to);
	else if (rc == 0)
		print_summary(export, ref->session, &to);
	return rc;
}

static int run_export(struct invocation *invocation)
{
	return run_on_session(invocation, export_files);
}

static const struct command_option export_options[] = {
	{ "output", 0, NULL, "export what is in output/, and nothing else", .flag = &only_output },
	{ "format", 0, "FORMAT", "tar, tar.gz, tar.zst, tar.xz, tar.bz2 or zip, whatever DEST's suffix",
	  .text = &format_name },
	{ "keep-git", 0, NULL, "include .git, from which git runs commands", .flag = &keep_git },
	{ "keep-links", 0, NULL, "include links that lead outside the export", .flag = &keep_links },
	{ "all", 'a', NULL, "both: a faithful copy, for a workspace that you trust", .flag = &keep_all },
	{ "max-expansion", 0, "SIZE", "what holes and hard links may add to a zip or a bucket (default: 4Gi)",
	  .size = &expansion_max },
	{ 0 },
};

const struct command export_command = {
	.name = "export",
	.operands = "SESSION[@COMMIT] DEST [PATH...]",
	.operands_min = 2,
	.operands_max = G_MAXUINT,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.options = export_options,
	.summary = "Copy a session's files to a new directory, an archive, - or an S3 prefix",
	.run = run_export,
};
