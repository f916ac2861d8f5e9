/* Goes down both trees together, a level at a time, so that a level's pages are fetched at once. */
#include "transfer/candidates.h"

#include <fnmatch.h>

#include "base/git_name.h"
#include "base/parallel.h"
#include "transfer/names.h"
#include "transfer/trail.h"
#include "transfer/walk.h"
#include "workspace/commits.h"
#include "workspace/tree.h"

/* What the paths may take in memory. It also ends the walk of a forged tree that names a directory twice. */
#define BUDGET_BYTES AFS_GIB
#define BYTES_PER_PATH 256

enum {
	OLD,
	NEW,
	SIDES
};

/* A path, and what each commit has there. */
struct place {
	char *path;
	uint64_t ino[SIDES];
	uint32_t type[SIDES]; /* 0 for nothing */
	unsigned risks;
	bool chosen;         /* by the request's paths, with all that is below it */
	GHashTable *content; /* a directory's places by name, once it has been read */
};

struct descent {
	const struct afs_changes_request *request;
	struct afs_changes *changes;
	GHashTable *trail;
	GPtrArray *level, *next; /* of directories */
	atomic_uint_fast64_t spent_bytes;
};

static void place_free(void *arg)
{
	struct place *place = arg;

	g_clear_pointer(&place->content, g_hash_table_unref);
	g_free(place->path);
	g_free(place);
}

static int add_link(struct descent *descent, struct place *dir, int side, const struct afs_link *link,
		    struct afs_error *err)
{
	struct place *place = g_hash_table_lookup(dir->content, link->name);

	if (!place) {
		place = g_new(struct place, 1);
		*place = (struct place){ .path = afs_path_join(dir->path, link->name),
					 .risks = dir->risks,
					 .chosen = dir->chosen };
		g_hash_table_insert(dir->content, place->path + strlen(place->path) - strlen(link->name),
				    place);
		if (atomic_fetch_add(&descent->spent_bytes, BYTES_PER_PATH + 2 * strlen(place->path)) >
		    BUDGET_BYTES)
			return afs_fail(err, E2BIG,
					"too many paths differ to compare at once: name some of them");
	}
	place->ino[side] = link->ino;
	place->type[side] = link->type;
	return 0;
}

static int read_all(struct descent *descent, struct afs_view *view, struct place *dir, int side)
{
	AFS_AUTO_CURSOR cursor;
	struct afs_link link;
	int rc;

	afs_tree_list(&cursor, view, dir->ino[side], 0);
	while ((rc = afs_tree_next_link(&cursor, &link)) > 0)
		if (add_link(descent, dir, side, &link, &view->call->err) < 0)
			return afs_error_result(&view->call->err);
	return rc;
}

static int read_trail(struct descent *descent, struct afs_view *view, struct place *dir, int side)
{
	GHashTable *names = g_hash_table_lookup(descent->trail, GSIZE_TO_POINTER(dir->ino[side]));
	GHashTableIter each;
	struct afs_link link;
	void *name;
	int rc = 0;

	if (!names)
		return 0;
	g_hash_table_iter_init(&each, names);
	while (rc >= 0 && g_hash_table_iter_next(&each, &name, NULL))
		if ((rc = afs_tree_link(view, dir->ino[side], name, &link)) > 0)
			rc = add_link(descent, dir, side, &link, &view->call->err);
	return rc;
}

static gboolean is_new(void *name G_GNUC_UNUSED, void *place, void *arg G_GNUC_UNUSED)
{
	return !((struct place *)place)->type[OLD];
}

static int flag_collisions(struct afs_view *view, struct place *dir)
{
	g_autoptr(GHashTable) first = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	AFS_AUTO_CURSOR cursor;
	struct afs_link link;
	int rc;

	afs_tree_list(&cursor, view, dir->ino[NEW], 0);
	while ((rc = afs_tree_next_link(&cursor, &link)) > 0) {
		struct place *place = g_hash_table_lookup(dir->content, link.name);
		char *folded = afs_name_fold(link.name);
		void *other = NULL;

		if (g_hash_table_lookup_extended(first, folded, NULL, &other)) {
			if (place)
				place->risks |= AFS_RISK_CASE_COLLISION;
			if (other)
				((struct place *)other)->risks |= AFS_RISK_CASE_COLLISION;
		}
		g_hash_table_insert(first, folded, place);
	}
	return rc;
}

/* Git takes such a directory for a repository, and obeys its configuration. */
static int is_repository(struct afs_view *view, uint64_t dir)
{
	struct afs_link link;
	int rc = afs_tree_link(view, dir, "HEAD", &link);

	if (rc <= 0)
		return rc;
	return afs_tree_link(view, dir, "objects", &link) ?: afs_tree_link(view, dir, "commondir", &link);
}

static int read_side(struct descent *descent, struct afs_view *view, struct place *dir, int side)
{
	int rc = side == NEW ? is_repository(view, dir->ino[NEW]) : 0;
	GHashTableIter each;
	void *place;

	if (rc > 0) {
		dir->risks |= AFS_RISK_REPOSITORY;
		g_hash_table_iter_init(&each, dir->content);
		while (g_hash_table_iter_next(&each, NULL, &place))
			((struct place *)place)->risks |= AFS_RISK_REPOSITORY;
	}
	if (rc >= 0)
		rc = (dir->ino[OLD] == dir->ino[NEW] ? read_trail : read_all)(descent, view, dir, side);
	if (rc >= 0 && side == NEW && g_hash_table_find(dir->content, is_new, NULL))
		rc = flag_collisions(view, dir);
	return rc;
}

static int read_directory(void *arg, size_t index, struct afs_error *err)
{
	struct descent *descent = arg;
	struct afs_workspace *sides[SIDES] = { descent->request->before, descent->request->after };
	struct place *dir = descent->level->pdata[index];

	dir->content = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, place_free);
	for (int side = OLD; side < SIDES; side++) {
		struct afs_call call = { .may_wait = true };
		AFS_AUTO_VIEW view = afs_workspace_view(sides[side], &call);
		int rc = dir->type[side] ? read_side(descent, &view, dir, side) : 0;

		if (rc < 0)
			return afs_fail_view(rc, &call, err);
	}
	return 0;
}

static bool is_chosen(const char *const *patterns, const char *path)
{
	for (; *patterns; patterns++)
		if (g_str_equal(*patterns, path) || fnmatch(*patterns, path, 0) == 0)
			return true;
	return false;
}

static bool may_hold_chosen(const char *const *patterns, const char *dir)
{
	g_autofree char *prefix = g_strconcat(dir, "/", NULL);

	for (; *patterns; patterns++) {
		size_t literal = strcspn(*patterns, "*?[\\");

		if (g_str_has_prefix(*patterns, prefix) ||
		    ((*patterns)[literal] && strncmp(*patterns, prefix, literal) == 0))
			return true;
	}
	return false;
}

static bool is_directory(const struct place *place)
{
	return S_ISDIR(place->type[OLD]) || S_ISDIR(place->type[NEW]);
}

static int omit(struct descent *descent, const struct place *place, enum afs_omission_reason reason)
{
	struct afs_omission omission = { g_strconcat(place->path, is_directory(place) ? "/" : "", NULL),
					 reason };

	g_array_append_val(descent->changes->omitted, omission);
	return 0;
}

static void add_candidate(struct descent *descent, const struct place *place)
{
	struct afs_change change = {
		.old = { .path = place->type[OLD] ? g_strdup(place->path) : NULL, .ino = place->ino[OLD] },
		.new = { .path = place->type[NEW] ? g_strdup(place->path) : NULL, .ino = place->ino[NEW] },
		.risks = place->type[NEW] ? place->risks : 0,
	};

	g_array_append_val(descent->changes->list, change);
}

enum class {
	CLASS_FILE,
	CLASS_DIRECTORY,
	CLASS_SPECIAL,
	CLASSES
};

static enum class class_of(uint32_t type) {
	return S_ISDIR(type) ? CLASS_DIRECTORY : S_ISREG(type) || S_ISLNK(type) ? CLASS_FILE : CLASS_SPECIAL;
}

/* A file that became a directory is two things: a file that went and a directory that came. */
static int sort_out(struct descent *descent, const char *name, struct place place, enum class class,
		    struct afs_error *err)
{
	const struct afs_changes_request *request = descent->request;
	const struct afs_change_filter *filter = &request->filter;
	bool is_dir = class == CLASS_DIRECTORY;

	for (int side = OLD; side < SIDES; side++)
		if (class_of(place.type[side]) != class)
			place.ino[side] = place.type[side] = 0;
	if (!place.type[OLD] && !place.type[NEW])
		return 0;
	place.chosen = place.chosen || is_chosen(request->paths, place.path);
	if (!place.chosen && !(is_dir && may_hold_chosen(request->paths, place.path)))
		return 0;
	if (afs_path_has_git(name))
		return omit(descent, &place, AFS_OMITTED_GIT);
	if (class == CLASS_SPECIAL)
		return omit(descent, &place, AFS_OMITTED_SPECIAL);
	if (strlen(place.path) > AFS_PATH_MAX)
		return afs_fail(err, ENAMETOOLONG, "a changed path is longer than %d bytes: %.200s...",
				AFS_PATH_MAX, place.path);

	int rc = filter->ignores ? filter->ignores(filter->arg, place.path, is_dir, place.type[OLD], err) : 0;

	if (rc != 0)
		return rc < 0 ? rc : omit(descent, &place, AFS_OMITTED_IGNORED);
	if (is_dir) {
		place.path = g_strdup(place.path);
		g_ptr_array_add(descent->next, g_memdup2(&place, sizeof(place)));
	} else {
		add_candidate(descent, &place);
	}
	return 0;
}

static int sort_out_content(struct descent *descent, struct place *dir, struct afs_error *err)
{
	g_autoptr(GHashTable) content = g_steal_pointer(&dir->content);
	GHashTableIter each;
	void *name, *place;

	if (dir->chosen && !g_hash_table_size(content) && dir->type[OLD] != dir->type[NEW])
		return omit(descent, dir, AFS_OMITTED_EMPTY);
	g_hash_table_iter_init(&each, content);
	while (g_hash_table_iter_next(&each, &name, &place))
		for (enum class class = 0; class < CLASSES; class ++)
			if (sort_out(descent, name, *(struct place *)place, class, err) < 0)
				return afs_error_result(err);
	return 0;
}

struct foresight {
	const struct afs_change_filter *filter;
	void **dirs;
};

static int foresee(void *arg, size_t index, struct afs_error *err G_GNUC_UNUSED)
{
	const struct foresight *foresight = arg;

	foresight->filter->foresee(foresight->filter->arg, GPOINTER_TO_SIZE(foresight->dirs[index]));
	return 0;
}

static void prepare_filter(const struct afs_change_filter *filter, GHashTable *trail)
{
	guint count = 0;
	g_autofree void **dirs = g_hash_table_get_keys_as_array(trail, &count);
	struct afs_error ignored;

	if (filter->foresee)
		afs_parallel(count, AFS_DIFF_WIDTH, foresee, &(struct foresight){ filter, dirs }, &ignored);
}

int afs_candidates_find(const struct afs_changes_request *request, struct afs_changes *changes,
			struct afs_error *err)
{
	g_autoptr(GHashTable) trail = NULL;
	g_autoptr(GPtrArray) next = g_ptr_array_new_with_free_func(place_free);
	struct descent descent = { .request = request, .changes = changes };

	if (afs_trail_find(request->before, request->after, &trail, err) < 0)
		return afs_error_result(err);
	prepare_filter(&request->filter, trail);

	struct place root = { .path = g_strdup(""),
			      .ino = { AFS_ROOT_INO, AFS_ROOT_INO },
			      .type = { S_IFDIR, S_IFDIR },
			      .chosen = !request->paths };

	descent.trail = trail;
	g_ptr_array_add(next, g_memdup2(&root, sizeof(root)));
	while (next->len) {
		g_autoptr(GPtrArray) level = next;

		descent.level = level;
		descent.next = next = g_ptr_array_new_with_free_func(place_free);
		if (afs_parallel(level->len, AFS_DIFF_WIDTH, read_directory, &descent, err) < 0)
			return afs_error_result(err);
		for (guint i = 0; i < level->len; i++)
			if (sort_out_content(&descent, level->pdata[i], err) < 0)
				return afs_error_result(err);
	}
	return 0;
}
