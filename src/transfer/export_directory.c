/* Writes an export into an empty directory. Every name is created exclusively, below directories that were
 * opened one by one without following links. */
#include <dirent.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/parallel.h"
#include "transfer/export.h"

/* Neighbours share frames and a directory, so one thread writes a run of them. */
#define BATCH_ITEMS 256
#define WRITERS_MAX 16

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct destination {
	struct afs_export *export;
	const char *path;
	int fd;
	GArray *batches; /* the index of the first item of each, and then the number of items */
};

/* The directory that holds the last name entered. For one thread. */
struct place {
	const struct destination *destination;
	const char *name;
	size_t length; /* of the directory's part of name, with its slash */
	int fd;        /* -1 at the top */
};

static void place_leave(struct place *place)
{
	afs_closep(&place->fd);
	place->fd = -1;
	place->length = 0;
}

#define AUTO_PLACE(variable, of)                                                                             \
	__attribute__((cleanup(place_leave))) struct place variable = { .destination = (of), .fd = -1 }

static int place_fd(const struct place *place)
{
	return place->fd < 0 ? place->destination->fd : place->fd;
}

/* Returns the last part of name, or NULL with errno set. */
static const char *place_enter(struct place *place, const char *name)
{
	if (place->length && strncmp(name, place->name, place->length) != 0)
		place_leave(place);
	place->name = name;
	for (const char *slash; (slash = strchr(name + place->length, '/'));) {
		g_autofree char *part =
			g_strndup(name + place->length, (size_t)(slash - name) - place->length);
		int fd = openat(place_fd(place), part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (fd < 0)
			return NULL;
		place_leave(place);
		place->fd = fd;
		place->length = (size_t)(slash - name) + 1;
	}
	return name + place->length;
}

static int fail_on(const struct place *place, const struct afs_export_item *item, struct afs_error *err)
{
	return afs_fail_errno(err, "write %.100s/%.300s", place->destination->path, item->name);
}

static int set_mode_and_times(int fd, const struct stat *st)
{
	if (fchmod(fd, st->st_mode & ALLPERMS) < 0)
		return -1;
	return futimens(fd, (struct timespec[]){ st->st_atim, st->st_mtim });
}

/* Takes file. */
static int fill_file(const struct place *place, size_t index, int file, void *buffer, struct afs_error *err)
{
	AFS_AUTO_FD int fd = file;
	struct afs_export *export = place->destination->export;
	const struct afs_export_item *item = afs_export_item(export, index);
	struct afs_file_stream stream = afs_export_open(export, index);
	ssize_t size;

	while ((size = afs_file_stream_read_data(&stream, buffer, AFS_EXPORT_BUFFER_BYTES, err)) > 0) {
		if (afs_pwrite_all(fd, afs_bytes_at(buffer, (size_t)size), stream.offset - (size_t)size) < 0)
			return fail_on(place, item, err);
		afs_export_count(export, 0, (size_t)size);
	}
	if (size < 0)
		return afs_error_result(err);
	if ((stream.offset < (uint64_t)item->st.st_size && ftruncate(fd, item->st.st_size) < 0) ||
	    set_mode_and_times(fd, &item->st) < 0 || close(g_steal_fd(&fd)) < 0)
		return fail_on(place, item, err);
	afs_export_count(export, 1, 0);
	return 0;
}

static int write_file(struct place *place, size_t index, void *buffer, struct afs_error *err)
{
	const struct afs_export_item *item = afs_export_item(place->destination->export, index);
	const char *leaf = place_enter(place, item->name);
	int fd = leaf ? openat(place_fd(place), leaf, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;

	if (fd < 0)
		return fail_on(place, item, err);

	int rc = fill_file(place, index, fd, buffer, err);

	if (rc < 0)
		unlinkat(place_fd(place), leaf, 0); /* or it would pass for the whole file */
	return rc;
}

static int write_batch(void *arg, size_t batch, struct afs_error *err)
{
	const struct destination *destination = arg;
	const size_t *bounds = &g_array_index(destination->batches, size_t, batch);
	g_autofree void *buffer = g_malloc(AFS_EXPORT_BUFFER_BYTES);
	AUTO_PLACE(place, destination);

	for (size_t i = bounds[0]; i < bounds[1]; i++) {
		const struct afs_export_item *item = afs_export_item(destination->export, i);

		if (S_ISREG(item->st.st_mode) && !item->original && write_file(&place, i, buffer, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static int write_files(struct destination *destination, struct afs_error *err)
{
	const struct afs_export *export = destination->export;
	g_autoptr(GArray) batches = g_array_new(FALSE, FALSE, sizeof(size_t));
	size_t count = export->items->len;

	for (size_t i = 0, first = 0; i <= count; i++)
		if (i == 0 || i == count || i - first == BATCH_ITEMS ||
		    afs_export_item(export, i)->position - afs_export_item(export, first)->position >=
			    AFS_FETCH_FILE_BYTES) {
			first = i;
			g_array_append_val(batches, first);
		}
	destination->batches = batches;
	return afs_parallel(batches->len - 1, MIN(2 * g_get_num_processors(), WRITERS_MAX), write_batch,
			    destination, err);
}

/* These three steps return -1 with errno set. */
typedef int item_step(struct place *place, const struct afs_export_item *item);

/* Private until it is complete. */
static int make_directory(struct place *place, const struct afs_export_item *item)
{
	if (!S_ISDIR(item->st.st_mode))
		return 0;

	const char *leaf = place_enter(place, item->name);

	return leaf ? mkdirat(place_fd(place), leaf, 0700) : -1;
}

static int make_link(struct place *place, const struct afs_export_item *item)
{
	if (!item->original && !item->target)
		return 0;

	const char *leaf = place_enter(place, item->name);

	if (!leaf)
		return -1;
	if (item->original) {
		AUTO_PLACE(from, place->destination);
		const char *original = place_enter(&from, item->original);

		afs_export_count(place->destination->export, !item->target, 0);
		return original ? linkat(place_fd(&from), original, place_fd(place), leaf, 0) : -1;
	}
	if (symlinkat(item->target, place_fd(place), leaf) < 0)
		return -1;
	return utimensat(place_fd(place), leaf, (struct timespec[]){ item->st.st_atim, item->st.st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}

static int finish_directory(struct place *place, const struct afs_export_item *item)
{
	if (!S_ISDIR(item->st.st_mode))
		return 0;

	const char *leaf = place_enter(place, item->name);
	AFS_AUTO_FD int fd =
		leaf ? openat(place_fd(place), leaf, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;

	return fd < 0 ? -1 : set_mode_and_times(fd, &item->st);
}

static int for_each_item(const struct destination *destination, item_step *step, bool backwards,
			 struct afs_error *err)
{
	size_t count = destination->export->items->len;
	AUTO_PLACE(place, destination);

	for (size_t i = 0; i < count; i++) {
		const struct afs_export_item *item =
			afs_export_item(destination->export, backwards ? count - 1 - i : i);

		if (step(&place, item) < 0)
			return fail_on(&place, item, err);
	}
	return 0;
}

static int check_empty(DIR *dir, const char *path, struct afs_error *err)
{
	errno = 0;
	/* A new volume has lost+found. */
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (!g_strv_contains((const char *[]){ ".", "..", "lost+found", NULL }, entry->d_name))
			return afs_fail(err, ENOTEMPTY, "%s is not empty: name a new or empty directory",
					path);
	return errno ? afs_fail_errno(err, "list %s", path) : 0;
}

int afs_export_to_directory(struct afs_export *export, const char *dir, struct afs_error *err)
{
	g_autoptr(DIR) top = g_mkdir_with_parents(dir, 0777) < 0 ? NULL : opendir(dir);

	if (!top)
		return afs_fail_errno(err, "create %s", dir);
	if (check_empty(top, dir, err) < 0)
		return afs_error_result(err);

	struct destination destination = { .export = export, .path = dir, .fd = dirfd(top) };

	if (export->items->len)
		afs_export_open(export, 0); /* the first files arrive while directories are made */
	/* Backwards, because a directory's mode may shut its owner out. */
	if (for_each_item(&destination, make_directory, false, err) < 0 ||
	    write_files(&destination, err) < 0 || for_each_item(&destination, make_link, false, err) < 0 ||
	    for_each_item(&destination, finish_directory, true, err) < 0)
		return afs_wrap(err, "the export is incomplete");
	return 0;
}
