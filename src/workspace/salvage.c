#include "workspace/salvage.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "workspace/files.h"
#include "workspace/tree.h"

#define COPY_BYTES AFS_MIB

struct salvage {
	const GPtrArray *chain;
	struct afs_view view; /* of all the generations' records, over nothing */
	const char *path;
	struct afs_error *err;
};

/* False if the journal does not hold a name of ino. */
static bool find_link(struct salvage *salvage, uint64_t ino, struct afs_link *ret)
{
	AFS_AUTO_CURSOR parents;

	afs_cursor_init_kind(&parents, &salvage->view, ino, AFS_KEY_PARENT);
	return afs_tree_next_name(&parents, ret) > 0;
}

/* Named files go under files/, so that no name can clash with an inode-N. */
static char *path_of(struct salvage *salvage, uint64_t ino)
{
	g_autoptr(GString) tail = g_string_new(NULL);
	struct afs_link link;

	while (ino != AFS_ROOT_INO && strlen(salvage->path) + tail->len < PATH_MAX - 2 * NAME_MAX &&
	       find_link(salvage, ino, &link)) {
		g_string_prepend_c(g_string_prepend(tail, link.name), '/');
		ino = link.dir;
	}
	if (ino == AFS_ROOT_INO)
		return g_strconcat(salvage->path, "/files", tail->str, NULL);
	return g_strdup_printf("%s/inode-%" PRIu64 "%s", salvage->path, ino, tail->str);
}

static int copy_range(struct salvage *salvage, const struct afs_generation *generation,
		      const struct afs_range *range, int fd)
{
	g_autofree void *buffer = NULL;

	if (range->position == AFS_HOLE)
		return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range->start,
				 (off_t)(range->end - range->start));
	buffer = g_malloc(MIN(range->end - range->start, COPY_BYTES));
	for (uint64_t at = range->start; at < range->end; at += COPY_BYTES) {
		size_t size = MIN(range->end - at, COPY_BYTES);

		if (afs_generation_read(generation, range->position + (at - range->start), buffer, size,
					salvage->err) < 0 ||
		    afs_pwrite_all(fd, afs_bytes_at(buffer, size), at) < 0)
			return -1;
	}
	return 0;
}

/* Returns -1 and leaves errno, as do the functions that it calls. */
static int write_file(struct salvage *salvage, const struct afs_inode *inode, const char *path)
{
	AFS_AUTO_FD int fd =
		open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (inode->mode & ACCESSPERMS) | S_IRUSR);

	if (fd < 0)
		return -1;
	for (guint i = 0; i < salvage->chain->len; i++) {
		const struct afs_generation *generation = salvage->chain->pdata[i];
		const struct afs_range *range;

		for (uint64_t at = 0; (range = afs_ranges_find(generation->changes.ranges, inode->ino, at));
		     at = range->end)
			if (copy_range(salvage, generation, range, fd) < 0)
				return -1;
	}
	/* The local disk may not allow so large a file, but then its tail is only a hole. */
	return ftruncate(fd, (off_t)inode->size) < 0 && errno != EFBIG ? -1 : 0;
}

static int write_inode(struct salvage *salvage, const struct afs_inode *inode, bool links)
{
	g_autofree char *path = path_of(salvage, inode->ino);
	g_autofree char *dir = S_ISDIR(inode->mode) ? g_strdup(path) : g_path_get_dirname(path);
	g_autofree char *target = NULL;
	int rc = g_mkdir_with_parents(dir, 0700);

	if (rc == 0 && S_ISREG(inode->mode))
		rc = write_file(salvage, inode, path);
	else if (rc == 0 && links && afs_tree_target(&salvage->view, inode->ino, &target) == 0)
		rc = symlink(target, path);
	return rc < 0 ? afs_fail_errno(salvage->err, "write %s", path) : 0;
}

/* Links come last, when even their own directories exist, so that nothing is written through one. */
static int write_inodes(struct salvage *salvage, bool links)
{
	AFS_AUTO_CURSOR cursor;
	struct afs_inode inode;

	afs_cursor_init_changes(&cursor, &salvage->view);
	while (afs_cursor_next(&cursor) > 0) {
		struct afs_record record = cursor.record;

		if (afs_key_kind(record.key) == AFS_KEY_INODE && !record.deleted &&
		    afs_inode_decode(afs_key_ino(record.key), record.value, &inode) && inode.nlink &&
		    (!links || S_ISLNK(inode.mode)) && write_inode(salvage, &inode, links) < 0)
			return afs_error_result(salvage->err);
	}
	return 0;
}

int afs_salvage(const GPtrArray *chain, const char *state_dir, const char *name, char **ret_path,
		struct afs_error *err)
{
	g_autofree char *parent = g_build_filename(state_dir, AFS_SALVAGE_FOLDER, NULL);
	g_autofree char *path = g_strdup_printf("%s/%s.XXXXXX", parent, name);
	AFS_AUTO(afs_table) *records = afs_table_new();
	struct afs_call call = { 0 };
	const struct afs_state nothing = { .delta = NULL };
	struct salvage salvage = {
		chain, { .state = &nothing, .tables = { records }, .call = &call }, path, err
	};

	if (g_mkdir_with_parents(parent, 0700) < 0 || !g_mkdtemp(path))
		return afs_fail_errno(err, "create a directory in %s", parent);
	for (guint i = 0; i < chain->len; i++) {
		const struct afs_generation *generation = chain->pdata[i];

		for (GTreeNode *node = g_tree_node_first(generation->changes.records->records); node;
		     node = g_tree_node_next(node))
			afs_table_set(records, g_tree_node_key(node));
	}
	if (write_inodes(&salvage, false) < 0 || write_inodes(&salvage, true) < 0)
		return afs_error_result(err);

	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || syncfs(fd) < 0)
		return afs_fail_errno(err, "flush %s", path);
	*ret_path = g_steal_pointer(&path);
	return 0;
}
