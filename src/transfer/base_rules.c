#include "transfer/base_rules.h"

#include <sys/mman.h>

#include "base/io.h"
#include "transfer/ignore.h"
#include "transfer/libgit.h"
#include "transfer/walk.h"

#define INDEX_MAX (256 * AFS_MIB)

struct directory {
	const char *path;
	struct directory *parent;
	uint64_t ino; /* 0 if the base has no directory here */
	bool ignored, index_sought;
	git_index *index;
};

struct afs_base_rules {
	struct afs_workspace *base;
	struct afs_ignore *ignore;
	GHashTable *directories; /* by path */
};

static void directory_free(void *arg)
{
	struct directory *directory = arg;

	git_index_free(directory->index);
	g_free(directory);
}

struct afs_base_rules *afs_base_rules_new(struct afs_workspace *base)
{
	struct afs_base_rules *rules = g_new(struct afs_base_rules, 1);

	*rules = (struct afs_base_rules){
		base, afs_ignore_new(), g_hash_table_new_full(g_str_hash, g_str_equal, g_free, directory_free)
	};
	return rules;
}

void afs_base_rules_free(struct afs_base_rules *rules)
{
	if (!rules)
		return;
	g_hash_table_unref(rules->directories);
	afs_ignore_free(rules->ignore);
	g_free(rules);
}

/* *ret is all zero unless dir, which may be 0, has such a name of that type. */
static int find(struct afs_workspace *ws, uint64_t dir, const char *name, uint32_t type, struct stat *ret,
		struct afs_error *err)
{
	struct afs_call call = { .may_wait = true };
	int rc = dir ? afs_lookup(ws, &call, dir, name, ret) : -ENOENT;

	if (rc < 0 || (ret->st_mode & S_IFMT) != type)
		*ret = (struct stat){ 0 };
	return rc == -ENOENT ? 0 : afs_path_result(rc, &call, name, err);
}

/* *ret is NULL if there is no such file, or it is empty. */
static int read_file(struct afs_workspace *ws, uint64_t dir, const char *name, uint64_t size_max,
		     GBytes **ret, struct afs_error *err)
{
	struct afs_call call = { .may_wait = true, .scattered = true };
	struct stat st;

	if (find(ws, dir, name, S_IFREG, &st, err) < 0)
		return afs_error_result(err);
	if ((uint64_t)st.st_size > size_max)
		return afs_fail(err, EFBIG, "%s is larger than %u MiB", name, (unsigned)(size_max / AFS_MIB));

	size_t size = st.st_size;
	g_autofree void *data = g_malloc(size);

	if (size &&
	    afs_path_result(afs_read(ws, &call, st.st_ino, 0, data, size, &size), &call, name, err) < 0)
		return afs_error_result(err);
	*ret = size ? g_bytes_new_take(g_steal_pointer(&data), size) : NULL;
	return 0;
}

/* Only brings the file in, so that the questions need not wait for one file after another. */
static void foresee(void *arg, uint64_t dir)
{
	const struct afs_base_rules *rules = arg;
	g_autoptr(GBytes) text = NULL;
	struct afs_error ignored;

	read_file(rules->base, dir, AFS_IGNORE_FILE, AFS_IGNORE_FILE_MAX, &text, &ignored);
}

static int enter(struct afs_base_rules *rules, const char *path, struct directory directory,
		 struct afs_error *err)
{
	g_autoptr(GBytes) text = NULL;
	char *key = g_strdup(path);

	directory.path = key;
	g_hash_table_insert(rules->directories, key, g_memdup2(&directory, sizeof(directory)));
	if (directory.ignored)
		return 0;
	if (read_file(rules->base, directory.ino, AFS_IGNORE_FILE, AFS_IGNORE_FILE_MAX, &text, err) < 0)
		return afs_wrap(err, "read the base's ignore rules in %s/", *path ? path : ".");
	return text ? afs_ignore_add(rules->ignore, path, afs_bytes_of(text), err) : 0;
}

/* libgit2 reads an index only from a path. One in a form that it does not know counts as none, which leaves
 * more in the patch and never less. */
static int parse_index(GBytes *content, git_index **ret, struct afs_error *err)
{
	AFS_AUTO_FD int fd = memfd_create("index", MFD_CLOEXEC);

	if (fd < 0 || afs_pwrite_all(fd, afs_bytes_of(content), 0) < 0)
		return afs_fail_errno(err, "copy it to memory");

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

	if (access(path, R_OK) < 0)
		return afs_fail_errno(err, "open %s", path);
	afs_libgit_start();
	if (git_index_open(ret, path) < 0)
		*ret = NULL;
	return 0;
}

static int seek_index(struct afs_workspace *base, struct directory *directory, struct afs_error *err)
{
	g_autoptr(GBytes) content = NULL;
	struct stat git;

	if (directory->index_sought)
		return 0;
	directory->index_sought = true;
	if (find(base, directory->ino, ".git", S_IFDIR, &git, err) < 0 ||
	    read_file(base, git.st_ino, "index", INDEX_MAX, &content, err) < 0 ||
	    (content && parse_index(content, &directory->index, err) < 0))
		return afs_wrap(err, "read the base's git index in %s/",
				*directory->path ? directory->path : ".");
	return 0;
}

/* The index lists a submodule, and not what is in it. */
static bool lists(git_index *index, const char *path, bool is_dir)
{
	g_autofree char *prefix = g_strconcat(path, "/", NULL);

	if (is_dir && git_index_find_prefix(NULL, index, prefix) == 0)
		return true;
	for (char *slash; (slash = strrchr(prefix, '/'));) {
		*slash = '\0';
		if (git_index_find(NULL, index, prefix) == 0)
			return true;
	}
	return false;
}

/* For a path that the base has. A directory is tracked if anything in it is. */
static int is_tracked(struct afs_workspace *base, struct directory *above, const char *path, bool is_dir,
		      struct afs_error *err)
{
	for (; above; above = above->parent) {
		if (seek_index(base, above, err) < 0)
			return afs_error_result(err);
		if (above->index)
			return lists(above->index, path + strlen(above->path) + (*above->path != '\0'),
				     is_dir);
	}
	return 1;
}

static int ignores(void *arg, const char *path, bool is_dir, bool existed, struct afs_error *err)
{
	struct afs_base_rules *rules = arg;
	const char *slash = strrchr(path, '/');
	g_autofree char *parent_path = g_strndup(path, slash ? slash - path : 0);
	struct stat st;

	if (!g_hash_table_size(rules->directories) &&
	    enter(rules, "", (struct directory){ .ino = AFS_ROOT_INO }, err) < 0)
		return afs_error_result(err);

	struct directory *parent = g_hash_table_lookup(rules->directories, parent_path);
	int ignored = parent->ignored ? 1 : afs_ignore_matches(rules->ignore, path, is_dir, err);
	int tracked = ignored > 0 && existed ? is_tracked(rules->base, parent, path, is_dir, err) : 0;

	if (ignored < 0 || tracked < 0)
		return afs_error_result(err);
	if (ignored && !tracked)
		return 1;
	if (!is_dir)
		return 0;
	if (find(rules->base, parent->ino, slash ? slash + 1 : path, S_IFDIR, &st, err) < 0)
		return afs_error_result(err);
	return enter(rules, path,
		     (struct directory){ .parent = parent, .ino = st.st_ino, .ignored = ignored }, err);
}

struct afs_change_filter afs_base_rules_filter(struct afs_base_rules *rules)
{
	return (struct afs_change_filter){ ignores, foresee, rules };
}
