/* Writes an export as a tar or zip archive. */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <sys/mman.h>

#include "transfer/export.h"

#define TAR_BLOCK_BYTES 512
#define ZEROS_BYTES AFS_GIB

static const struct afs_archive_format formats[] = {
	{ "tar", AFS_EXPORT_TAR, NULL },     { "tar.gz", AFS_EXPORT_TAR, "gzip" },
	{ "tgz", AFS_EXPORT_TAR, "gzip" },   { "tar.zst", AFS_EXPORT_TAR, "zstd" },
	{ "tzst", AFS_EXPORT_TAR, "zstd" },  { "tar.xz", AFS_EXPORT_TAR, "xz" },
	{ "txz", AFS_EXPORT_TAR, "xz" },     { "tar.bz2", AFS_EXPORT_TAR, "bzip2" },
	{ "tbz2", AFS_EXPORT_TAR, "bzip2" }, { "zip", AFS_EXPORT_ZIP, NULL },
};

const struct afs_archive_format *afs_archive_format_named(const char *suffix)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if (g_ascii_strcasecmp(suffix, formats[i].suffix) == 0)
			return &formats[i];
	return NULL;
}

const struct afs_archive_format *afs_archive_format_of(const char *path)
{
	const struct afs_archive_format *format = NULL;

	for (const char *dot = path; !format && (dot = strchr(dot, '.')); dot++)
		format = afs_archive_format_named(dot + 1);
	return format;
}

struct writer {
	struct afs_export *export;
	struct archive *archive;
	struct archive_entry *entry;
	int fd;
	bool failed;
	void *buffer;
	void *zeros; /* libarchive wants to be handed the holes that it leaves out */
};

struct run {
	uint64_t start, end;
};

static la_ssize_t write_block(struct archive *archive, void *arg, const void *block, size_t size)
{
	const struct writer *writer = arg;
	ssize_t written = writer->failed ? -1 : TEMP_FAILURE_RETRY(write(writer->fd, block, size));

	if (written < 0)
		archive_set_error(archive, errno, "%s", g_strerror(errno));
	return written;
}

static int check(const struct writer *writer, la_ssize_t result, struct afs_error *err)
{
	if (result >= 0)
		return 0;
	return afs_fail(err, EIO, "write the archive: %s", archive_error_string(writer->archive) ?: "failed");
}

/* GNU tar takes each run of data to fill whole blocks. */
static int find_runs(struct afs_file_stream stream, GArray *runs, struct afs_error *err)
{
	int rc;

	while ((rc = afs_file_stream_find_data(&stream, err)) > 0) {
		struct run *last = runs->len ? &g_array_index(runs, struct run, runs->len - 1) : NULL;
		struct run run = { stream.offset - stream.offset % TAR_BLOCK_BYTES,
				   MIN(stream.data_end + -stream.data_end % TAR_BLOCK_BYTES,
				       (uint64_t)stream.st.st_size) };

		if (last && last->end == run.start)
			last->end = run.end;
		else
			g_array_append_val(runs, run);
		stream.offset = run.end;
	}
	return rc;
}

static int write_header(struct writer *writer, const struct afs_export_item *item, const GArray *runs,
			struct afs_error *err)
{
	struct archive_entry *entry = archive_entry_clear(writer->entry);

	archive_entry_copy_pathname(entry, item->name);
	archive_entry_set_mode(entry, item->st.st_mode);
	archive_entry_set_mtime(entry, item->st.st_mtim.tv_sec, item->st.st_mtim.tv_nsec);
	archive_entry_set_size(entry, runs->len ? item->st.st_size : 0);
	if (item->original)
		archive_entry_copy_hardlink(entry, item->original);
	else if (item->target)
		archive_entry_copy_symlink(entry, item->target);
	/* One run over the whole file does not make it sparse. */
	for (guint i = 0; i < runs->len; i++) {
		struct run run = g_array_index(runs, struct run, i);

		archive_entry_sparse_add_entry(entry, (la_int64_t)run.start,
					       (la_int64_t)(run.end - run.start));
	}

	int rc = archive_write_header(writer->archive, entry);

	/* The warning is for a name that is not UTF-8, which is stored as it is. */
	return rc == ARCHIVE_WARN ? 0 : check(writer, rc, err);
}

static int write_run(struct writer *writer, struct afs_file_stream *stream, struct run run,
		     struct afs_error *err)
{
	while (stream->offset < run.start) {
		size_t size = MIN(run.start - stream->offset, ZEROS_BYTES);

		if (check(writer, archive_write_data(writer->archive, writer->zeros, size), err) < 0)
			return afs_error_result(err);
		stream->offset += size;
	}
	while (stream->offset < run.end) {
		ssize_t size = afs_file_stream_read(
			stream, writer->buffer, MIN(run.end - stream->offset, AFS_EXPORT_BUFFER_BYTES), err);

		if (size < 0 ||
		    check(writer, archive_write_data(writer->archive, writer->buffer, (size_t)size), err) < 0)
			return afs_error_result(err);
		afs_export_count(writer->export, 0, (size_t)size);
	}
	return 0;
}

static int write_item(struct writer *writer, size_t index, struct afs_error *err)
{
	const struct afs_export_item *item = afs_export_item(writer->export, index);
	struct afs_file_stream stream = afs_export_open(writer->export, index);
	g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct run));
	uint64_t size = S_ISREG(item->st.st_mode) && !item->original ? (uint64_t)item->st.st_size : 0;
	bool keeps_holes = writer->export->request.kind == AFS_EXPORT_TAR;

	if (size && keeps_holes && find_runs(stream, runs, err) < 0)
		return afs_error_result(err);
	if (size && !runs->len)
		g_array_append_vals(runs, &(struct run){ keeps_holes ? size : 0, size }, 1);
	if (write_header(writer, item, runs, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < runs->len; i++)
		if (write_run(writer, &stream, g_array_index(runs, struct run, i), err) < 0)
			return afs_error_result(err);
	afs_export_count(writer->export, S_ISREG(item->st.st_mode), 0);
	return 0;
}

static int write_all(struct writer *writer, const struct afs_archive_format *format, struct afs_error *err)
{
	struct archive *archive = writer->archive;
	const char *name = format->kind == AFS_EXPORT_ZIP ? "zip" : "pax";

	if (writer->zeros == MAP_FAILED)
		return afs_fail(err, ENOMEM, "write the archive: out of address space");
	if (check(writer, archive_write_set_format_by_name(archive, name), err) < 0 ||
	    (format->filter &&
	     check(writer, archive_write_add_filter_by_name(archive, format->filter), err) < 0) ||
	    check(writer, archive_write_set_bytes_per_block(archive, 64 * AFS_KIB), err) < 0 ||
	    check(writer, archive_write_set_bytes_in_last_block(archive, 1), err) < 0 ||
	    check(writer, archive_write_open(archive, writer, NULL, write_block, NULL), err) < 0)
		return afs_error_result(err);
	for (size_t i = 0; i < writer->export->items->len; i++)
		if (write_item(writer, i, err) < 0)
			return afs_error_result(err);
	return check(writer, archive_write_close(archive), err);
}

int afs_export_to_archive(struct afs_export *export, const struct afs_archive_format *format, int fd,
			  struct afs_error *err)
{
	g_autofree void *buffer = g_malloc(AFS_EXPORT_BUFFER_BYTES);
	/* libarchive takes names to be in the thread's character set. */
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

	if (!utf8)
		return afs_fail_errno(err, "load the locale C.UTF-8");

	locale_t previous = uselocale(utf8);
	struct writer writer = {
		.export = export,
		.archive = archive_write_new(),
		.entry = archive_entry_new(),
		.fd = fd,
		.buffer = buffer,
		.zeros = mmap(NULL, ZEROS_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	int rc = write_all(&writer, format, err);

	writer.failed = rc < 0;
	archive_write_free(writer.archive);
	archive_entry_free(writer.entry);
	if (writer.zeros != MAP_FAILED)
		munmap(writer.zeros, ZEROS_BYTES);
	uselocale(previous);
	freelocale(utf8);
	return rc;
}
