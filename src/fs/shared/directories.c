/* A shared mount's callbacks that list a directory. An open directory keeps the names that it has given, so
 * an offset is an index and stays good whatever changes. */
#include "base/system.h"
#include "fs/shared/fs.h"

enum {
	DOTS = 2,
	BATCH_ENTRIES = 512
};

struct directory {
	char *path;
	GPtrArray *names; /* ".", "..", the drafts, and then the listing so far */
	guint drafts_end;
	GString *cursor;
	/* What the listing said of the last names, and when. */
	GArray *batch;
	uint64_t batch_changes;
	int64_t batch_ms;
};

void afs_directory_free(void *arg)
{
	struct directory *directory = arg;

	g_free(directory->path);
	g_ptr_array_unref(directory->names);
	g_string_free(directory->cursor, TRUE);
	g_array_unref(directory->batch);
	g_free(directory);
}

static void close_directory(struct afs_shared_fs *fs, struct directory *directory)
{
	AFS_LOCKED(&fs->lock);
	g_hash_table_remove(fs->directories, directory);
}

static void on_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	struct afs_shared_fs *fs = fuse_req_userdata(req);
	struct directory *directory = g_new0(struct directory, 1);

	directory->path = afs_node_path(fs, afs_node_of(fs, ino));
	directory->names = g_ptr_array_new_with_free_func(g_free);
	directory->cursor = g_string_new(NULL);
	directory->batch = g_array_new(FALSE, FALSE, sizeof(struct afs_listed));
	g_mutex_lock(&fs->lock);
	g_hash_table_add(fs->directories, directory);
	g_mutex_unlock(&fs->lock);
	file->fh = (uintptr_t)directory;
	if (fuse_reply_open(req, file) != 0)
		close_directory(fs, directory);
}

static void on_releasedir(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, struct fuse_file_info *file)
{
	close_directory(fuse_req_userdata(req), afs_shared_opened(file));
	fuse_reply_err(req, 0);
}

static void rewind_directory(struct afs_shared_fs *fs, struct directory *directory)
{
	g_autofree char *prefix = g_strconcat(directory->path, *directory->path ? "/" : "", NULL);
	g_auto(GStrv) drafts = fs->drafts ? afs_drafts_names(fs->drafts, prefix) : NULL;

	g_ptr_array_set_size(directory->names, 0);
	g_array_set_size(directory->batch, 0);
	g_string_truncate(directory->cursor, 0);
	g_ptr_array_add(directory->names, g_strdup("."));
	g_ptr_array_add(directory->names, g_strdup(".."));
	for (size_t i = 0; drafts && drafts[i]; i++)
		g_ptr_array_add(directory->names, g_strdup(drafts[i]));
	directory->drafts_end = directory->names->len;
}

static bool take_listed(void *arg, const char *name, const struct afs_listed *entry)
{
	struct directory *directory = arg;

	if (directory->batch->len == BATCH_ENTRIES)
		return false;
	for (guint i = DOTS; i < directory->drafts_end; i++)
		if (g_str_equal(directory->names->pdata[i], name))
			return true;
	g_ptr_array_add(directory->names, g_strdup(name));
	g_array_append_vals(directory->batch, entry, 1);
	return true;
}

/* Returns whether there is a name at index. */
static int reach(struct afs_shared_op *op, struct directory *directory, size_t index)
{
	while (index >= directory->names->len) {
		g_array_set_size(directory->batch, 0);
		directory->batch_changes = op->fs->changes;
		directory->batch_ms = afs_system.monotonic_ms();

		int rc = afs_listings_read(op->fs->listings, &op->call, directory->path, directory->cursor,
					   take_listed, directory);

		if (rc <= 0)
			return rc;
	}
	return 1;
}

/* Never waits, since the kernel can do without the answer. */
static int recall(struct afs_shared_fs *fs, const struct directory *directory, size_t index, const char *path,
		  struct afs_found *ret)
{
	size_t batch_start = directory->names->len - directory->batch->len;

	if (index < batch_start || directory->batch_changes != fs->changes)
		return afs_shared_find(fs, &(struct afs_call){ 0 }, path, ret);
	*ret = (struct afs_found){ .listed = g_array_index(directory->batch, struct afs_listed,
							   index - batch_start),
				   .changes = directory->batch_changes };
	ret->listed.fresh_ms -= afs_system.monotonic_ms() - directory->batch_ms;
	return 0;
}

/* False if the name has gone. An entry with no node tells the kernel only the name. */
static bool make_entry(struct afs_shared_fs *fs, fuse_ino_t dir, const struct directory *directory,
		       size_t index, struct fuse_entry_param *ret)
{
	*ret = (struct fuse_entry_param){ .attr = { .st_ino = dir, .st_mode = index < DOTS ? S_IFDIR : 0 } };
	if (index < DOTS)
		return true;

	g_autofree char *path = afs_shared_child_path(fs, dir, directory->names->pdata[index]);
	struct afs_found found;
	int rc = recall(fs, directory, index, path, &found);

	if (rc == 0)
		*ret = afs_nodes_enter(fs, path, &found);
	return rc != -ENOENT;
}

/* The handshake rules out a plain READDIR. */
static void on_readdirplus(fuse_req_t req, fuse_ino_t dir, size_t size, off_t offset,
			   struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	struct afs_shared_fs *fs = op.fs;
	struct directory *directory = afs_shared_opened(file);
	g_autoptr(GArray) entered = g_array_new(FALSE, FALSE, sizeof(fuse_ino_t));
	char *buffer = afs_request_buffer();
	size_t room = MIN(size, AFS_TRANSFER_MAX), used = 0;
	int rc = 0;

	if (offset == 0 || directory->names->len == 0)
		rewind_directory(fs, directory);
	for (size_t i = (size_t)offset; (rc = reach(&op, directory, i)) > 0; i++) {
		const char *name = directory->names->pdata[i];
		struct fuse_entry_param entry = { 0 };

		if (fuse_add_direntry_plus(req, NULL, 0, name, &entry, 0) > room - used)
			break;
		if (!make_entry(fs, dir, directory, i, &entry))
			continue;
		used += fuse_add_direntry_plus(req, buffer + used, room - used, name, &entry, (off_t)i + 1);
		if (entry.ino)
			g_array_append_val(entered, entry.ino);
	}
	/* A failure after some names comes again with the next request. */
	if ((used == 0 && afs_shared_failed(&op, rc)) || fuse_reply_buf(req, buffer, used) == 0)
		return;
	for (guint i = 0; i < entered->len; i++)
		afs_nodes_forget(fs, g_array_index(entered, fuse_ino_t, i), 1);
}

void afs_add_shared_directory_ops(struct fuse_lowlevel_ops *ops)
{
	ops->opendir = on_opendir;
	ops->readdirplus = on_readdirplus;
	ops->releasedir = on_releasedir;
}
