/* The nodes and names that the kernel has of a shared mount. */
#include "base/system.h"
#include "fs/shared/fs.h"

enum {
	MISSES_MAX = 65536,
	MISSES_SWEEP_MS = 1000,
	/* Programs size their buffers by it. */
	PREFERRED_IO_BYTES = 128 * 1024,
};

static void close_reading(void *reading)
{
	afs_reading_close(*(struct afs_reading **)reading);
}

void afs_reading_unref(struct afs_reading **reading)
{
	g_atomic_rc_box_release_full(reading, close_reading);
}

void afs_node_drop_reading(struct afs_node *node)
{
	g_clear_pointer(&node->reading, afs_reading_unref);
}

static void node_free(void *arg)
{
	struct afs_node *node = arg;

	afs_node_drop_reading(node);
	g_free(node->path);
	g_free(node);
}

void afs_node_set_version(struct afs_node *node, const struct afs_found *found)
{
	afs_node_drop_reading(node);
	node->version = found->listed.info;
	node->was_read = node->has_own_time = false;
	if (found->is_draft)
		*node->version.etag = '\0';
}

static struct afs_node *node_new(struct afs_shared_fs *fs, const char *path, const struct afs_found *found)
{
	struct afs_node *node = g_new(struct afs_node, 1);

	*node = (struct afs_node){ .id = ++fs->last_id,
				   .is_directory = found->listed.is_directory,
				   .path = g_strdup(path),
				   .named = true };
	afs_node_set_version(node, found);
	if (node->is_directory)
		node->version.modified_ms = fs->mounted_ms;
	g_hash_table_insert(fs->by_id, &node->id, node);
	g_hash_table_insert(fs->by_path, node->path, node);
	return node;
}

void afs_nodes_init(struct afs_shared_fs *fs)
{
	g_mutex_init(&fs->lock);
	g_cond_init(&fs->changed);
	fs->mounted_ms = afs_wall_ms();
	fs->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, node_free);
	fs->by_path = g_hash_table_new(g_str_hash, g_str_equal);
	fs->misses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	fs->handles = g_hash_table_new(NULL, NULL);
	fs->directories = g_hash_table_new_full(NULL, NULL, afs_directory_free, NULL);
	fs->retrying = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	fs->flocks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	node_new(fs, "", &(struct afs_found){ .listed.is_directory = true })->lookups = 1;
}

void afs_nodes_clear(struct afs_shared_fs *fs)
{
	GHashTable *tables[] = { fs->by_path,     fs->by_id,    fs->misses, fs->handles,
				 fs->directories, fs->retrying, fs->flocks };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		g_hash_table_unref(tables[i]);
	g_cond_clear(&fs->changed);
	g_mutex_clear(&fs->lock);
}

struct afs_node *afs_node_of(struct afs_shared_fs *fs, fuse_ino_t id)
{
	AFS_LOCKED(&fs->lock);

	return g_hash_table_lookup(fs->by_id, &id);
}

char *afs_node_path(struct afs_shared_fs *fs, const struct afs_node *node)
{
	AFS_LOCKED(&fs->lock);

	return g_strdup(node->path);
}

char *afs_shared_child_path(struct afs_shared_fs *fs, fuse_ino_t dir, const char *name)
{
	/* A directory's path never changes. */
	return g_strconcat(afs_node_of(fs, dir)->path, dir == FUSE_ROOT_ID ? "" : "/", name, NULL);
}

static struct stat stat_of(const struct afs_shared_fs *fs, const struct afs_node *node)
{
	struct timespec time = { node->version.modified_ms / 1000,
				 node->version.modified_ms % 1000 * 1000000 };
	struct stat st = {
		.st_ino = node->id,
		.st_mode = node->is_directory ? S_IFDIR | fs->settings->dir_mode
					      : S_IFREG | fs->settings->file_mode,
		/* For a directory, 1 tells find that the subdirectories are not counted. */
		.st_nlink = !node->removed,
		.st_uid = fs->idmap.uid,
		.st_gid = fs->idmap.gid,
		.st_size = (off_t)node->version.size,
		.st_blksize = PREFERRED_IO_BYTES,
		.st_blocks = (blkcnt_t)((node->version.size + 511) / 512),
		.st_atim = time,
		.st_mtim = time,
		.st_ctim = time,
	};

	/* With allow_other the user has asked for the modes to decide. */
	afs_idmap_present(&fs->idmap, node->id == FUSE_ROOT_ID && !fs->settings->allow_other, &st);
	return st;
}

struct stat afs_node_stat(struct afs_shared_fs *fs, const struct afs_node *node)
{
	AFS_LOCKED(&fs->lock);

	return stat_of(fs, node);
}

void afs_node_unname(struct afs_shared_fs *fs, struct afs_node *node)
{
	if (node->named)
		g_hash_table_remove(fs->by_path, node->path);
	node->named = false;
}

void afs_node_free_if_unused(struct afs_shared_fs *fs, struct afs_node *node)
{
	if (node->lookups || node->handles || node->id == FUSE_ROOT_ID)
		return;
	afs_node_unname(fs, node);
	g_hash_table_remove(fs->by_id, &node->id);
}

void afs_nodes_forget(struct afs_shared_fs *fs, fuse_ino_t id, uint64_t lookups)
{
	AFS_LOCKED(&fs->lock);
	struct afs_node *node = g_hash_table_lookup(fs->by_id, &id);

	node->lookups -= lookups;
	afs_node_free_if_unused(fs, node);
}

int afs_shared_find(struct afs_shared_fs *fs, struct afs_call *call, const char *path, struct afs_found *ret)
{
	*ret = (struct afs_found){ .changes = fs->changes,
				   .listed.fresh_ms = fs->settings->stat_cache_ttl_ms };
	ret->is_draft = fs->drafts && afs_drafts_stat(fs->drafts, path, &ret->listed.info);
	return ret->is_draft ? 0 : afs_listings_lookup(fs->listings, call, path, &ret->listed);
}

void afs_shared_note_object(void *fs, const char *key, const struct afs_object_info *info)
{
	struct afs_listings *listings = ((struct afs_shared_fs *)fs)->listings;

	if (info)
		afs_listings_note_put(listings, key, info);
	else
		afs_listings_note_removal(listings, key);
}

void afs_shared_note_conflict(void *fs, const char *path)
{
	struct afs_shared_fs *shared = fs;
	AFS_LOCKED(&shared->lock);
	struct afs_node *node = g_hash_table_lookup(shared->by_path, path);

	if (!node || node->is_directory)
		return;
	node->diverged = true;
	afs_node_unname(shared, node);
}

int afs_shared_ask_store(struct afs_shared_fs *fs, struct afs_call *call, const char *path)
{
	struct afs_object_info info;
	struct afs_error err;

	if (!call->may_wait)
		return -EWOULDBLOCK;
	if (afs_object_look(fs->store, path, &info, &err) < 0)
		return afs_fail(&call->err, EIO, "%s", err.msg);
	afs_shared_note_object(fs, path, *info.etag ? &info : NULL);
	return *info.etag != '\0';
}

bool afs_node_matches(const struct afs_node *node, const struct afs_found *found)
{
	if (node->is_directory || found->listed.is_directory)
		return node->is_directory == found->listed.is_directory;
	if (node->named && (node->writers || node->changed > found->changes))
		return true;
	if (!*node->version.etag)
		return node->named && found->is_draft;
	return g_str_equal(node->version.etag, found->listed.info.etag);
}

static int64_t name_lifetime_ms(const struct afs_shared_fs *fs, const struct afs_found *found)
{
	return CLAMP(found->listed.fresh_ms, 0, fs->settings->type_cache_ttl_ms);
}

struct fuse_entry_param afs_nodes_enter(struct afs_shared_fs *fs, const char *path,
					const struct afs_found *found)
{
	AFS_LOCKED(&fs->lock);
	struct afs_node *node = g_hash_table_lookup(fs->by_path, path);

	if (node && !afs_node_matches(node, found))
		afs_node_unname(fs, node);
	if (!node || !node->named)
		node = node_new(fs, path, found);
	else if (!node->is_directory && !node->has_own_time && !found->is_draft)
		node->version.modified_ms = found->listed.info.modified_ms;
	node->lookups++;
	return (struct fuse_entry_param){ .ino = node->id,
					  .attr = stat_of(fs, node),
					  .attr_timeout = AFS_FOREVER_S,
					  .entry_timeout = (double)name_lifetime_ms(fs, found) / 1000 };
}

static gboolean has_passed(G_GNUC_UNUSED void *path, void *until_ms, void *now_ms)
{
	return *(const int64_t *)until_ms < *(const int64_t *)now_ms;
}

struct fuse_entry_param afs_nodes_enter_miss(struct afs_shared_fs *fs, const char *path,
					     const struct afs_found *found)
{
	AFS_LOCKED(&fs->lock);
	struct afs_node *node = g_hash_table_lookup(fs->by_path, path);
	int64_t now_ms = afs_system.monotonic_ms();
	int64_t lifetime_ms = MIN(name_lifetime_ms(fs, found), AFS_DAY_MS), until_ms = now_ms + lifetime_ms;

	if (node && !node->writers)
		afs_node_unname(fs, node);
	if (g_hash_table_size(fs->misses) >= MISSES_MAX && now_ms - fs->misses_swept_ms > MISSES_SWEEP_MS) {
		g_hash_table_foreach_remove(fs->misses, has_passed, &now_ms);
		fs->misses_swept_ms = now_ms;
	}
	/* The kernel may remember only what a refresh can take back. */
	if (g_hash_table_size(fs->misses) >= MISSES_MAX)
		return (struct fuse_entry_param){ 0 };
	g_hash_table_insert(fs->misses, g_strdup(path), g_memdup2(&until_ms, sizeof(until_ms)));
	return (struct fuse_entry_param){ .entry_timeout = (double)lifetime_ms / 1000 };
}

void afs_nodes_remove(struct afs_shared_fs *fs, const char *path)
{
	AFS_LOCKED(&fs->lock);
	struct afs_node *node = g_hash_table_lookup(fs->by_path, path);

	fs->changes++;
	if (!node)
		return;
	node->removed = true;
	afs_node_unname(fs, node);
}

void afs_nodes_move(struct afs_shared_fs *fs, const char *from, const char *to, const struct afs_found *moved)
{
	afs_nodes_remove(fs, to);

	AFS_LOCKED(&fs->lock);
	struct afs_node *node = g_hash_table_lookup(fs->by_path, from);

	if (!node)
		return;

	bool is_same = moved && afs_node_matches(node, moved);

	afs_node_unname(fs, node);
	afs_node_drop_reading(node);
	g_free(node->path);
	node->path = g_strdup(to);
	node->named = is_same;
	node->changed = ++fs->changes;
	if (is_same)
		g_hash_table_replace(fs->by_path, node->path, node);
}

static fuse_ino_t id_of_path(struct afs_shared_fs *fs, const char *path)
{
	AFS_LOCKED(&fs->lock);
	const struct afs_node *node = g_hash_table_lookup(fs->by_path, path);

	return node ? node->id : 0;
}

void afs_shared_invalidate(struct afs_shared_fs *fs, const char *path)
{
	const char *slash = strrchr(path, '/');
	g_autofree char *parent = g_strndup(path, slash ? (size_t)(slash - path) : 0);
	fuse_ino_t dir = id_of_path(fs, parent);

	if (dir)
		afs_loop_invalidate_name(*fs->loop, dir, slash ? slash + 1 : path);
}

static void list_known(struct afs_shared_fs *fs, GPtrArray *directories, GPtrArray *others)
{
	AFS_LOCKED(&fs->lock);
	GHashTableIter iter;
	void *key = NULL, *value = NULL;

	for (g_hash_table_iter_init(&iter, fs->by_id); g_hash_table_iter_next(&iter, NULL, &value);) {
		const struct afs_node *node = value;

		if (*node->path && !node->removed)
			g_ptr_array_add(node->is_directory ? directories : others, g_strdup(node->path));
	}
	for (g_hash_table_iter_init(&iter, fs->misses); g_hash_table_iter_next(&iter, &key, NULL);)
		g_ptr_array_add(others, g_strdup(key));
}

int afs_shared_refresh(struct afs_shared_fs *fs, struct afs_call *call)
{
	g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(g_free);

	afs_listings_drop(fs->listings, "");
	fs->changes++;
	list_known(fs, directories, others);
	for (guint i = 0; i < others->len; i++)
		afs_shared_invalidate(fs, others->pdata[i]);
	/* Taking a directory's name back would unmount what is mounted on it, and break getcwd() inside. */
	for (guint i = 0; i < directories->len; i++) {
		struct afs_found found;
		int rc = afs_shared_find(fs, call, directories->pdata[i], &found);

		if (rc < 0 && rc != -ENOENT)
			return rc;
		if (rc < 0 || !found.listed.is_directory)
			afs_shared_invalidate(fs, directories->pdata[i]);
	}
	return 0;
}
