/* What may leave a workspace. */
#include "transfer/export.h"

#include "base/git_name.h"
#include "base/link_text.h"
#include "transfer/names.h"

/* Each "name/.." in a link costs a lookup of the whole path. */
#define DETOURS_MAX 4
/* libarchive takes a moment to pass over each gibibyte of a hole. */
#define TAR_HOLES_MAX (AFS_GIB << 20)

struct planner {
	struct afs_export *export;
	size_t top_length;       /* with its slash */
	GHashTable *wanted;      /* paths that were asked for; empty for everything */
	GHashTable *above;       /* their ancestors */
	GHashTable *first_names; /* by inode, of those with several */
	GHashTable *folded;      /* each path, with its last name in one case and one Unicode form */
	unsigned wanted_depth;   /* of the wanted directory that the walk is in, or G_MAXUINT */
	uint64_t position, expansion, holes;
};

static void add_capped(uint64_t *sum, uint64_t more)
{
	if (!g_uint64_checked_add(sum, *sum, more))
		*sum = UINT64_MAX;
}

static int note(struct planner *planner, enum afs_export_reason reason, const char *path)
{
	struct afs_export *export = planner->export;

	g_ptr_array_add(export->notes[reason],
			g_string_chunk_insert(export->texts, path + planner->top_length));
	return AFS_WALK_SKIP;
}

static int want(struct planner *planner, const char *given, struct afs_error *err)
{
	const struct afs_export_request *request = &planner->export->request;
	g_autofree char *joined = afs_path_join(request->top, given);
	g_autofree char *path = NULL;
	struct stat st;

	if (afs_resolve(request->ws, joined, false, &st, &path, err) < 0)
		return afs_error_result(err);
	if (g_str_equal(path, request->top))
		planner->wanted_depth = 0;
	else if (*request->top &&
		 !(g_str_has_prefix(path, request->top) && path[planner->top_length - 1] == '/'))
		return afs_fail(err, EXDEV, "%s: it leads outside %s/", given, request->top);
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
		g_hash_table_add(planner->above, g_strndup(path, (size_t)(slash - path)));
	g_hash_table_add(planner->wanted, g_steal_pointer(&path));
	return 0;
}

static bool is_selected(struct planner *planner, const struct afs_walk_entry *entry)
{
	if (entry->depth >= planner->wanted_depth)
		return true;

	bool wanted = g_hash_table_contains(planner->wanted, entry->path);

	planner->wanted_depth = wanted ? entry->depth + 1 : G_MAXUINT;
	return wanted || g_hash_table_contains(planner->above, entry->path);
}

struct link {
	struct afs_workspace *ws;
	const char *dir, *target; /* the first is absolute */
	unsigned detours;
};

static bool is_plain_directory(void *arg, size_t length)
{
	struct link *link = arg;
	g_autofree char *way = g_strndup(link->target, length);
	g_autofree char *path = g_canonicalize_filename(way, link->dir);
	g_autofree char *real = NULL;
	struct afs_error ignored;
	struct stat st;

	return ++link->detours <= DETOURS_MAX &&
	       afs_resolve(link->ws, path, false, &st, &real, &ignored) == 0 && S_ISDIR(st.st_mode) &&
	       g_str_equal(real, path + 1);
}

static bool stays_inside(const struct afs_export_request *request, const struct afs_walk_entry *entry,
			 const char *target)
{
	g_autofree char *dir =
		g_strdup_printf("/%.*s", (int)(strlen(entry->path) - strlen(entry->name)), entry->path);

	return afs_link_stays_inside(target, entry->depth, is_plain_directory,
				     &(struct link){ request->ws, dir, target, 0 }) &&
	       (request->keep_git || !afs_path_has_git(target));
}

static bool is_fit_name(const struct afs_export_request *request, const char *name)
{
	if (request->name_max && strlen(name) > request->name_max)
		return false;
	/* Many readers of zip files take a backslash for a slash, and "..\" would lead them outside. */
	if (request->kind == AFS_EXPORT_ZIP)
		return !strchr(name, '\\');
	return request->kind != AFS_EXPORT_OBJECTS || !afs_why_unfit_for_key(name);
}

static bool is_bare_repository(struct afs_workspace *ws, const char *head, size_t dir_length)
{
	g_autofree char *objects = g_strdup_printf("%.*sobjects", (int)dir_length, head);
	g_autofree char *refs = g_strdup_printf("%.*srefs", (int)dir_length, head);
	g_autofree char *common = g_strdup_printf("%.*scommondir", (int)dir_length, head);
	struct afs_error ignored;
	struct stat st;

	return afs_resolve(ws, common, false, &st, NULL, &ignored) == 0 ||
	       (afs_resolve(ws, objects, false, &st, NULL, &ignored) == 0 &&
		afs_resolve(ws, refs, false, &st, NULL, &ignored) == 0);
}

static void warn(struct planner *planner, const struct afs_walk_entry *entry)
{
	size_t dir_length = strlen(entry->path) - strlen(entry->name);
	g_autofree char *folded = afs_name_fold(entry->name);

	if (!g_hash_table_add(planner->folded,
			      g_strdup_printf("%.*s%s", (int)dir_length, entry->path, folded)))
		note(planner, AFS_EXPORT_CASE_CLASH, entry->path);
	if (g_str_equal(folded, "head") && !afs_path_has_git(entry->path) &&
	    is_bare_repository(planner->export->request.ws, entry->path, dir_length))
		note(planner, AFS_EXPORT_BARE_REPOSITORY, entry->path);
}

static void account_for_file(struct planner *planner, const struct afs_export_item *item, bool repeated)
{
	struct afs_export *export = planner->export;
	uint64_t size = (uint64_t)item->st.st_size, data = afs_data_bytes(&item->st);

	export->files++;
	if (item->original)
		return;
	planner->position += MIN(data, AFS_FETCH_FILE_BYTES);
	if (export->request.kind == AFS_EXPORT_DIRECTORY || export->request.kind == AFS_EXPORT_TAR) {
		add_capped(&export->bytes, data);
		add_capped(&planner->holes, size - data);
	} else {
		add_capped(&export->bytes, size);
		add_capped(&planner->expansion, repeated ? size : size - data);
	}
}

static void add_item(struct planner *planner, const struct afs_walk_entry *entry, const char *target)
{
	struct afs_export *export = planner->export;
	enum afs_export_kind kind = export->request.kind;
	char *path = g_string_chunk_insert(export->texts, entry->path);
	struct afs_export_item item = { .path = path,
					.name = path + planner->top_length,
					.target =
						target ? g_string_chunk_insert(export->texts, target) : NULL,
					.st = entry->st,
					.position = planner->position };
	bool is_directory = S_ISDIR(item.st.st_mode), shared = !is_directory && item.st.st_nlink > 1;
	const char *first = shared ? g_hash_table_lookup(planner->first_names, &item.st.st_ino) : NULL;

	if (shared && !first)
		g_hash_table_insert(planner->first_names, g_memdup2(&item.st.st_ino, sizeof(item.st.st_ino)),
				    path + planner->top_length);
	if (kind == AFS_EXPORT_DIRECTORY || kind == AFS_EXPORT_TAR)
		item.original = first;
	/* Without its sticky bit, a directory that all may write would be more open than it was. */
	item.st.st_mode &= S_IFMT | ACCESSPERMS | (is_directory ? S_ISVTX : 0);
	if (is_directory)
		export->directories++;
	else if (target)
		export->links++;
	else
		account_for_file(planner, &item, first);
	g_array_append_val(export->items, item);
	warn(planner, entry);
}

static int visit(void *arg, const struct afs_walk_entry *entry, struct afs_error *err)
{
	struct planner *planner = arg;
	const struct afs_export_request *request = &planner->export->request;
	struct afs_call call = { .may_wait = true };
	g_autofree char *target = NULL;
	mode_t mode = entry->st.st_mode;

	if (!is_selected(planner, entry))
		return AFS_WALK_SKIP;
	if (!request->keep_git && afs_path_has_git(entry->name))
		return note(planner, AFS_EXPORT_GIT, entry->path);
	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
		return note(planner, AFS_EXPORT_SPECIAL, entry->path);
	if (!is_fit_name(request, entry->path + planner->top_length))
		return note(planner, AFS_EXPORT_UNFIT_NAME, entry->path);
	if (S_ISLNK(mode)) {
		if (request->kind == AFS_EXPORT_OBJECTS)
			return note(planner, AFS_EXPORT_LINK, entry->path);
		if (afs_path_result(afs_readlink(request->ws, &call, entry->st.st_ino, &target), &call,
				    entry->path, err) < 0)
			return afs_error_result(err);
		if (!request->keep_outside_links && !stays_inside(request, entry, target))
			return note(planner, AFS_EXPORT_OUTSIDE_LINK, entry->path);
	}
	add_item(planner, entry, target);
	return 0;
}

static int check_size(const struct planner *planner, struct afs_error *err)
{
	const struct afs_export_request *request = &planner->export->request;
	g_autofree char *size = g_format_size_full(planner->expansion, G_FORMAT_SIZE_IEC_UNITS);

	if (planner->expansion > request->expansion_max)
		return afs_fail(err, EFBIG,
				"holes and hard links would add %s here: export to a directory or a tar "
				"archive, or raise --max-expansion",
				size);
	if (request->kind == AFS_EXPORT_TAR && planner->holes > TAR_HOLES_MAX)
		return afs_fail(err, EFBIG, "sparse files have over 1 PiB of holes: name the other paths");
	return 0;
}

static int fill(struct afs_export *export, struct afs_error *err)
{
	const struct afs_export_request *request = &export->request;
	g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) above = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) folded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) first_names = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	struct planner planner = { .export = export,
				   .top_length = *request->top ? strlen(request->top) + 1 : 0,
				   .wanted = wanted,
				   .above = above,
				   .first_names = first_names,
				   .folded = folded,
				   .wanted_depth = request->path_count ? G_MAXUINT : 0 };
	struct stat top;

	if (afs_resolve(request->ws, request->top, false, &top, NULL, err) < 0)
		return afs_error_result(err);
	if (!S_ISDIR(top.st_mode))
		return afs_fail(err, ENOTDIR, "%s is not a directory", request->top);
	for (size_t i = 0; i < request->path_count; i++)
		if (want(&planner, request->paths[i], err) < 0)
			return afs_error_result(err);
	if (afs_walk(request->ws, top.st_ino, request->top, visit, &planner, err) < 0)
		return afs_error_result(err);
	return check_size(&planner, err);
}

int afs_export_plan(const struct afs_export_request *request, struct afs_export **ret, struct afs_error *err)
{
	AFS_AUTO(afs_export) *export = g_new0(struct afs_export, 1);

	export->request = *request;
	export->items = g_array_new(FALSE, FALSE, sizeof(struct afs_export_item));
	export->texts = g_string_chunk_new(64 * AFS_KIB);
	for (size_t i = 0; i < AFS_EXPORT_REASONS; i++)
		export->notes[i] = g_ptr_array_new();
	if (fill(export, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&export);
	return 0;
}

void afs_export_free(struct afs_export *export)
{
	if (!export)
		return;
	for (size_t i = 0; i < AFS_EXPORT_REASONS; i++)
		g_ptr_array_unref(export->notes[i]);
	g_array_unref(export->items);
	g_string_chunk_free(export->texts);
	g_free(export);
}
