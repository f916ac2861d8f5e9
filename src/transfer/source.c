#include <fcntl.h>
#include <inttypes.h>

#include "base/link_text.h"
#include "transfer/git_config.h"
#include "transfer/source_internal.h"
#include "transfer/walk.h"

void afs_reading_note(struct afs_reading *reading, enum afs_source_note note, const char *path)
{
	if (!reading->report->notes[note].count++)
		g_strlcpy(reading->report->notes[note].first, path,
			  sizeof(reading->report->notes[note].first));
}

int afs_reading_proceed(struct afs_reading *reading)
{
	const struct afs_source_config *config = reading->config;

	if (config->proceed && !config->proceed(config->arg, reading->report))
		return afs_fail(reading->err, EINTR, "interrupted");
	return 0;
}

static int is_excluded(struct afs_reading *reading, const char *path, bool is_dir)
{
	int rc = 0;

	for (const char *end = path; rc == 0 && (end = strchr(end, '/')); end++) {
		g_autofree char *parent = g_strndup(path, (gsize)(end - path));

		rc = afs_ignore_matches(reading->excludes, parent, true, reading->err);
	}
	return rc ?: afs_ignore_matches(reading->excludes, path, is_dir, reading->err);
}

int afs_reading_admit(struct afs_reading *reading, const char *path, bool is_dir)
{
	uint64_t entries_max = reading->config->entries_max ?: AFS_SOURCE_ENTRIES_DEFAULT;

	if (++reading->report->entries > entries_max)
		return afs_fail_too_many_items(reading->err, entries_max);

	int rc = afs_reading_proceed(reading);

	if (rc == 0 && reading->excludes)
		rc = is_excluded(reading, path, is_dir);
	if (rc > 0)
		afs_reading_note(reading, AFS_NOTE_EXCLUDED, path);
	return rc < 0 ? rc : !rc;
}

bool afs_reading_rewrites(const struct afs_reading *reading, const char *path)
{
	g_autofree char *destination = afs_path_join(reading->into, path);

	return afs_path_is_git_config(destination);
}

/* Such links are only counted, so a doubtful one is not. */
static bool trust_detour(void *arg G_GNUC_UNUSED, size_t length G_GNUC_UNUSED)
{
	return true;
}

static int send_begin(struct afs_reading *reading, struct afs_item item)
{
	g_autofree char *path = afs_path_join(reading->into, item.path);
	g_autofree char *linked =
		item.kind == AFS_ITEM_HARD_LINK ? afs_path_join(reading->into, item.target) : NULL;

	item.path = path;
	item.target = linked ?: item.target;
	return afs_item_writer_begin(reading->writer, &item, reading->err);
}

int afs_reading_begin(struct afs_reading *reading, const struct afs_item *item)
{
	if (item->kind == AFS_ITEM_SYMLINK &&
	    !afs_link_stays_inside(item->target, afs_path_depth(item->path), trust_detour, NULL))
		afs_reading_note(reading, AFS_NOTE_OUTSIDE_LINK, item->path);
	if (item->kind != AFS_ITEM_FILE || !afs_reading_rewrites(reading, item->path))
		return send_begin(reading, *item);
	if (item->size > AFS_GIT_CONFIG_MAX)
		return afs_fail(reading->err, EFBIG,
				"%s is over 1 MiB, too large to check for credentials: --exclude it",
				item->path);
	reading->held = *item;
	reading->held.path = g_strdup(item->path);
	reading->held.target = NULL;
	memset(g_string_set_size(reading->held_text, item->size)->str, 0, item->size);
	return 0;
}

int afs_reading_write(struct afs_reading *reading, uint64_t offset, struct afs_bytes data)
{
	uint64_t bytes_max = reading->config->bytes_max;

	reading->report->bytes += data.size;
	if (bytes_max && reading->report->bytes > bytes_max)
		return afs_fail(reading->err, EFBIG, "there is more data than --max-size, %" PRIu64 " bytes",
				bytes_max);
	if (afs_reading_proceed(reading) < 0)
		return afs_error_result(reading->err);
	if (!reading->held.path)
		return afs_item_writer_write(reading->writer, offset, data, reading->err);
	if (offset > reading->held.size || data.size > reading->held.size - offset)
		return afs_fail(reading->err, EBADMSG, "%s has more data than its size says",
				reading->held.path);
	g_string_overwrite_len(reading->held_text, offset, (const char *)data.data, (gssize)data.size);
	return 0;
}

static int send_held(struct afs_reading *reading)
{
	struct afs_item item = reading->held;
	g_autofree char *path = (char *)g_steal_pointer(&reading->held.path);
	const GString *text = reading->held_text;

	if (strlen(text->str) != text->len)
		return afs_fail(reading->err, EBADMSG,
				"%s is not text, so cannot be checked for credentials: --exclude it", path);

	g_autofree char *clean = afs_git_config_without_credentials(text->str);

	if (!g_str_equal(clean, text->str))
		afs_reading_note(reading, AFS_NOTE_CREDENTIALS, path);
	item.size = strlen(clean);
	return send_begin(reading, item)
		       ?: afs_item_writer_write(reading->writer, 0, afs_bytes_of_text(clean), reading->err);
}

int afs_reading_end(struct afs_reading *reading)
{
	int rc = reading->held.path ? send_held(reading) : 0;

	return rc < 0 ? rc : afs_item_writer_end(reading->writer, reading->err);
}

int afs_reading_put(struct afs_reading *reading, const struct afs_item *item)
{
	return afs_reading_begin(reading, item) ?: afs_reading_end(reading);
}

static int prepare(struct afs_reading *reading)
{
	const struct afs_source_config *config = reading->config;
	g_autoptr(GString) lines = g_string_new(NULL);

	if (afs_item_path_clean(config->into ?: "", &reading->into, reading->err) < 0) {
		reading->err->code = EINVAL;
		return afs_wrap(reading->err, "--into");
	}
	if (!config->excludes)
		return 0;
	for (guint i = 0; i < config->excludes->len; i++) {
		const char *pattern = config->excludes->pdata[i];

		/* As a shell completes it, and as an editor names its backups. */
		g_string_append_printf(lines, "%s%s\n", *pattern == '#' ? "\\" : "",
				       pattern + g_str_has_prefix(pattern, "./"));
	}
	reading->excludes = afs_ignore_new();
	return afs_ignore_add(reading->excludes, "", afs_bytes_of_text(lines->str), reading->err);
}

static int read_local(struct afs_reading *reading, const char *name)
{
	if (g_str_equal(name, "-"))
		return afs_read_archive(reading, STDIN_FILENO);

	/* Opening a FIFO would otherwise wait for its writer, and nothing could interrupt that. */
	AFS_AUTO_FD int fd = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return afs_fail_errno(reading->err, "cannot read %s", name);
	return S_ISDIR(st.st_mode) ? afs_read_directory(reading, fd) : afs_read_archive(reading, fd);
}

int afs_source_read(const struct afs_source_config *config, struct afs_item_writer *writer,
		    struct afs_source_report *report, struct afs_error *err)
{
	g_autoptr(GString) held_text = g_string_new(NULL);
	struct afs_reading reading = {
		.config = config, .writer = writer, .report = report, .err = err, .held_text = held_text
	};
	int rc = prepare(&reading);

	if (rc == 0)
		rc = config->objects ? afs_read_objects(&reading) : read_local(&reading, config->name);
	afs_ignore_free(reading.excludes);
	g_free((char *)reading.held.path);
	g_free(reading.into);
	return rc;
}
