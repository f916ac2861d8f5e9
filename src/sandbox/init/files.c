/* Reads, writes and edits one file. The process ends straight after, which frees everything. */
#include "sandbox/init/files.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define EDIT_MIB_MAX 32
#define EDIT_BYTES_MAX ((size_t)EDIT_MIB_MAX << 20)

struct text {
	char *data;
	size_t size;
};

struct file {
	const char *path;
	int fd;
	size_t size;
};

static int check_kind(const char *path, const struct stat *st, struct afs_error *err)
{
	if (S_ISDIR(st->st_mode))
		return afs_fail(err, EINVAL, "%.300s is a directory: list_files shows what it holds", path);
	if (!S_ISREG(st->st_mode))
		return afs_fail(err, EINVAL, "%.300s is a FIFO, socket or device, not a file", path);
	return 0;
}

static int open_file(const char *path, int flags, struct file *ret, struct afs_error *err)
{
	struct place place;
	struct stat st;

	if (place_find(path, flags & O_CREAT, &place, err) < 0)
		return afs_error_result(err);
	/* Opening a FIFO would wake whoever waits at its other end. */
	if (fstatat(place.dir_fd, place.name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    check_kind(path, &st, err) < 0)
		return afs_error_result(err);

	int fd = openat(place.dir_fd, place.name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, DEFFILEMODE);

	if (fd < 0 || fstat(fd, &st) < 0)
		return afs_fail_errno(err, "%.300s", path);
	*ret = (struct file){ path, fd, (size_t)st.st_size };
	return check_kind(path, &st, err);
}

/* Up to size bytes, fewer only at the end. A NUL follows them. */
static int read_text(int fd, size_t size, struct text *ret, struct afs_error *err)
{
	struct text text = { malloc(size + 1), 0 };
	ssize_t n = text.data ? 1 : -1;

	while (n > 0 && text.size < size && (n = read(fd, text.data + text.size, size - text.size)) > 0)
		text.size += (size_t)n;
	*ret = text;
	if (n < 0)
		return afs_fail_errno(err, "read");
	text.data[text.size] = '\0';
	return 0;
}

static size_t number_of(const char *word)
{
	return strtoull(word, NULL, 10);
}

static int write_at(int fd, const char *data, size_t size, size_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = pwrite(fd, data + done, size - done, (off_t)(offset + done));

		if (n < 0)
			return -1;
		done += (size_t)n;
	}
	return 0;
}

/* Makes text the content from offset on. It writes in place, which keeps the mode and hard links, and grows
 * the file first, so that a full workspace leaves it as it was. */
static int store(const struct file *file, struct text text, size_t offset, struct afs_error *err)
{
	size_t overlap = MIN(text.size, file->size - offset);

	if (write_at(file->fd, text.data + overlap, text.size - overlap, file->size) < 0) {
		int rc = afs_fail_errno(err, "write %.300s", file->path);

		return ftruncate(file->fd, (off_t)file->size) < 0 ? afs_wrap(err, "partly written") : rc;
	}
	if (write_at(file->fd, text.data, overlap, offset) < 0 ||
	    (offset + text.size < file->size && ftruncate(file->fd, (off_t)(offset + text.size)) < 0) ||
	    close(file->fd) < 0)
		return afs_fail_errno(err, "write %.300s", file->path);
	printf("%zu%c", offset + text.size, 0);
	return 0;
}

int files_read(char *const *words, struct afs_error *err)
{
	struct file file;
	struct text page;

	if (open_file(words[0], O_RDONLY, &file, err) < 0)
		return afs_error_result(err);

	size_t offset = MIN(number_of(words[1]), file.size);

	lseek(file.fd, (off_t)offset, SEEK_SET);
	if (read_text(file.fd, MIN(number_of(words[2]), file.size - offset), &page, err) < 0)
		return afs_wrap(err, "%.300s", file.path);
	printf("%zu%c", file.size, 0);
	fwrite(page.data, 1, page.size, stdout);
	return 0;
}

static int read_input(const char *size, struct text *ret, struct afs_error *err)
{
	if (read_text(STDIN_FILENO, number_of(size), ret, err) < 0)
		return afs_error_result(err);
	return ret->size == number_of(size) ? 0 : afs_fail(err, EIO, "the text did not arrive whole");
}

int files_write(char *const *words, struct afs_error *err)
{
	struct file file;
	struct text content;

	if (read_input(words[2], &content, err) < 0 ||
	    open_file(words[0], O_WRONLY | O_CREAT, &file, err) < 0)
		return afs_error_result(err);
	return store(&file, content, strcmp(words[1], "append") == 0 ? file.size : 0, err);
}

static const char *find(struct text in, const char *from, struct text what)
{
	return memmem(from, in.size - (size_t)(from - in.data), what.data, what.size);
}

static size_t count(struct text in, struct text what)
{
	size_t found = 0;

	for (const char *at = in.data; (at = find(in, at, what)); at += what.size)
		found++;
	return found;
}

static bool is_mostly_crlf(struct text text)
{
	return 2 * count(text, (struct text){ "\r\n", 2 }) > count(text, (struct text){ "\n", 1 });
}

static struct text with_crlf(struct text text)
{
	struct text result = { malloc(2 * text.size + 1), 0 };

	for (size_t i = 0; result.data && i < text.size; i++) {
		if (text.data[i] == '\n' && (i == 0 || text.data[i - 1] != '\r'))
			result.data[result.size++] = '\r';
		result.data[result.size++] = text.data[i];
	}
	return result;
}

struct edit {
	struct text old, new;
};

/* Models write \n whatever the file has. The file's usual line end is tried first. */
static int fit_line_ends(struct text content, struct edit *edit, struct afs_error *err)
{
	struct edit crlf = { with_crlf(edit->old), with_crlf(edit->new) };

	if (!crlf.old.data || !crlf.new.data)
		return afs_fail_errno(err, "edit");
	if (find(content, content.data, crlf.old) &&
	    (is_mostly_crlf(content) || !find(content, content.data, edit->old)))
		*edit = crlf;
	return 0;
}

static int replace(const struct file *file, struct text content, struct edit edit, bool all,
		   struct afs_error *err)
{
	const char *first = find(content, content.data, edit.old);

	if (!first)
		return afs_fail(err, EINVAL,
				"old_text is not in %.300s: read the file, and copy the text with its exact "
				"spaces and tabs",
				file->path);

	size_t found = count(content, edit.old);
	size_t size = content.size - found * edit.old.size + found * edit.new.size;

	/* Occurrences that overlap are ambiguous too. */
	if (!all && find(content, first + 1, edit.old))
		return afs_fail(err, EINVAL,
				"old_text is in %zu places in %.300s: add the lines around it, or set "
				"replace_all",
				MAX(found, 2), file->path);
	if (size > EDIT_BYTES_MAX)
		return afs_fail(err, EFBIG, "the file would be over %d MiB: use run_command", EDIT_MIB_MAX);

	size_t kept = (size_t)(first - content.data);
	char *tail = malloc(size - kept + 1), *end = tail;
	const char *from = first;

	if (!tail)
		return afs_fail_errno(err, "edit");
	for (const char *at; (at = find(content, from, edit.old)); from = at + edit.old.size)
		end = mempcpy(mempcpy(end, from, (size_t)(at - from)), edit.new.data, edit.new.size);
	memcpy(end, from, content.size - (size_t)(from - content.data));
	printf("%zu%c", found, 0);
	return store(file, (struct text){ tail, size - kept }, kept, err);
}

int files_edit(char *const *words, struct afs_error *err)
{
	struct file file;
	struct text content;
	struct edit edit;

	if (read_input(words[2], &edit.old, err) < 0 || read_input(words[3], &edit.new, err) < 0 ||
	    open_file(words[0], O_RDWR, &file, err) < 0)
		return afs_error_result(err);
	if (edit.old.size == 0)
		return afs_fail(err, EINVAL, "old_text is empty: write_file makes a whole file");
	if (file.size > EDIT_BYTES_MAX)
		return afs_fail(err, EFBIG, "%.300s is over %d MiB: edit it with run_command", file.path,
				EDIT_MIB_MAX);
	if (read_text(file.fd, file.size, &content, err) < 0 || fit_line_ends(content, &edit, err) < 0)
		return afs_error_result(err);
	return replace(&file, content, edit, strcmp(words[1], "all") == 0, err);
}
