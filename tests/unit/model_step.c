/* Random operations, each made on a workspace and on its model. */
#include "model.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

struct step {
	struct model *model;
	struct afs_workspace *ws;
	GRand *random;
};

/* One name in one directory. */
struct place {
	uint64_t ino;
	struct model_inode *dir;
	const char *name;
	uint64_t *child;
};

static guint below(const struct step *step, guint limit)
{
	return (guint)g_rand_int_range(step->random, 0, (gint32)limit);
}

/* Mostly small, and sometimes more than a frame. */
static guint pick_size(const struct step *step)
{
	return below(step, below(step, 40) ? 3000 : 400000);
}

static struct model_inode *at(const struct step *step, uint64_t ino)
{
	return model_inode(step->model, ino);
}

/* A live inode of that type, or with 0 of any. 0 if there is none. */
static uint64_t pick(const struct step *step, uint32_t type)
{
	guint count = step->model->inodes->len, first = below(step, count);

	for (guint i = 0; i < count; i++) {
		uint64_t ino = (first + i) % count;

		if (at(step, ino)->mode && (!type || (at(step, ino)->mode & S_IFMT) == type))
			return ino;
	}
	return 0;
}

static struct place pick_place(const struct step *step)
{
	uint64_t ino = below(step, 4) ? pick(step, S_IFDIR) : AFS_ROOT_INO;
	guint index = below(step, MODEL_NAMES);

	return (struct place){ ino, at(step, ino), model_names[index], &at(step, ino)->children[index] };
}

/* Half of them compress. */
static GBytes *pick_bytes(const struct step *step, size_t size)
{
	uint8_t *bytes = g_malloc(size + 1);
	uint32_t state = g_rand_int(step->random), mask = below(step, 2) ? 0xff : 0x03;

	for (size_t i = 0; i < size; i++) {
		state = state * 1664525 + 1013904223;
		bytes[i] = (uint8_t)((state >> 24) & mask);
	}
	return g_bytes_new_take(bytes, size);
}

static bool expect(int rc, int expected)
{
	assert_int_equal(rc, expected);
	return rc == 0;
}

static bool is_directory(const struct step *step, uint64_t ino)
{
	return S_ISDIR(at(step, ino)->mode);
}

static int check_vacant(struct place place)
{
	if (!place.dir->nlink)
		return -ENOENT;
	return *place.child ? -EEXIST : 0;
}

static void attach(const struct step *step, struct place place, uint64_t ino)
{
	*place.child = ino;
	place.dir->nlink += is_directory(step, ino);
	at(step, ino)->parent = place.ino;
}

static uint64_t detach(const struct step *step, struct place place)
{
	uint64_t ino = *place.child;

	*place.child = 0;
	place.dir->nlink -= is_directory(step, ino);
	return ino;
}

static void drop_link(struct model_inode *inode)
{
	inode->nlink = S_ISDIR(inode->mode) ? 0 : inode->nlink - 1;
	model_free_if_unused(inode);
}

static int check_removable(const struct step *step, uint64_t ino, bool directory)
{
	if (is_directory(step, ino) != directory)
		return directory ? -ENOTDIR : -EISDIR;
	for (size_t i = 0; i < MODEL_NAMES; i++)
		if (at(step, ino)->children[i])
			return -ENOTEMPTY;
	return 0;
}

static void step_create(const struct step *step)
{
	static const uint32_t types[] = { S_IFREG, S_IFREG, S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO };
	struct afs_new_inode new = { .mode = types[below(step, G_N_ELEMENTS(types))] | 0644,
				     .target = "../target" };
	struct place place = pick_place(step);
	struct stat st = { 0 };

	if (!expect(afs_create(step->ws, CALL, place.ino, place.name, &new, &st), check_vacant(place)))
		return;

	struct model_inode *inode = model_add(step->model, &st);

	inode->mode = new.mode;
	inode->nlink = S_ISDIR(new.mode) ? 2 : 1;
	if (S_ISLNK(new.mode))
		g_byte_array_append(inode->data, (const uint8_t *)new.target, strlen(new.target));
	attach(step, place, st.st_ino);
}

static void step_link(const struct step *step)
{
	struct place place = pick_place(step);
	uint64_t ino = pick(step, 0);
	int expected = check_vacant(place);
	struct stat st;

	if (!expected && is_directory(step, ino))
		expected = -EPERM;
	if (!expect(afs_link(step->ws, CALL, ino, place.ino, place.name, &st), expected))
		return;
	at(step, ino)->nlink++;
	attach(step, place, ino);
}

static void step_remove(const struct step *step)
{
	struct place place = pick_place(step);
	bool directory = below(step, 3) == 0;

	if (expect((directory ? afs_rmdir : afs_unlink)(step->ws, CALL, place.ino, place.name),
		   *place.child ? check_removable(step, *place.child, directory) : -ENOENT))
		drop_link(at(step, detach(step, place)));
}

static bool contains(const struct step *step, uint64_t ino, uint64_t dir)
{
	while (dir != ino && dir != AFS_ROOT_INO)
		dir = at(step, dir)->parent;
	return dir == ino;
}

static int check_rename(const struct step *step, struct place from, struct place to, unsigned flags)
{
	if (!*from.child || !to.dir->nlink || (flags == RENAME_EXCHANGE && !*to.child))
		return -ENOENT;
	if (flags == RENAME_NOREPLACE && *to.child)
		return -EEXIST;
	if (*from.child == *to.child)
		return 0;
	if (contains(step, *from.child, to.ino) ||
	    (flags == RENAME_EXCHANGE && contains(step, *to.child, from.ino)))
		return -EINVAL;
	return *to.child && !flags ? check_removable(step, *to.child, is_directory(step, *from.child)) : 0;
}

static void step_rename(const struct step *step)
{
	static const unsigned choices[] = { 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE };
	unsigned flags = choices[below(step, G_N_ELEMENTS(choices))];
	struct place from = pick_place(step), to = pick_place(step);

	if (!expect(afs_rename(step->ws, CALL, from.ino, from.name, to.ino, to.name, flags),
		    check_rename(step, from, to, flags)) ||
	    *from.child == *to.child)
		return;

	uint64_t moved = detach(step, from), replaced = *to.child ? detach(step, to) : 0;

	attach(step, to, moved);
	if (flags == RENAME_EXCHANGE)
		attach(step, from, replaced);
	else if (replaced)
		drop_link(at(step, replaced));
}

static void step_hold(const struct step *step)
{
	struct place place = pick_place(step);
	struct stat st;

	if (expect(afs_lookup(step->ws, HOLDING_CALL, place.ino, place.name, &st),
		   *place.child ? 0 : -ENOENT))
		at(step, *place.child)->holds++;
}

static void step_forget(const struct step *step)
{
	uint64_t ino = pick(step, 0);

	afs_forget(step->ws, ino, at(step, ino)->holds);
	at(step, ino)->holds = 0;
	model_free_if_unused(at(step, ino));
}

static void resize(struct model_inode *file, guint size)
{
	guint kept = MIN(file->data->len, size);

	memset(g_byte_array_set_size(file->data, size)->data + kept, 0, size - kept);
	memset(g_byte_array_set_size(file->written, size)->data + kept, 0, size - kept);
}

static void step_write(const struct step *step)
{
	uint64_t ino = pick(step, S_IFREG);

	if (!ino)
		return;

	struct model_inode *file = at(step, ino);
	guint offset = below(step, 3) ? below(step, file->data->len + 500) : file->data->len;
	guint size = pick_size(step) + 1;
	g_autoptr(GBytes) bytes = pick_bytes(step, size);

	expect(afs_write(step->ws, CALL, ino, offset, afs_bytes_of(bytes), 0), 0);
	resize(file, MAX(file->data->len, offset + size));
	memcpy(file->data->data + offset, afs_bytes_of(bytes).data, size);
	memset(file->written->data + offset, 1, size);
}

static void step_truncate(const struct step *step)
{
	uint64_t ino = pick(step, S_IFREG);
	struct stat st = { .st_size = pick_size(step) };

	if (ino && expect(afs_setattr(step->ws, CALL, ino, AFS_SET_SIZE, &st, &(struct stat){ 0 }), 0))
		resize(at(step, ino), (guint)st.st_size);
}

static void step_punch(const struct step *step)
{
	uint64_t ino = pick(step, S_IFREG);
	struct model_inode *file = at(step, ino);
	guint start = below(step, file->data->len + 1), end = start + pick_size(step) + 1;
	int mode = below(step, 2) ? FALLOC_FL_ZERO_RANGE : FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

	if (!ino)
		return;
	expect(afs_fallocate(step->ws, CALL, ino, mode, start, end - start), 0);
	if (mode == FALLOC_FL_ZERO_RANGE)
		resize(file, MAX(file->data->len, end));
	end = MIN(end, file->data->len);
	memset(file->data->data + start, 0, end - start);
	memset(file->written->data + start, 0, end - start);
}

static void step_copy(const struct step *step)
{
	uint64_t from_ino = pick(step, S_IFREG), to_ino = pick(step, S_IFREG), copied = 0;
	struct model_inode *from = at(step, from_ino), *to = at(step, to_ino);
	guint start = below(step, from->data->len + 1), offset = below(step, to->data->len + 1);
	guint length = pick_size(step);

	if (from == to)
		return;
	expect(afs_copy_range(step->ws, CALL, from_ino, start, to_ino, offset, length, &copied), 0);
	assert_int_equal(copied, MIN(length, from->data->len - start));
	resize(to, MAX(to->data->len, offset + (guint)copied));
	memcpy(to->data->data + offset, from->data->data + start, copied);
	memcpy(to->written->data + offset, from->written->data + start, copied);
}

static void step_read(const struct step *step)
{
	uint64_t ino = pick(step, S_IFREG);
	const GByteArray *data = at(step, ino)->data;
	size_t offset = below(step, data->len + 1), length = pick_size(step) + 1, size = 0;
	g_autofree uint8_t *buffer = g_malloc(length);

	if (!ino)
		return;
	expect(afs_read(step->ws, CALL, ino, offset, buffer, length, &size), 0);
	assert_int_equal(size, MIN(length, data->len - offset));
	assert_true(memcmp(buffer, data->data + offset, size) == 0);
}

static void step_setattr(const struct step *step)
{
	uint64_t ino = pick(step, 0);
	struct stat st = { .st_mode = below(step, 01000) };

	st.st_atim.tv_sec = (int32_t)g_rand_int(step->random);
	st.st_atim.tv_nsec = below(step, 1000000000);
	expect(afs_setattr(step->ws, CALL, ino, AFS_SET_MODE | AFS_SET_ATIME, &st, &(struct stat){ 0 }), 0);
	at(step, ino)->mode = (at(step, ino)->mode & S_IFMT) | st.st_mode;
	at(step, ino)->atime = st.st_atim;
}

static void step_xattr(const struct step *step)
{
	uint64_t ino = pick(step, 0);
	guint index = below(step, MODEL_XATTRS);
	GBytes **slot = &at(step, ino)->xattrs[index];
	GBytes *value = below(step, 3) ? pick_bytes(step, below(step, 4) * 150) : NULL;

	if (value)
		expect(afs_setxattr(step->ws, CALL, ino, model_xattr_names[index], afs_bytes_of(value),
				    *slot ? XATTR_REPLACE : XATTR_CREATE),
		       0);
	else
		expect(afs_removexattr(step->ws, CALL, ino, model_xattr_names[index]), *slot ? 0 : -ENODATA);
	g_bytes_unref(*slot);
	*slot = value;
}

void model_step(struct model *model, struct afs_workspace *ws, GRand *random)
{
	static void (*const steps[])(const struct step *) = {
		step_create,   step_create, step_create, step_link,   step_remove,  step_remove, step_remove,
		step_rename,   step_rename, step_hold,   step_forget, step_write,   step_write,  step_write,
		step_truncate, step_punch,  step_copy,   step_read,   step_setattr, step_xattr,
	};
	struct step step = { model, ws, random };

	steps[below(&step, G_N_ELEMENTS(steps))](&step);
}
