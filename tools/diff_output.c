#include "diff_output.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "transfer/risks.h"

#define PLAIN "\033[m"
#define NAME_COLUMNS_MAX 50
#define BAR_COLUMNS 30
#define PATHS_NAMED 10 /* in one remark */

static const char *const colors[] = {
	[AFS_PATCH_HEADER] = "\033[1m",   [AFS_PATCH_HUNK] = "\033[36m", [AFS_PATCH_ADDED] = "\033[32m",
	[AFS_PATCH_DELETED] = "\033[31m", [AFS_PATCH_OTHER] = NULL,
};

static const struct {
	const char *name, *description;
} reasons[AFS_OMISSION_REASONS] = {
	[AFS_OMITTED_IGNORED] = { "ignored", "ignored by the base's .gitignore (--all includes them)" },
	[AFS_OMITTED_GIT] = { "git", "git's own" },
	[AFS_OMITTED_SPECIAL] = { "special", "FIFOs, sockets or devices" },
	[AFS_OMITTED_EMPTY] = { "empty_directory", "empty directories" },
};

static const struct afs_change *change_at(const struct afs_changes *changes, guint index)
{
	return &g_array_index(changes->list, struct afs_change, index);
}

static const struct afs_omission *omission_at(const struct afs_changes *changes, guint index)
{
	return &g_array_index(changes->omitted, struct afs_omission, index);
}

static void print_colored(const struct diff_style *style, enum afs_patch_line kind, struct afs_bytes text)
{
	const char *color = style->color && text.size ? colors[kind] : NULL;

	if (color)
		fputs(color, stdout);
	if (style->terminal)
		print_for_terminal((const char *)text.data, text.size, true);
	else
		fwrite(text.data, 1, text.size, stdout);
	if (color)
		fputs(PLAIN, stdout);
}

bool print_patch_line(void *arg, enum afs_patch_line kind, struct afs_bytes line)
{
	print_colored(arg, kind, line);
	putchar('\n');
	return !ferror(stdout);
}

static void print_field(const char *path, bool nul_ended)
{
	g_autofree char *quoted = afs_patch_quote("", path);

	printf("%c%s", nul_ended ? '\0' : '\t', nul_ended ? path : quoted);
}

void print_name_status(const struct afs_changes *changes, bool nul_ended)
{
	for (guint i = 0; i < changes->list->len; i++) {
		const struct afs_change *change = change_at(changes, i);

		putchar((int)change->kind);
		if (change->kind == AFS_CHANGE_RENAMED)
			print_field(change->old.path, nul_ended);
		print_field(afs_change_path(change), nul_ended);
		putchar(nul_ended ? '\0' : '\n');
	}
}

static char *title_of(const struct afs_change *change)
{
	g_autofree char *path = afs_patch_quote("", afs_change_path(change));

	if (change->kind != AFS_CHANGE_RENAMED)
		return g_steal_pointer(&path);

	g_autofree char *from = afs_patch_quote("", change->old.path);

	return g_strconcat(from, " => ", path, NULL);
}

static void print_bar(const struct diff_style *style, enum afs_patch_line kind, uint64_t lines, uint64_t most)
{
	size_t columns = most <= BAR_COLUMNS ? lines : (lines * BAR_COLUMNS + most - 1) / most;
	g_autofree char *bar = g_strnfill(columns, kind == AFS_PATCH_ADDED ? '+' : '-');

	print_colored(style, kind, afs_bytes_of_text(bar));
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

void print_stat(const struct afs_changes *changes, const struct afs_line_counts *counts,
		const struct diff_style *style)
{
	uint64_t added = 0, deleted = 0, most = 0;
	guint count = changes->list->len;
	size_t columns = 0;

	for (guint i = 0; i < count; i++) {
		g_autofree char *title = title_of(change_at(changes, i));

		columns = MAX(columns, MIN(strlen(title), NAME_COLUMNS_MAX));
		most = MAX(most, counts[i].added + counts[i].deleted);
		added += counts[i].added;
		deleted += counts[i].deleted;
	}
	for (guint i = 0; i < count; i++) {
		const struct afs_change *change = change_at(changes, i);
		g_autofree char *title = title_of(change);
		uint64_t lines = counts[i].added + counts[i].deleted;

		printf(" %-*s | ", (int)columns, title);
		if (counts[i].binary) {
			printf("Bin %" PRIu64 " -> %" PRIu64 " bytes\n", change->old.size, change->new.size);
			continue;
		}
		printf("%*" PRIu64 "%s", snprintf(NULL, 0, "%" PRIu64, most), lines, lines ? " " : "");
		print_bar(style, AFS_PATCH_ADDED, counts[i].added, most);
		print_bar(style, AFS_PATCH_DELETED, counts[i].deleted, most);
		putchar('\n');
	}
	if (count)
		printf(" %u file%s changed, %" PRIu64 " insertion%s(+), %" PRIu64 " deletion%s(-)\n", count,
		       plural(count), added, plural(added), deleted, plural(deleted));
}

json_t *changes_to_json(const struct afs_changes *changes, const struct afs_line_counts *counts)
{
	json_t *list = json_array(), *omitted = json_array();

	for (guint i = 0; i < changes->list->len; i++)
		json_array_append_new(list,
				      afs_change_to_json(change_at(changes, i), counts ? &counts[i] : NULL));
	for (guint i = 0; i < changes->omitted->len; i++) {
		const struct afs_omission *omission = omission_at(changes, i);

		json_array_append_new(omitted, afs_json_with_bytes(json_pack("{s:s}", "reason",
									     reasons[omission->reason].name),
								   "path", omission->path));
	}
	return json_pack("{s:o, s:o}", "changes", list, "left_out", omitted);
}

static void print_remark(const char *verb, const char *why, const GPtrArray *paths)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (!paths->len)
		return;
	for (guint i = 0; i < MIN(paths->len, PATHS_NAMED); i++) {
		g_autofree char *quoted = afs_patch_quote("", paths->pdata[i]);

		g_string_append_printf(names, "%s%s", i ? ", " : "", quoted);
	}
	if (paths->len > PATHS_NAMED)
		g_string_append_printf(names, " and %u more (--json lists all)", paths->len - PATHS_NAMED);
	fprintf(stderr, "%s: %s %u path%s, %s: %s\n", program_invocation_short_name, verb, paths->len,
		plural(paths->len), why, names->str);
}

void print_remarks(const struct afs_changes *changes)
{
	fflush(stdout);
	for (unsigned reason = 0; reason < AFS_OMISSION_REASONS; reason++) {
		g_autoptr(GPtrArray) paths = g_ptr_array_new();

		for (guint i = 0; i < changes->omitted->len; i++)
			if (omission_at(changes, i)->reason == reason)
				g_ptr_array_add(paths, omission_at(changes, i)->path);
		print_remark("left out", reasons[reason].description, paths);
	}
	for (unsigned risk = 1; risk < AFS_RISK_END; risk <<= 1) {
		g_autoptr(GPtrArray) paths = g_ptr_array_new();

		for (guint i = 0; i < changes->list->len; i++)
			if (change_at(changes, i)->risks & risk)
				g_ptr_array_add(paths, change_at(changes, i)->new.path);
		print_remark("review", afs_risk_description(risk), paths);
	}
}
