/* A log is the stream's bytes as they came. When a stream outgrows AFS_LOG_STREAM_BYTES, the second half of
 * its file becomes a ring, and the stream's length follows that as 8 bytes. */
#include "sandbox/audit/command_log.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"

#define HALF_BYTES (AFS_LOG_STREAM_BYTES / 2)
#define SESSION_BYTES_MAX (256 * AFS_MIB)
#define FILE_COST_BYTES (32 * AFS_KIB) /* added to each file's size, which bounds their number too */
#define ID_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."

struct afs_logs {
	char *dir;
	uint64_t room; /* until the directory must be measured again */
};

struct stream_log {
	int fd;
	uint64_t total;
	bool failed;
};

struct afs_command_log {
	struct afs_logs *logs;
	char *id;
	struct stream_log streams[AFS_STREAMS];
};

struct old_log {
	char *path;
	int64_t written_ns;
	uint64_t cost;
};

static char *directory_of(const char *state_dir, const char *session)
{
	return g_build_filename(state_dir, "commands", session, NULL);
}

static char *path_of(const char *dir, const char *id, enum afs_stream stream)
{
	return g_strdup_printf("%s/%s.%s", dir, id, afs_stream_name(stream));
}

static uint64_t position_of(uint64_t offset)
{
	return offset < HALF_BYTES ? offset : HALF_BYTES + offset % HALF_BYTES;
}

/* How many of size bytes from offset lie together in the file. */
static size_t run_at(uint64_t offset, uint64_t size)
{
	return MIN(size, HALF_BYTES - offset % HALF_BYTES);
}

static int newest_first(const void *a, const void *b)
{
	const struct old_log *first = a, *second = b;

	return (first->written_ns < second->written_ns) - (first->written_ns > second->written_ns);
}

/* A command that still runs holds its log open, so the name alone would free no space. */
static void drop(const char *path)
{
	AFS_AUTO_FD G_GNUC_UNUSED int emptied = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);

	unlink(path);
}

static bool was_dropped(const struct stream_log *stream)
{
	struct stat st;

	return fstat(stream->fd, &st) == 0 && st.st_nlink == 0;
}

/* Frees a quarter of the bound, so that this is seldom needed. */
static void drop_oldest(struct afs_logs *logs)
{
	g_autoptr(GDir) dir = g_dir_open(logs->dir, 0, NULL);
	g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(struct old_log));
	uint64_t seen = 0;
	struct stat st;

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *path = g_build_filename(logs->dir, name, NULL);

		if (stat(path, &st) < 0)
			continue;

		struct old_log file = { g_steal_pointer(&path),
					st.st_mtim.tv_sec * 1000000000 + st.st_mtim.tv_nsec,
					(uint64_t)st.st_size + FILE_COST_BYTES };

		g_array_append_val(files, file);
	}
	g_array_sort(files, newest_first);
	logs->room = SESSION_BYTES_MAX;
	for (guint i = 0; i < files->len; i++) {
		struct old_log *file = &g_array_index(files, struct old_log, i);

		seen += file->cost;
		if (seen > SESSION_BYTES_MAX / 4 * 3)
			drop(file->path);
		else
			logs->room -= file->cost;
		g_free(file->path);
	}
}

static void take_room(struct afs_logs *logs, uint64_t bytes)
{
	if (bytes > logs->room)
		drop_oldest(logs);
	logs->room -= MIN(bytes, logs->room);
}

struct afs_logs *afs_logs_new(const char *state_dir, const char *session)
{
	struct afs_logs *logs = g_new0(struct afs_logs, 1);

	logs->dir = directory_of(state_dir, session);
	return logs;
}

void afs_logs_free(struct afs_logs *logs)
{
	if (logs)
		g_free(logs->dir);
	g_free(logs);
}

struct afs_command_log *afs_command_log_new(struct afs_logs *logs, const char *id)
{
	struct afs_command_log *log = g_new(struct afs_command_log, 1);

	*log = (struct afs_command_log){ logs, g_strdup(id), { { .fd = -1 }, { .fd = -1 } } };
	return log;
}

static int append(struct afs_command_log *log, enum afs_stream which, struct afs_bytes bytes)
{
	struct stream_log *stream = &log->streams[which];

	if (stream->fd < 0) {
		g_autofree char *path = path_of(log->logs->dir, log->id, which);

		take_room(log->logs, FILE_COST_BYTES);
		if (g_mkdir_with_parents(log->logs->dir, 0700) < 0 ||
		    (stream->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
			return -errno;
	}
	for (size_t done = 0, size; done < bytes.size; done += size) {
		size = run_at(stream->total, bytes.size - done);
		if (stream->total < AFS_LOG_STREAM_BYTES)
			take_room(log->logs, size);
		if (was_dropped(stream))
			return -EDQUOT;
		if (afs_pwrite_all(stream->fd, afs_bytes_at(bytes.data + done, size),
				   position_of(stream->total)) < 0)
			return -errno;
		stream->total += size;
	}
	if (stream->total <= AFS_LOG_STREAM_BYTES)
		return 0;
	return afs_pwrite_all(stream->fd, afs_bytes_at(&stream->total, sizeof(stream->total)),
			      AFS_LOG_STREAM_BYTES);
}

void afs_command_log_add(struct afs_command_log *log, enum afs_stream stream, struct afs_bytes bytes)
{
	int rc = log->streams[stream].failed || !bytes.size ? 0 : append(log, stream, bytes);

	if (rc < 0) {
		log->streams[stream].failed = true;
		afs_log("the log of command %s ends early: %s", log->id, g_strerror(-rc));
	}
}

void afs_command_log_free(struct afs_command_log *log)
{
	if (!log)
		return;
	for (int i = 0; i < AFS_STREAMS; i++)
		afs_closep(&log->streams[i].fd);
	g_free(log->id);
	g_free(log);
}

static int read_total(int fd, uint64_t *ret)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -errno;
	*ret = (uint64_t)st.st_size;
	return *ret > AFS_LOG_STREAM_BYTES ? afs_pread_all(fd, ret, sizeof(*ret), AFS_LOG_STREAM_BYTES) : 0;
}

int afs_command_log_read(const char *state_dir, const char *session, const char *id, enum afs_stream stream,
			 uint64_t offset, size_t size, struct afs_log_page *ret, struct afs_error *err)
{
	if (!*id || id[strspn(id, ID_CHARACTERS)])
		return afs_fail(err, EINVAL, "\"%s\" is not a command's id", id);

	g_autofree char *dir = directory_of(state_dir, session);
	g_autofree char *path = path_of(dir, id, stream);
	AFS_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint64_t total = 0;

	if (fd < 0 || read_total(fd, &total) < 0)
		return afs_fail_errno(err, "read the %s of command %s", afs_stream_name(stream), id);
	offset = MIN(offset, total);
	if (offset >= HALF_BYTES)
		offset = MAX(offset, total - HALF_BYTES);
	size = run_at(offset, MIN(size, total - offset));

	g_autofree void *data = g_malloc(size);

	if (afs_pread_all(fd, data, size, position_of(offset)) < 0)
		return afs_fail_errno(err, "read %s", path);
	*ret = (struct afs_log_page){ g_bytes_new_take(g_steal_pointer(&data), size), offset, total };
	return 0;
}

int afs_logs_remove(const char *state_dir, const char *session, struct afs_error *err)
{
	g_autofree char *dir = directory_of(state_dir, session);

	return afs_remove_tree(dir) < 0 ? afs_fail_errno(err, "remove the command logs in %s", dir) : 0;
}
