/* Reads a tar or zip archive, which is untrusted. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>

#include "base/io.h"
#include "transfer/source_internal.h"

#define READ_BYTES (256 * AFS_KIB)
#define POLL_MS 100
#define ZIP_MAGIC "PK\3\4"
#define EMPTY_ZIP_MAGIC "PK\5\6"
#define MAGIC_BYTES 4

struct input {
	struct afs_reading *reading;
	struct archive *archive;
	int fd;
	bool is_file, is_zip;
	bool failed;   /* with the cause in the reading's error */
	uint64_t size; /* of a file; of a pipe, so far */
	uint8_t *buffer;
	size_t peeked; /* bytes in buffer that libarchive has not had */
	uint64_t expanded;
};

static const char *name_of(const struct input *input)
{
	return input->fd == STDIN_FILENO ? "standard input" : input->reading->config->name;
}

/* Fills the buffer from start on. A silent pipe holds up neither an interruption nor what came before. */
static ssize_t read_input(struct input *input, size_t start)
{
	struct afs_reading *reading = input->reading;

	while (poll(&(struct pollfd){ .fd = input->fd, .events = POLLIN }, 1, POLL_MS) <= 0)
		if (afs_reading_proceed(reading) < 0 ||
		    afs_item_writer_flush(reading->writer, reading->err) < 0)
			return afs_error_result(reading->err);

	ssize_t n = TEMP_FAILURE_RETRY(read(input->fd, input->buffer + start, READ_BYTES - start));

	if (n < 0)
		return afs_fail_errno(reading->err, "cannot read %s", name_of(input));
	input->size += input->is_file ? 0 : (uint64_t)n;
	return n;
}

static la_ssize_t on_read(struct archive *archive G_GNUC_UNUSED, void *arg, const void **ret)
{
	struct input *input = arg;
	ssize_t n = input->peeked ? (ssize_t)input->peeked : read_input(input, 0);

	input->peeked = 0;
	input->failed |= n < 0;
	*ret = input->buffer;
	return n < 0 ? ARCHIVE_FATAL : n;
}

static int fail_archive(const struct input *input)
{
	if (input->failed)
		return afs_error_result(input->reading->err);
	return afs_fail(input->reading->err, EBADMSG, "%s is %s: %s", name_of(input),
			archive_file_count(input->archive) ? "damaged" : "not a tar or zip archive",
			archive_error_string(input->archive) ?: "it ends too soon");
}

/* Counts what is left out too, since unpacking that takes as long. */
static int check_expansion(const struct input *input, uint64_t to_come)
{
	uint64_t unpacked = MAX(input->expanded, (uint64_t)archive_filter_bytes(input->archive, 0));
	uint64_t limit = MAX(AFS_SOURCE_EXPANSION_BYTES + AFS_SOURCE_EXPANSION_RATIO * input->size,
			     input->reading->config->bytes_max);

	if (unpacked + to_come <= limit)
		return 0;
	return afs_fail(input->reading->err, EFBIG,
			"%s expands to more than 1 GiB plus %d times its size: --max-size raises the limit",
			name_of(input), AFS_SOURCE_EXPANSION_RATIO);
}

static int read_data(struct input *input, struct archive_entry *entry, bool wanted)
{
	bool size_is_data = input->is_file && !archive_entry_sparse_count(entry);
	int rc = check_expansion(input, size_is_data ? (uint64_t)MAX(archive_entry_size(entry), 0) : 0);

	while (rc == 0) {
		const void *data = NULL;
		size_t size = 0;
		la_int64_t offset = 0;
		int status = archive_read_data_block(input->archive, &data, &size, &offset);

		if (status != ARCHIVE_OK)
			return status == ARCHIVE_EOF ? 0 : fail_archive(input);
		input->expanded += size;
		rc = check_expansion(input, 0);
		if (rc == 0)
			rc = wanted && size ? afs_reading_write(input->reading, (uint64_t)offset,
								afs_bytes_at(data, size))
					    : afs_reading_proceed(input->reading);
	}
	return rc;
}

/* 1, or 0 for a kind that is left out. */
static int classify(struct input *input, struct archive_entry *entry, struct afs_item *item,
		    char **ret_linked)
{
	if (archive_entry_hardlink(entry)) {
		if (afs_item_path_clean(archive_entry_hardlink(entry), ret_linked, input->reading->err) < 0)
			return afs_wrap(input->reading->err, "%.200s: hard link", item->path);
		item->kind = AFS_ITEM_HARD_LINK;
		item->target = *ret_linked;
	} else if (archive_entry_filetype(entry) == AE_IFLNK) {
		item->kind = AFS_ITEM_SYMLINK;
		item->target = archive_entry_symlink(entry) ?: "";
	} else if (archive_entry_filetype(entry) == AE_IFDIR) {
		item->kind = AFS_ITEM_DIRECTORY;
	} else if (archive_entry_filetype(entry) != AE_IFREG) {
		afs_reading_note(input->reading, AFS_NOTE_SPECIAL, item->path);
		return 0;
	}
	return 1;
}

static int read_entry(struct input *input, struct archive_entry *entry)
{
	struct afs_reading *reading = input->reading;
	bool is_dir = archive_entry_filetype(entry) == AE_IFDIR;
	g_autofree char *path = NULL, *linked = NULL;

	if (!archive_entry_pathname(entry))
		return afs_fail(reading->err, EBADMSG, "%s has a name that cannot be read", name_of(input));
	if (archive_entry_is_encrypted(entry))
		return afs_fail(reading->err, EBADMSG, "%s is encrypted: unpack it first", name_of(input));
	if (afs_item_path_clean(archive_entry_pathname(entry), &path, reading->err) < 0)
		return afs_error_result(reading->err);

	struct afs_item item = { .kind = AFS_ITEM_FILE,
				 .path = path,
				 .mode = archive_entry_perm(entry) & ALLPERMS,
				 .mtime = { archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) },
				 .size = (uint64_t)archive_entry_size(entry) };
	int rc = afs_reading_admit(reading, path, is_dir);

	if (rc > 0)
		rc = is_dir && !*path && !*reading->into ? 0 : classify(input, entry, &item, &linked);
	if (rc <= 0)
		return rc ?: read_data(input, entry, false);
	return afs_reading_begin(reading, &item) ?: read_data(input, entry, item.kind == AFS_ITEM_FILE) ?: afs_reading_end(reading);
}

static int read_entries(struct input *input)
{
	for (;;) {
		struct archive_entry *entry = NULL;
		int status = archive_read_next_header(input->archive, &entry);
		const char *warning = status == ARCHIVE_WARN ? archive_error_string(input->archive) : NULL;

		if (status == ARCHIVE_EOF)
			return 0;
		/* A name that is not converted keeps its bytes, as we want. */
		if (status != ARCHIVE_OK && !(warning && strstr(warning, "be converted")))
			return fail_archive(input);
		if (read_entry(input, entry) < 0)
			return afs_error_result(input->reading->err);
	}
}

static int open_archive(struct input *input)
{
	/* Not all of libarchive's: for the others it would run a program. */
	static const int filters[] = { ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_BZIP2,   ARCHIVE_FILTER_XZ,
				       ARCHIVE_FILTER_LZMA, ARCHIVE_FILTER_LZIP,    ARCHIVE_FILTER_ZSTD,
				       ARCHIVE_FILTER_LZ4,  ARCHIVE_FILTER_COMPRESS };

	if (input->is_zip) {
		/* Only the index at its end has modes and links. */
		archive_read_support_format_zip_seekable(input->archive);
		lseek(input->fd, 0, SEEK_SET);
		return archive_read_open_fd(input->archive, input->fd, READ_BYTES);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(filters); i++)
		archive_read_support_filter_by_code(input->archive, filters[i]);
	archive_read_support_format_tar(input->archive);
	return archive_read_open(input->archive, input, NULL, on_read, NULL);
}

static int unpack(struct input *input)
{
	/* In a UTF-8 locale libarchive normalises names, and in another it cannot read those of a zip. */
	locale_t locale = newlocale(LC_CTYPE_MASK, input->is_zip ? "C.UTF-8" : "C", NULL);
	locale_t before = uselocale(locale);

	input->archive = archive_read_new();

	int rc = open_archive(input) == ARCHIVE_OK ? read_entries(input) : fail_archive(input);

	archive_read_free(input->archive);
	uselocale(before);
	if (locale)
		freelocale(locale);
	return rc;
}

static int spool_and_unpack(struct input *input)
{
	const char *dir = input->reading->config->spool_dir;
	struct afs_error *err = input->reading->err;
	g_autofree char *path = g_build_filename(dir, "zip.XXXXXX", NULL);
	AFS_AUTO_FD int fd =
		g_mkdir_with_parents(dir, 0700) < 0 ? -1 : g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0 || unlink(path) < 0)
		return afs_fail_errno(err, "cannot make a file in %s", dir);
	for (ssize_t n = (ssize_t)input->peeked; n; n = read_input(input, 0)) {
		if (n < 0 || afs_reading_proceed(input->reading) < 0)
			return afs_error_result(err);
		if (afs_pwrite_all(fd, afs_bytes_at(input->buffer, (size_t)n), input->size - (size_t)n) < 0)
			return afs_fail_errno(err, "cannot keep the archive in %s", dir);
	}
	input->fd = fd;
	input->is_file = true;
	return unpack(input);
}

int afs_read_archive(struct afs_reading *reading, int fd)
{
	g_autofree uint8_t *buffer = g_malloc0(READ_BYTES);
	struct input input = { .reading = reading, .fd = fd, .buffer = buffer };
	struct stat st;

	if (isatty(fd))
		return afs_fail(reading->err, EINVAL, "%s is a terminal: pipe an archive into it",
				name_of(&input));
	input.is_file = fstat(fd, &st) == 0 && S_ISREG(st.st_mode);
	input.size = input.is_file ? (uint64_t)st.st_size : 0;
	for (ssize_t n = 1; n && input.peeked < MAGIC_BYTES; input.peeked += (size_t)n)
		if ((n = read_input(&input, input.peeked)) < 0)
			return (int)n;
	if (!input.peeked)
		return afs_fail(reading->err, EBADMSG, "%s is empty", name_of(&input));
	input.is_zip = memcmp(buffer, ZIP_MAGIC, MAGIC_BYTES) == 0 ||
		       memcmp(buffer, EMPTY_ZIP_MAGIC, MAGIC_BYTES) == 0;
	if (input.is_zip)
		return input.is_file ? unpack(&input) : spool_and_unpack(&input);

	int rc = unpack(&input);

	/* Whoever writes the pipe still has padding to send, and would die of SIGPIPE. */
	for (size_t drained = 0; rc == 0 && !input.is_file && drained < AFS_MIB;) {
		ssize_t n = read_input(&input, 0);

		if (n <= 0)
			return (int)n;
		drained += (size_t)n;
	}
	return rc;
}
