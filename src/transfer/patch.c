#include "transfer/patch.h"

#include "base/parallel.h"
#include "transfer/libgit.h"
#include "transfer/walk.h"

#define TEXT_BYTES_MAX                                                                                       \
	(16 * AFS_MIB)          /* a larger file goes as binary, which bounds the time to match lines        \
				 */
#define BINARY_PROBE_BYTES 8000 /* as in git */
#define BATCH_CHANGES 256
#define BATCH_BYTES (32 * AFS_MIB)
#define READERS 32

/* What one side of a change holds. */
struct text {
	const struct afs_file_state *version;
	char *data;
	size_t size;
};

static const struct text nothing = { &(const struct afs_file_state){ 0 }, NULL, 0 };

struct batch {
	const struct afs_patch_request *request;
	guint first;
	struct text texts[2 * BATCH_CHANGES];
};

char *afs_patch_quote(const char *prefix, const char *path)
{
	g_autofree char *plain = g_strconcat(prefix, path, NULL);
	g_autofree char *escaped = g_strescape(plain, NULL);

	if (g_str_equal(plain, escaped) && !g_str_has_prefix(path, " ") && !g_str_has_suffix(path, " "))
		return g_steal_pointer(&plain);
	return g_strconcat("\"", escaped, "\"", NULL);
}

static const struct afs_change *change_at(const struct afs_patch_request *request, size_t index)
{
	return &g_array_index(request->changes->list, struct afs_change, index);
}

static bool is_large(const struct afs_file_state *old, const struct afs_file_state *new)
{
	return MAX(old->size, new->size) > TEXT_BYTES_MAX;
}

static uint64_t bytes_to_read(const struct afs_patch_request *request, const struct afs_change *change)
{
	if (change->same_content || (!request->put && is_large(&change->old, &change->new)))
		return 0;
	return change->old.size + change->new.size;
}

static int check_size(const struct afs_patch_request *request, struct afs_error *err)
{
	const struct afs_change *largest = NULL;
	uint64_t total = 0;

	for (guint i = 0; i < request->changes->list->len; i++) {
		const struct afs_change *change = change_at(request, i);

		total += MIN(bytes_to_read(request, change), UINT64_MAX - total);
		if (!largest || bytes_to_read(request, change) > bytes_to_read(request, largest))
			largest = change;
	}
	if (!largest || total <= request->bytes_max)
		return 0;

	g_autofree char *size = g_format_size_full(total, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *limit = g_format_size_full(request->bytes_max, G_FORMAT_SIZE_IEC_UNITS);

	return afs_fail(err, EFBIG, "the changed files hold %s, over the limit of %s; the largest is %.300s",
			size, limit, afs_change_path(largest));
}

static int load(void *arg, size_t index, struct afs_error *err)
{
	struct batch *batch = arg;
	const struct afs_change *change = change_at(batch->request, batch->first + index / 2);
	const struct afs_file_state *version = index % 2 ? &change->new : &change->old;
	struct afs_workspace *ws = index % 2 ? batch->request->after : batch->request->before;
	struct afs_call call = afs_changes_read_call(batch->request->changes->list);
	struct text *text = &batch->texts[index];

	text->version = version;
	if (!version->size || !bytes_to_read(batch->request, change))
		return 0;
	text->size = version->size;
	text->data = version->target ? g_strdup(version->target) : g_try_malloc(text->size);
	if (!text->data)
		return afs_fail(err, ENOMEM, "%s does not fit in memory", version->path);
	if (version->target)
		return 0;
	return afs_path_result(afs_read(ws, &call, version->ino, 0, text->data, text->size, &text->size),
			       &call, version->path, err);
}

struct printer {
	const struct afs_patch_request *request;
	struct afs_line_counts *counts;
	GString *line;
	bool refused;
};

/* One line or several. */
static void put(struct printer *printer, enum afs_patch_line kind, const char *text, size_t size)
{
	const struct afs_patch_request *request = printer->request;

	for (const char *end = text + size; request->put && !printer->refused && text < end;) {
		const char *newline = memchr(text, '\n', end - text) ?: end;

		printer->refused = !request->put(request->arg, kind, afs_bytes_at(text, newline - text));
		text = newline + (newline < end);
	}
}

static int put_body(const git_diff_delta *delta G_GNUC_UNUSED, const git_diff_hunk *hunk G_GNUC_UNUSED,
		    const git_diff_line *line, void *arg)
{
	struct printer *printer = arg;
	bool added = line->origin == GIT_DIFF_LINE_ADDITION, deleted = line->origin == GIT_DIFF_LINE_DELETION;

	printer->counts->added += added;
	printer->counts->deleted += deleted;
	if (added || deleted || line->origin == GIT_DIFF_LINE_CONTEXT) {
		g_string_append_c(g_string_truncate(printer->line, 0), line->origin);
		g_string_append_len(printer->line, line->content, (gssize)line->content_len);
		put(printer,
		    added     ? AFS_PATCH_ADDED
		    : deleted ? AFS_PATCH_DELETED
			      : AFS_PATCH_OTHER,
		    printer->line->str, printer->line->len);
	} else if (line->origin != GIT_DIFF_LINE_FILE_HDR) {
		size_t skip = *line->content == '\n'; /* it ends a file's last line, which put() has done */

		put(printer, line->origin == GIT_DIFF_LINE_HUNK_HDR ? AFS_PATCH_HUNK : AFS_PATCH_OTHER,
		    line->content + skip, line->content_len - skip);
	}
	return printer->refused ? GIT_EUSER : 0;
}

static void append_object_id(GString *header, const struct text *text)
{
	git_oid id = { 0 };

	if (text->version->path)
		git_odb_hash(&id, text->data ?: "", text->size, GIT_OBJECT_BLOB);
	g_string_append(header, git_oid_tostr_s(&id));
}

/* A tab ends a name that has spaces. */
static void append_file(GString *header, const char *mark, const char *name, bool exists)
{
	g_string_append_printf(header, "%s %s%s\n", mark, exists ? name : "/dev/null",
			       exists && *name != '"' && strchr(name, ' ') ? "\t" : "");
}

static void append_rename(GString *header, const char *old_path, const char *new_path, bool same_content)
{
	g_autofree char *from = afs_patch_quote("", old_path), *to = afs_patch_quote("", new_path);

	g_string_append_printf(header, "%srename from %s\nrename to %s\n",
			       same_content ? "similarity index 100%\n" : "", from, to);
}

/* libgit2 knows no modes or renames for a pair of buffers, so the header is ours. */
static void put_header(struct printer *printer, const struct text *before, const struct text *after,
		       bool same_content, bool binary)
{
	const struct afs_file_state *old = before->version, *new = after->version;
	g_autofree char *a = afs_patch_quote("a/", old->path ?: new->path);
	g_autofree char *b = afs_patch_quote("b/", new->path ?: old->path);
	GString *header = printer->line;

	g_string_printf(header, "diff --git %s %s\n", a, b);
	if (!old->path || !new->path)
		g_string_append_printf(header, "%s file mode %o\n", new->path ? "new" : "deleted",
				       old->mode | new->mode);
	else if (old->mode != new->mode)
		g_string_append_printf(header, "old mode %o\nnew mode %o\n", old->mode, new->mode);
	if (old->path && new->path && !g_str_equal(old->path, new->path))
		append_rename(header, old->path, new->path, same_content);
	if (!same_content) {
		append_object_id(g_string_append(header, "index "), before);
		append_object_id(g_string_append(header, ".."), after);
		g_string_append_printf(header, old->mode == new->mode ? " %o\n" : "\n", old->mode);
	}
	if (!binary && (before->size || after->size)) {
		append_file(header, "---", a, old->path);
		append_file(header, "+++", b, new->path);
	}
	put(printer, AFS_PATCH_HEADER, header->str, header->len);
}

static bool has_nul(const struct text *text)
{
	return text->size && memchr(text->data, 0, MIN(text->size, BINARY_PROBE_BYTES));
}

static int put_pair(struct printer *printer, const struct text *old, const struct text *new,
		    bool same_content, struct afs_error *err)
{
	bool binary = !same_content && (is_large(old->version, new->version) || has_nul(old) || has_nul(new));
	git_diff_options options = { .version = GIT_DIFF_OPTIONS_VERSION, .context_lines = 3 };
	git_patch *patch = NULL;
	int rc = 0;

	options.flags = binary ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY : GIT_DIFF_FORCE_TEXT;
	printer->counts->binary |= binary;
	if (printer->request->put)
		put_header(printer, old, new, same_content, binary);
	if ((old->size || new->size) && (!binary || printer->request->put)) {
		rc = git_patch_from_buffers(&patch, old->data ?: "", old->size, "file", new->data ?: "",
					    new->size, "file", &options);
		if (rc == 0)
			rc = git_patch_print(patch, put_body, printer);
		git_patch_free(patch);
	}
	if (printer->refused)
		return afs_fail(err, EPIPE, "the patch could not be written");
	return rc < 0 ? afs_fail_libgit(err) : 0;
}

static int put_change(const struct afs_patch_request *request, guint index, const struct text *old,
		      const struct text *new, struct afs_error *err)
{
	const struct afs_change *change = change_at(request, index);
	g_autoptr(GString) line = g_string_new(NULL);
	struct afs_line_counts unwanted = { 0 };
	struct printer printer = { request, request->counts ? &request->counts[index] : &unwanted, line,
				   false };

	if (change->kind != AFS_CHANGE_RETYPED)
		return put_pair(&printer, old, new, change->same_content, err);
	return put_pair(&printer, old, &nothing, false, err) ?: put_pair(&printer, &nothing, new, false, err);
}

static guint batch_size(const struct afs_patch_request *request, guint first)
{
	guint count = 0;

	for (uint64_t bytes = 0; first + count < request->changes->list->len && count < BATCH_CHANGES;
	     count++) {
		bytes += bytes_to_read(request, change_at(request, first + count));
		if (count && bytes > BATCH_BYTES)
			break;
	}
	return count;
}

int afs_patch_make(const struct afs_patch_request *request, struct afs_error *err)
{
	int rc = check_size(request, err);

	afs_libgit_start();
	for (guint first = 0; rc == 0 && first < request->changes->list->len;) {
		struct batch batch = { .request = request, .first = first };
		size_t texts = (size_t)2 * batch_size(request, first);

		rc = afs_parallel(texts, READERS, load, &batch, err);
		for (size_t i = 0; rc == 0 && i < texts; i += 2)
			rc = put_change(request, first++, &batch.texts[i], &batch.texts[i + 1], err);
		for (size_t i = 0; i < texts; i++)
			g_free(batch.texts[i].data);
	}
	return rc;
}
