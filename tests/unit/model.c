#include "model.h"

#include <errno.h>
#include <unistd.h>

const char *const model_names[MODEL_NAMES] = { "a", "aa", "A", "b c", "\xff\x01", "...", "line\n", "z.txt" };
const char *const model_xattr_names[MODEL_XATTRS] = { "user.a", "user.b", "user.longer" };

static void inode_free(void *arg)
{
	struct model_inode *inode = arg;

	g_byte_array_unref(inode->data);
	g_byte_array_unref(inode->written);
	for (size_t i = 0; i < MODEL_XATTRS; i++)
		g_bytes_unref(inode->xattrs[i]);
	g_free(inode);
}

struct model_inode *model_add(struct model *model, const struct stat *st)
{
	struct model_inode *inode = g_new0(struct model_inode, 1);

	assert_int_equal(st->st_ino, model->inodes->len);
	inode->atime = st->st_atim;
	inode->data = g_byte_array_sized_new(1);
	inode->written = g_byte_array_sized_new(1);
	g_ptr_array_add(model->inodes, inode);
	return inode;
}

struct model *model_new(struct afs_workspace *ws)
{
	struct model *model = g_new(struct model, 1);
	struct stat st = { 0 };

	model->inodes = g_ptr_array_new_with_free_func(inode_free);
	model_add(model, &st);
	assert_int_equal(afs_getattr(ws, CALL, AFS_ROOT_INO, &st), 0);

	struct model_inode *root = model_add(model, &st);

	root->mode = S_IFDIR | 0755;
	root->nlink = 2;
	root->parent = AFS_ROOT_INO;
	return model;
}

static GByteArray *copy_array(const GByteArray *array)
{
	return g_byte_array_append(g_byte_array_sized_new(array->len + 1), array->data, array->len);
}

static void *inode_copy(const void *from, G_GNUC_UNUSED void *unused)
{
	struct model_inode *inode = g_memdup2(from, sizeof(*inode));

	inode->data = copy_array(inode->data);
	inode->written = copy_array(inode->written);
	for (size_t i = 0; i < MODEL_XATTRS; i++)
		if (inode->xattrs[i])
			g_bytes_ref(inode->xattrs[i]);
	return inode;
}

struct model *model_copy(const struct model *model)
{
	return g_memdup2(&(struct model){ g_ptr_array_copy(model->inodes, inode_copy, NULL) },
			 sizeof(*model));
}

void model_free(struct model *model)
{
	if (model)
		g_ptr_array_unref(model->inodes);
	g_free(model);
}

void model_free_if_unused(struct model_inode *inode)
{
	if (!inode->nlink && !inode->holds)
		inode->mode = 0;
}

void model_drop_holds(struct model *model)
{
	for (uint64_t ino = AFS_ROOT_INO; ino < model->inodes->len; ino++) {
		model_inode(model, ino)->holds = 0;
		model_free_if_unused(model_inode(model, ino));
	}
}

/* The first offset from `from` on whose byte of `written` is value, or the size. */
static uint64_t find_written(const struct model_inode *file, uint64_t from, int value)
{
	const uint8_t *found = memchr(file->written->data + from, value, file->written->len - from);

	return found ? (uint64_t)(found - file->written->data) : file->written->len;
}

static uint64_t data_bytes(const struct model_inode *file)
{
	uint64_t total = 0;

	for (uint64_t end = 0; end < file->written->len;) {
		uint64_t start = find_written(file, end, 1);

		end = find_written(file, start, 0);
		total += end - start;
	}
	return total;
}

static void check_file(const struct model_inode *file, struct afs_workspace *ws, uint64_t ino)
{
	g_autofree uint8_t *buffer = g_malloc(file->data->len + 1);
	size_t size = 0;

	assert_int_equal(afs_read(ws, CALL, ino, 0, buffer, file->data->len + 1, &size), 0);
	assert_int_equal(size, file->data->len);
	assert_true(memcmp(buffer, file->data->data, size) == 0);
	for (uint64_t at = 0, next = 0; at < size; at = next) {
		bool in_data = file->written->data[at];
		uint64_t expected = find_written(file, at, !in_data);
		int rc = afs_seek(ws, CALL, ino, at, in_data ? SEEK_HOLE : SEEK_DATA, &next);

		if (!in_data && expected == size) {
			assert_int_equal(rc, -ENXIO);
			break;
		}
		assert_int_equal(rc, 0);
		assert_int_equal(next, expected);
	}
}

struct listed {
	uint64_t children[MODEL_NAMES], parent, cookie;
	unsigned room;
};

static bool note_name(void *arg, const char *name, const struct stat *st, uint64_t next_cookie)
{
	struct listed *listed = arg;
	size_t index = 0;

	if (!listed->room)
		return false;
	listed->room--;
	listed->cookie = next_cookie;
	while (index < MODEL_NAMES && strcmp(name, model_names[index]) != 0)
		index++;
	if (index < MODEL_NAMES) {
		assert_int_equal(listed->children[index], 0);
		listed->children[index] = st->st_ino;
	} else if (strcmp(name, "..") == 0) {
		listed->parent = st->st_ino;
	} else {
		assert_string_equal(name, ".");
	}
	return true;
}

static void check_directory(const struct model_inode *dir, struct afs_workspace *ws, uint64_t ino)
{
	const unsigned batch = 3;
	struct listed listed = { 0 };
	struct stat st = { 0 };

	do {
		listed.room = batch;
		assert_int_equal(
			afs_readdir(ws, CALL, ino,
				    &(struct afs_readdir){ listed.cookie, true, note_name, &listed }),
			0);
	} while (listed.room < batch);
	assert_memory_equal(listed.children, dir->children, sizeof(dir->children));
	assert_int_equal(listed.parent, dir->nlink ? dir->parent : ino);
	for (size_t i = 0; i < MODEL_NAMES; i++) {
		assert_int_equal(afs_lookup(ws, CALL, ino, model_names[i], &st),
				 dir->children[i] ? 0 : -ENOENT);
		assert_true(!dir->children[i] || st.st_ino == dir->children[i]);
	}
}

static void check_xattrs(const struct model_inode *inode, struct afs_workspace *ws, uint64_t ino)
{
	g_autoptr(GString) expected = g_string_new(NULL);
	g_autoptr(GBytes) names = NULL;

	for (size_t i = 0; i < MODEL_XATTRS; i++) {
		g_autoptr(GBytes) value = NULL;

		assert_int_equal(afs_getxattr(ws, CALL, ino, model_xattr_names[i], &value),
				 inode->xattrs[i] ? 0 : -ENODATA);
		if (!inode->xattrs[i])
			continue;
		assert_true(g_bytes_equal(value, inode->xattrs[i]));
		g_string_append_c(g_string_append(expected, model_xattr_names[i]), '\0');
	}
	assert_int_equal(afs_listxattr(ws, CALL, ino, &names), 0);
	assert_int_equal(afs_bytes_compare(afs_bytes_of(names), afs_bytes_at(expected->str, expected->len)),
			 0);
}

static void check_inode(const struct model_inode *inode, struct afs_workspace *ws, uint64_t ino)
{
	g_autofree char *target = NULL;
	struct stat st = { 0 };

	assert_int_equal(afs_getattr(ws, CALL, ino, &st), 0);
	assert_int_equal(st.st_mode, inode->mode);
	assert_int_equal(st.st_nlink, inode->nlink);
	assert_memory_equal(&st.st_atim, &inode->atime, sizeof(inode->atime));
	check_xattrs(inode, ws, ino);
	if (S_ISDIR(inode->mode)) {
		check_directory(inode, ws, ino);
		return;
	}
	assert_int_equal(st.st_size, inode->data->len);
	assert_int_equal(st.st_blocks, (data_bytes(inode) + 4095) / 4096 * 8);
	if (S_ISREG(inode->mode)) {
		check_file(inode, ws, ino);
	} else if (S_ISLNK(inode->mode)) {
		assert_int_equal(afs_readlink(ws, CALL, ino, &target), 0);
		assert_memory_equal(target, inode->data->data, inode->data->len);
	}
}

void model_check(const struct model *model, struct afs_workspace *ws)
{
	for (uint64_t ino = AFS_ROOT_INO; ino < model->inodes->len; ino++)
		if (model_inode(model, ino)->mode)
			check_inode(model_inode(model, ino), ws, ino);
}

void model_check_usage(const struct model *model, struct afs_workspace *ws)
{
	struct afs_workspace_status status = afs_workspace_status(ws);
	uint64_t inodes = 0, bytes = 0;
	struct stat st;

	for (uint64_t ino = AFS_ROOT_INO; ino < model->inodes->len; ino++) {
		const struct model_inode *inode = model_inode(model, ino);

		if (!inode->mode) {
			assert_int_equal(afs_getattr(ws, CALL, ino, &st), -ESTALE);
			continue;
		}
		inodes++;
		bytes += data_bytes(inode);
		for (size_t i = 0; i < MODEL_XATTRS; i++)
			if (inode->xattrs[i])
				bytes +=
					strlen(model_xattr_names[i]) + 1 + g_bytes_get_size(inode->xattrs[i]);
	}
	assert_int_equal(status.inodes, inodes);
	assert_int_equal(status.bytes, bytes);
}
