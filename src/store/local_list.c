#include "base/order.h"
#include "store/local.h"

#include <dirent.h>
#include <fcntl.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct walk {
	const struct afs_local_store *local;
	const struct afs_list *list;
	GString *key; /* of the folder being read, ending in '/', or of the entry being visited */
	uint64_t visited;
	struct afs_error *err;
};

static int walk_folder(struct walk *walk, int parent_fd, const char *name);

static int walk_fail(const struct walk *walk, int code)
{
	return afs_local_fail(walk->local, code, "list", walk->key->str, walk->err);
}

static bool is_folder(DIR *dir, const struct dirent *entry)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN)
		return entry->d_type == DT_DIR;
	return fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

static bool is_wanted(const struct afs_list *list, const char *key)
{
	if (!g_str_has_prefix(key, list->prefix) || g_str_equal(key, AFS_LOCAL_SCRATCH))
		return false;
	if (strcmp(key, list->start_after) > 0)
		return true;
	/* The listing may start in the middle of this folder. */
	return !list->directories && g_str_has_suffix(key, "/") && g_str_has_prefix(list->start_after, key);
}

/* A folder's key ends in '/', so that it sorts as the keys inside it do. */
static int read_keys(const struct walk *walk, DIR *dir, GPtrArray *keys)
{
	const struct dirent *entry;

	for (errno = 0; (entry = readdir(dir)); errno = 0) {
		if (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, ".."))
			continue;

		g_autofree char *key =
			g_strconcat(walk->key->str, entry->d_name, is_folder(dir, entry) ? "/" : "", NULL);
		if (is_wanted(walk->list, key))
			g_ptr_array_add(keys, g_steal_pointer(&key));
	}
	if (errno)
		return walk_fail(walk, errno);
	g_ptr_array_sort(keys, afs_compare_string_elements);
	return 0;
}

static int visit(struct walk *walk, const struct afs_object_info *info)
{
	walk->visited++;
	return walk->list->visit ? walk->list->visit(walk->list->arg, walk->key->str, info, walk->err) : 0;
}

static int visit_file(struct walk *walk, int parent_fd, const char *name)
{
	struct stat st;

	if (fstatat(parent_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : walk_fail(walk, errno);
	if (!S_ISREG(st.st_mode))
		return 0;

	struct afs_object_info info = afs_local_describe(&st);
	return visit(walk, &info);
}

/* As in a bucket, a folder exists only while some key is inside it. */
static int visit_folded(struct walk *walk, int parent_fd, const char *name)
{
	const struct afs_list any = { .prefix = "", .start_after = "", .limit = 1 };
	g_autoptr(GString) key = g_string_new(walk->key->str);
	struct walk probe = { .local = walk->local, .list = &any, .key = key, .err = walk->err };
	int rc = walk_folder(&probe, parent_fd, name);

	return rc < 0 || !probe.visited ? rc : visit(walk, NULL);
}

static int walk_entry(struct walk *walk, int parent_fd, const char *key, size_t folder_length)
{
	g_autofree char *name = g_strndup(key + folder_length, strcspn(key + folder_length, "/"));

	g_string_assign(walk->key, key);
	if (walk->key->len > AFS_KEY_MAX)
		return walk_fail(walk, ENAMETOOLONG);
	if (!g_str_has_suffix(key, "/"))
		return visit_file(walk, parent_fd, name);
	return (walk->list->directories ? visit_folded : walk_folder)(walk, parent_fd, name);
}

static int walk_folder(struct walk *walk, int parent_fd, const char *name)
{
	AFS_AUTO_FD int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return afs_local_is_absent(errno) ? 0 : walk_fail(walk, errno);

	g_autoptr(DIR) dir = fdopendir(fd);
	if (!dir)
		return walk_fail(walk, errno);

	int dir_fd = g_steal_fd(&fd);
	size_t folder_length = walk->key->len;
	uint64_t limit = walk->list->limit ? walk->list->limit : UINT64_MAX;
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	int rc = read_keys(walk, dir, keys);

	for (guint i = 0; rc >= 0 && i < keys->len && walk->visited < limit; i++)
		rc = walk_entry(walk, dir_fd, keys->pdata[i], folder_length);
	return MIN(rc, 0);
}

int afs_local_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	struct afs_list filled = *list;

	filled.prefix = list->prefix ? list->prefix : "";
	filled.start_after = list->start_after ? list->start_after : "";

	const char *slash = strrchr(filled.prefix, '/');
	g_autoptr(GString) key = g_string_new_len(filled.prefix, slash ? slash + 1 - filled.prefix : 0);
	struct walk walk = {
		.local = (struct afs_local_store *)store, .list = &filled, .key = key, .err = err
	};

	if (afs_store_check_running(store, err) < 0 || (slash && afs_store_check_key(key->str, err) < 0))
		return afs_error_result(err);
	afs_store_count(store, (struct afs_store_stats){ .lists = 1 });

	AFS_TIMED(store, AFS_VERB_LIST);
	if (g_str_has_prefix(key->str, AFS_LOCAL_SCRATCH))
		return 0;

	AFS_AUTO_FD int fd = afs_local_open_parent(walk.local, key->str, false);
	if (fd < 0 && !afs_local_is_absent(errno))
		return walk_fail(&walk, errno);

	int rc = fd < 0 ? 0 : walk_folder(&walk, fd, ".");
	return rc < 0 ? rc : afs_local_check_root(walk.local, err);
}
