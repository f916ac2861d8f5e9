#include "transfer/checkout.h"

#include <sys/stat.h>

#include "base/home.h"
#include "transfer/libgit.h"

#define GITDIR_PREFIX "gitdir: "

struct repository {
	size_t top_length; /* of its path, with a last slash */
	struct afs_ignore *rules;
	char *index_path; /* NULL for a tree that is not a repository */
	git_index *index; /* read when it is first needed */
};

struct level {
	struct repository *repository;
	bool owns_repository;
	bool ignored; /* and entered only for what git tracks in it */
	bool in_git_dir;
};

struct afs_checkout {
	GArray *levels;
	char *user_rules; /* or NULL */
};

static struct level *deepest(const struct afs_checkout *checkout)
{
	return &g_array_index(checkout->levels, struct level, checkout->levels->len - 1);
}

static void level_clear(void *arg)
{
	struct level *level = arg;

	if (!level->owns_repository)
		return;
	afs_ignore_free(level->repository->rules);
	git_index_free(level->repository->index);
	g_free(level->repository->index_path);
	g_free(level->repository);
}

void afs_checkout_free(struct afs_checkout *checkout)
{
	if (!checkout)
		return;
	g_array_unref(checkout->levels);
	g_free(checkout->user_rules);
	g_free(checkout);
}

void afs_checkout_leave(struct afs_checkout *checkout)
{
	g_array_remove_index(checkout->levels, checkout->levels->len - 1);
}

/* What is missing or not a regular file is empty. The caller frees *ret, which ends with a NUL. */
static int read_small(const char *path, bool follow, char **ret, gsize *ret_size, struct afs_error *err)
{
	g_autoptr(GError) error = NULL;
	struct stat st;

	if ((follow ? stat : lstat)(path, &st) < 0 || !S_ISREG(st.st_mode)) {
		*ret = g_strdup("");
		*ret_size = 0;
		return 0;
	}
	if ((uint64_t)st.st_size > AFS_IGNORE_FILE_MAX)
		return afs_fail(err, EFBIG, "%s is larger than 1 MiB", path);
	return g_file_get_contents(path, ret, ret_size, &error) ? 0
								: afs_fail(err, EIO, "%s", error->message);
}

static int add_rules(struct repository *repository, const char *dir, const char *path, bool follow,
		     struct afs_error *err)
{
	g_autofree char *text = NULL;
	gsize size = 0;

	if (read_small(path, follow, &text, &size, err) < 0)
		return afs_error_result(err);
	return size ? afs_ignore_add(repository->rules, dir, afs_bytes_at(text, size), err) : 0;
}

/* The directory that the file dir/name gives after prefix, or NULL. */
static char *follow_pointer(const char *dir, const char *name, const char *prefix)
{
	g_autofree char *path = g_build_filename(dir, name, NULL), *text = NULL;
	struct afs_error ignored;
	gsize size = 0;

	if (read_small(path, true, &text, &size, &ignored) < 0 || !size || !g_str_has_prefix(text, prefix))
		return NULL;
	return g_canonicalize_filename(g_strchomp(text + strlen(prefix)), dir);
}

static char *find_git_dir(const char *dir)
{
	g_autofree char *path = g_build_filename(dir, ".git", NULL);

	return g_file_test(path, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&path)
						     : follow_pointer(dir, ".git", GITDIR_PREFIX);
}

/* What one of git's configuration files gives as core.excludesFile, or NULL. */
static char *excludes_file_of(const char *dir, const char *name)
{
	g_autofree char *path = g_build_filename(dir, name, NULL), *file = NULL;
	git_config *config = NULL;
	git_buf value = { 0 };

	if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && git_config_open_ondisk(&config, path) == 0 &&
	    git_config_get_string_buf(&value, config, "core.excludesFile") == 0)
		file = g_strdup(value.ptr);
	git_buf_dispose(&value);
	git_config_free(config);
	return file ? afs_expand_home(file) : NULL;
}

static int start_repository(struct afs_checkout *checkout, const char *dir, const char *git_dir,
			    struct afs_error *err)
{
	struct repository *repository = g_new0(struct repository, 1);

	repository->top_length = strlen(dir) + !g_str_equal(dir, "/");
	repository->rules = afs_ignore_new();
	*deepest(checkout) = (struct level){ .repository = repository, .owns_repository = true };
	if (!git_dir)
		return 0;

	g_autofree char *common_dir = follow_pointer(git_dir, "commondir", "");
	g_autofree char *exclude = g_build_filename(common_dir ?: git_dir, "info", "exclude", NULL);
	g_autofree char *own = excludes_file_of(common_dir ?: git_dir, "config");
	g_autofree char *rules = g_canonicalize_filename(own ?: checkout->user_rules, dir);

	repository->index_path = g_build_filename(git_dir, "index", NULL);
	return add_rules(repository, "", rules, true, err) ?: add_rules(repository, "", exclude, true, err);
}

static const char *inside(const struct repository *repository, const char *path)
{
	return path + MIN(repository->top_length, strlen(path));
}

static int matches(const struct level *level, const char *path, bool is_dir, struct afs_error *err)
{
	if (level->ignored)
		return 1;
	return afs_ignore_matches(level->repository->rules, inside(level->repository, path), is_dir, err);
}

int afs_checkout_enter(struct afs_checkout *checkout, const char *dir, struct afs_error *err)
{
	struct level level = checkout->levels->len ? *deepest(checkout) : (struct level){ 0 };

	level.owns_repository = false;
	level.in_git_dir |= g_str_has_suffix(dir, "/.git");
	g_array_append_val(checkout->levels, level);
	if (level.in_git_dir)
		return 0;

	g_autofree char *git_dir = find_git_dir(dir), *path = g_build_filename(dir, AFS_IGNORE_FILE, NULL);
	int rc = git_dir || !level.repository ? start_repository(checkout, dir, git_dir, err)
					      : matches(&level, dir, true, err);
	struct repository *repository = deepest(checkout)->repository;

	deepest(checkout)->ignored = rc > 0;
	return rc ? MIN(rc, 0) : add_rules(repository, inside(repository, dir), path, false, err);
}

static int is_tracked(struct repository *repository, const char *path, struct afs_error *err)
{
	g_autofree char *prefix = g_strconcat(path, "/", NULL);

	if (!repository->index &&
	    (!repository->index_path || !g_file_test(repository->index_path, G_FILE_TEST_IS_REGULAR)))
		return 0;
	if (!repository->index && git_index_open(&repository->index, repository->index_path) < 0)
		return afs_fail(err, EIO,
				"cannot tell from %s which files git tracks (%s): --all takes every file",
				repository->index_path, afs_libgit_message());
	return git_index_find(NULL, repository->index, path) == 0 ||
	       git_index_find_prefix(NULL, repository->index, prefix) == 0;
}

int afs_checkout_ignores(struct afs_checkout *checkout, const char *path, bool is_dir, struct afs_error *err)
{
	const struct level *level = deepest(checkout);
	int rc = level->in_git_dir || g_str_has_suffix(path, "/.git") ? 0 : matches(level, path, is_dir, err);

	if (rc <= 0)
		return rc;
	rc = is_tracked(level->repository, inside(level->repository, path), err);
	return rc < 0 ? rc : !rc;
}

static char *find_user_rules(void)
{
	return excludes_file_of(g_get_home_dir(), ".gitconfig") ?: excludes_file_of(g_get_user_config_dir(), "git/config")
		?: g_build_filename(g_get_user_config_dir(), "git", "ignore", NULL);
}

/* From the nearest repository around top, down to top's parent. Empty if there is none, or top is one. */
static GPtrArray *directories_above(const char *top)
{
	GPtrArray *dirs = g_ptr_array_new_with_free_func(g_free);

	for (const char *dir = top;; dir = dirs->pdata[0]) {
		g_autofree char *git_dir = find_git_dir(dir);

		if (git_dir)
			return dirs;
		if (g_str_equal(dir, "/"))
			break;
		g_ptr_array_insert(dirs, 0, g_path_get_dirname(dir));
	}
	g_ptr_array_set_size(dirs, 0);
	return dirs;
}

int afs_checkout_open(const char *top, struct afs_checkout **ret, struct afs_error *err)
{
	AFS_AUTO(afs_checkout) *checkout = g_new(struct afs_checkout, 1);
	g_autoptr(GPtrArray) above = directories_above(top);
	int rc = 0;

	afs_libgit_start();
	*checkout =
		(struct afs_checkout){ g_array_new(FALSE, FALSE, sizeof(struct level)), find_user_rules() };
	g_array_set_clear_func(checkout->levels, level_clear);
	for (guint i = 0; rc == 0 && i < above->len; i++)
		rc = afs_checkout_enter(checkout, above->pdata[i], err);
	if (rc == 0 && above->len)
		rc = afs_checkout_ignores(checkout, top, true, err);
	if (rc < 0)
		return rc;
	/* Whoever names an ignored directory wants it, so it stands alone. */
	if (rc > 0)
		g_array_set_size(checkout->levels, 0);
	*ret = g_steal_pointer(&checkout);
	return 0;
}
