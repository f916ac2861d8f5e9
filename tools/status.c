#include <inttypes.h>
#include <stdlib.h>

#include "cli.h"
#include "lifecycle/status.h"
#include "shared/draft_file.h"

static json_t *abandoned_to_json(const GPtrArray *folders)
{
	json_t *list = json_array();

	for (guint i = 0; i < folders->len; i++) {
		const struct afs_journal_folder *folder = folders->pdata[i];

		if (folder->use != AFS_STAGING_ABANDONED)
			continue;
		json_array_append_new(
			list,
			json_pack("{s:o, s:o, s:o, s:I, s:o}", "session", afs_json_text(folder->session),
				  "store", afs_json_text(folder->store), "path", afs_json_text(folder->path),
				  "unsaved_bytes", (json_int_t)folder->bytes, "unsaved_age_ms",
				  folder->oldest_ms ? json_integer(MAX(0, afs_wall_ms() - folder->oldest_ms))
						    : json_null()));
	}
	return list;
}

static json_t *leftovers_to_json(const char *state_dir)
{
	g_autoptr(GPtrArray) leftovers = afs_leftovers_list(state_dir);
	json_t *list = json_array();

	for (guint i = 0; i < leftovers->len; i++) {
		const struct afs_leftover *leftover = leftovers->pdata[i];

		json_array_append_new(
			list, json_pack("{s:o, s:o, s:o, s:I, s:I}", "path", afs_json_text(leftover->path),
					"store", afs_json_text(g_environ_getenv(leftover->settings, "store")),
					"file", afs_json_text(leftover->data_path), "unsaved_bytes",
					(json_int_t)leftover->size, "unsaved_age_ms",
					(json_int_t)MAX(0, afs_wall_ms() - leftover->modified_ms)));
	}
	return list;
}

static char *size_of(const json_t *object, const char *name)
{
	return g_format_size_full(count_of(object, name), G_FORMAT_SIZE_IEC_UNITS);
}

static void print_member(const char *label, const json_t *object, const char *name)
{
	if (*text_of(object, name))
		print_line("  %-13s%s", label, text_of(object, name));
}

static void print_unsaved(const json_t *object)
{
	g_autofree char *size = size_of(object, "unsaved_bytes");

	if (count_of(object, "unsaved_bytes"))
		print_line("  unsaved      %s, the oldest for %.1f s", size,
			   (double)count_of(object, "unsaved_age_ms") / 1000);
	else if (json_object_get(object, "unsaved_bytes"))
		print_line("  unsaved      nothing");
}

static void print_problems(const char *label, const json_t *problems)
{
	for (size_t i = 0; i < json_array_size(problems); i++) {
		const json_t *problem = json_array_get(problems, i);
		const char *path = text_of(problem, "path");

		print_line("  %-13s%s%s%s", label, path, *path ? ": " : "", text_of(problem, "reason"));
	}
}

static void print_mount(const json_t *mount)
{
	g_autofree char *limit = size_of(mount, "staging_limit_bytes");
	g_autofree char *room = size_of(mount, "staging_disk_free_bytes");
	const json_t *expiry = json_object_get(mount, "credentials_expire_in_ms");
	json_int_t left_s = json_integer_value(expiry) / 1000;
	bool read_only = json_is_true(json_object_get(mount, "read_only"));

	print_line("%s%s: %s%s", is_shared(mount) ? "shared mount" : "session ", text_of(mount, "session"),
		   text_of(mount, "state"), read_only ? " read-only" : "");
	print_member("mount point", mount, "mount_point");
	print_member("store", mount, "store");
	if (count_of(mount, "pid"))
		print_line("  daemon       %" PRIu64, count_of(mount, "pid"));
	print_unsaved(mount);
	if (count_of(mount, "staging_limit_bytes") && !read_only)
		print_line("  staging      up to %s, on a disk with %s free", limit, room);
	if (json_is_integer(expiry))
		print_line("  credentials  %s %lld s%s", left_s < 0 ? "EXPIRED" : "expire in", llabs(left_s),
			   left_s < 0 ? " ago" : "");
	if (json_is_true(json_object_get(mount, "displaced")))
		print_line("  DISPLACED    another writer has taken the session over");
	print_member("read-only", mount, "why_read_only");
	print_member("conflict", mount, "last_conflict");
	print_member("rescued", mount, "rescued");
	print_member("last error", mount, "last_error");
	print_problems("unpublished", json_object_get(mount, "unpublished"));
	print_problems("not taken in", json_object_get(mount, "not_taken_in"));
	print_member("log", mount, "log");
}

static void print_report(const json_t *report)
{
	const json_t *mounts = json_object_get(report, "mounts"),
		     *journals = json_object_get(report, "journals"),
		     *drafts = json_object_get(report, "drafts"),
		     *salvaged = json_object_get(report, "salvaged");

	for (size_t i = 0; i < json_array_size(mounts); i++)
		print_mount(json_array_get(mounts, i));
	if (!json_array_size(mounts))
		print_line("no mounts");
	for (size_t i = 0; i < json_array_size(journals); i++) {
		const json_t *journal = json_array_get(journals, i);

		print_line("session %s: left by a dead daemon; run agentfs drain",
			   text_of(journal, "session"));
		print_member("store", journal, "store");
		print_unsaved(journal);
		print_member("journal", journal, "path");
	}
	for (size_t i = 0; i < json_array_size(drafts); i++) {
		const json_t *draft = json_array_get(drafts, i);

		print_line("file %s: left by a shared mount; run agentfs drain", text_of(draft, "path"));
		print_member("store", draft, "store");
		print_unsaved(draft);
		print_member("kept in", draft, "file");
	}
	for (size_t i = 0; i < json_array_size(salvaged); i++)
		print_line("salvaged files that are in no store: %s",
			   json_string_value(json_array_get(salvaged, i)));
}

static int show_status(struct invocation *invocation, const char *state_dir, struct afs_error *err)
{
	g_autoptr(json_t) mounts = NULL;
	g_autoptr(GPtrArray) folders = NULL;
	g_autoptr(GPtrArray) salvaged = NULL;

	if (afs_status_mounts(state_dir, &mounts, err) < 0 ||
	    afs_status_journals(state_dir, &folders, err) < 0 ||
	    afs_status_salvaged(state_dir, &salvaged, err) < 0)
		return afs_error_result(err);

	g_autoptr(json_t) report =
		json_pack("{s:o, s:O, s:o, s:o, s:o}", "state_dir", afs_json_text(state_dir), "mounts",
			  mounts, "journals", abandoned_to_json(folders), "drafts",
			  leftovers_to_json(state_dir), "salvaged", texts_to_json(salvaged));

	if (invocation->json)
		print_json(report);
	else
		print_report(report);
	return EXIT_SUCCESS;
}

static int run(struct invocation *invocation)
{
	return run_on_state(invocation, show_status);
}

const struct command status_command = {
	.name = "status",
	.operands = "",
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "Show this host's mounts and unsaved data, with no network",
	.run = run,
};
