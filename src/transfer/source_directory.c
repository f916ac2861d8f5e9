/* Reads a directory of this host, in sorted order and without following links. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/io.h"
#include "transfer/checkout.h"
#include "transfer/source_internal.h"

#define READ_BYTES AFS_MIB
#define SMALLEST_HOLE 4096

struct level {
	DIR *dir;
	GPtrArray *names; /* those still to come, the next one last */
	size_t path_length;
};

struct walk {
	struct afs_reading *reading;
	struct afs_checkout *checkout; /* NULL when nothing is ignored */
	GArray *levels;
	GString *path;      /* absolute */
	size_t top_length;  /* with a last slash */
	GHashTable *linked; /* the first path of each file that has several, by identity */
	GHashTable *own_dirs;
	uint8_t *buffer;
};

static char *identity(const struct stat *st)
{
	return g_strdup_printf("%" PRIx64 ":%" PRIx64, (uint64_t)st->st_dev, (uint64_t)st->st_ino);
}

static const char *relative(const struct walk *walk)
{
	return walk->path->str + MIN(walk->top_length, walk->path->len);
}

static int fail_to_read(const struct walk *walk)
{
	if (errno == ENODATA)
		return afs_fail(walk->reading->err, ESTALE, "%s changed while it was being read",
				walk->path->str);
	return afs_fail_errno(walk->reading->err, "cannot read %.400s", walk->path->str);
}

static struct afs_item item_of(const struct walk *walk, enum afs_item_kind kind, const struct stat *st)
{
	return (struct afs_item){ .kind = kind,
				  .path = relative(walk),
				  .mode = st->st_mode & ALLPERMS,
				  .mtime = st->st_mtim,
				  .size = (uint64_t)st->st_size };
}

static void level_clear(void *arg)
{
	struct level *level = arg;

	closedir(level->dir);
	g_ptr_array_unref(level->names);
}

static int compare_descending(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

static int enter(struct walk *walk, int parent_fd, const char *name)
{
	AFS_AUTO_FD int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct level level = { .path_length = walk->path->len };
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !(level.dir = fdopendir(fd)))
		return fail_to_read(walk);
	g_steal_fd(&fd);
	level.names = g_ptr_array_new_with_free_func(g_free);
	g_array_append_val(walk->levels, level);
	for (const struct dirent *entry; (errno = 0, entry = readdir(level.dir));)
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
			g_ptr_array_add(level.names, g_strdup(entry->d_name));
	if (errno)
		return fail_to_read(walk);
	g_ptr_array_sort(level.names, compare_descending);
	if (walk->checkout && afs_checkout_enter(walk->checkout, walk->path->str, walk->reading->err) < 0)
		return afs_error_result(walk->reading->err);

	struct afs_item item = item_of(walk, AFS_ITEM_DIRECTORY, &st);

	return *item.path || *walk->reading->into ? afs_reading_put(walk->reading, &item) : 0;
}

static int send_run(struct walk *walk, int fd, uint64_t start, uint64_t end)
{
	int rc = 0;

	for (uint64_t offset = start; rc == 0 && offset < end; offset += READ_BYTES) {
		size_t size = MIN(end - offset, READ_BYTES);

		rc = afs_pread_all(fd, walk->buffer, size, offset) < 0
			     ? fail_to_read(walk)
			     : afs_reading_write(walk->reading, offset, afs_bytes_at(walk->buffer, size));
	}
	return rc;
}

/* What was cut off a file meanwhile looks like a hole, and would go in as zeros. */
static int check_not_shrunk(struct walk *walk, int fd, const struct stat *st)
{
	struct stat now;

	errno = ENODATA;
	return fstat(fd, &now) < 0 || now.st_size < st->st_size ? fail_to_read(walk) : 0;
}

static int send_data(struct walk *walk, int fd, const struct stat *st)
{
	int rc = 0;

	if (st->st_size <= SMALLEST_HOLE && st->st_blocks)
		return send_run(walk, fd, 0, (uint64_t)st->st_size);
	for (off_t start, end = 0; rc == 0 && end < st->st_size;) {
		start = lseek(fd, end, SEEK_DATA);
		end = start < 0 ? start : lseek(fd, start, SEEK_HOLE);
		if (end < 0)
			return errno == ENXIO ? check_not_shrunk(walk, fd, st) : fail_to_read(walk);
		rc = send_run(walk, fd, (uint64_t)start, (uint64_t)MIN(end, st->st_size));
	}
	return rc;
}

/* The path by which the file has gone in already, or NULL. */
static const char *earlier_path(struct walk *walk, const struct stat *st)
{
	if (st->st_nlink < 2 || afs_reading_rewrites(walk->reading, relative(walk)))
		return NULL;

	g_autofree char *key = identity(st);
	const char *path = g_hash_table_lookup(walk->linked, key);

	if (!path)
		g_hash_table_insert(walk->linked, g_steal_pointer(&key), g_strdup(relative(walk)));
	return path;
}

static int send_file(struct walk *walk, int dir_fd, const char *name)
{
	AFS_AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_to_read(walk);
	if (!S_ISREG(st.st_mode)) {
		errno = ENODATA;
		return fail_to_read(walk);
	}

	struct afs_item item = item_of(walk, AFS_ITEM_FILE, &st);

	return afs_reading_begin(walk->reading, &item) ?: send_data(walk, fd, &st) ?: afs_reading_end(walk->reading);
}

static int send_leaf(struct walk *walk, int dir_fd, const char *name, const struct stat *st)
{
	struct afs_item item = item_of(walk, AFS_ITEM_HARD_LINK, st);

	item.target = earlier_path(walk, st);
	if (item.target)
		return afs_reading_put(walk->reading, &item);
	if (S_ISREG(st->st_mode))
		return send_file(walk, dir_fd, name);

	ssize_t length = readlinkat(dir_fd, name, (char *)walk->buffer, PATH_MAX);

	if (length < 0)
		return fail_to_read(walk);
	walk->buffer[length] = '\0';
	item.kind = AFS_ITEM_SYMLINK;
	item.target = (const char *)walk->buffer;
	return afs_reading_put(walk->reading, &item);
}

static int leave_out(struct walk *walk, enum afs_source_note note)
{
	afs_reading_note(walk->reading, note, relative(walk));
	return 0;
}

static int visit_directory(struct walk *walk, int dir_fd, const char *name, const struct stat *st)
{
	g_autofree char *key = identity(st), *clean = NULL;

	if (g_hash_table_contains(walk->own_dirs, key))
		return leave_out(walk, AFS_NOTE_EXCLUDED);
	/* For its limit on depth. */
	return afs_item_path_clean(relative(walk), &clean, walk->reading->err) ?: enter(walk, dir_fd, name);
}

static int visit(struct walk *walk, int dir_fd, const char *name)
{
	struct stat st;

	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : fail_to_read(walk);

	bool is_dir = S_ISDIR(st.st_mode);
	int rc = afs_reading_admit(walk->reading, relative(walk), is_dir);

	if (rc <= 0)
		return rc;
	rc = walk->checkout
		     ? afs_checkout_ignores(walk->checkout, walk->path->str, is_dir, walk->reading->err)
		     : 0;
	if (rc != 0)
		return rc < 0 ? rc : leave_out(walk, AFS_NOTE_IGNORED);
	if (is_dir)
		return visit_directory(walk, dir_fd, name, &st);
	if (!S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode))
		return leave_out(walk, AFS_NOTE_SPECIAL);
	return send_leaf(walk, dir_fd, name, &st);
}

static int step(struct walk *walk)
{
	const struct level *level = &g_array_index(walk->levels, struct level, walk->levels->len - 1);

	if (!level->names->len) {
		g_array_remove_index(walk->levels, walk->levels->len - 1);
		if (walk->checkout)
			afs_checkout_leave(walk->checkout);
		return 0;
	}

	g_autofree char *name = g_ptr_array_steal_index(level->names, level->names->len - 1);

	g_string_truncate(walk->path, level->path_length);
	g_string_append(g_string_append(walk->path, level->path_length > 1 ? "/" : ""), name);
	return visit(walk, dirfd(level->dir), name);
}

int afs_read_directory(struct afs_reading *reading, int fd)
{
	const struct afs_source_config *config = reading->config;
	g_autofree char *top = realpath(config->name, NULL);
	AFS_AUTO(afs_checkout) *checkout = NULL;
	struct stat st;

	if (!top)
		return afs_fail_errno(reading->err, "cannot read %s", config->name);
	if (!config->all && afs_checkout_open(top, &checkout, reading->err) < 0)
		return afs_error_result(reading->err);

	g_autoptr(GArray) levels = g_array_new(FALSE, FALSE, sizeof(struct level));
	g_autoptr(GString) path = g_string_new(top);
	g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GHashTable) own_dirs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree uint8_t *buffer = g_malloc(READ_BYTES);
	struct walk walk = { reading, checkout, levels, path, path->len + (path->len > 1),
			     linked,  own_dirs, buffer };

	g_array_set_clear_func(levels, level_clear);
	for (const char *const *dir = config->own_dirs; dir && *dir; dir++)
		if (stat(*dir, &st) == 0)
			g_hash_table_add(own_dirs, identity(&st));

	int rc = enter(&walk, fd, ".");

	while (rc == 0 && levels->len)
		rc = step(&walk);
	return rc;
}
