#include "sandbox/audit_stream.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"

/* A node has few inotify instances for all its pods. */
#define POLL_US 50000
#define READ_BYTES 65536

struct afs_audit_stream {
	char *path;
	int log_fd, out_fd;
	GString *unsent;
	struct event *timer;
};

static void send_whole_lines(struct afs_audit_stream *stream)
{
	GString *unsent = stream->unsent;
	const char *last = memrchr(unsent->str, '\n', unsent->len);
	size_t size = last ? (size_t)(last + 1 - unsent->str) : 0;

	/* The sidecars of a node's daemon share one pipe. */
	G_GNUC_UNUSED int locked = TEMP_FAILURE_RETRY(lockf(stream->out_fd, F_LOCK, 0));

	for (size_t sent = 0; sent < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(write(stream->out_fd, unsent->str + sent, size - sent));

		if (count < 0) {
			afs_log("some audit records are only in %s: %s", stream->path, g_strerror(errno));
			break;
		}
		sent += (size_t)count;
	}
	locked = lockf(stream->out_fd, F_ULOCK, 0);
	g_string_erase(unsent, 0, (gssize)size);
}

static void copy_to_end(struct afs_audit_stream *stream)
{
	char buffer[READ_BYTES];

	for (ssize_t count; (count = read(stream->log_fd, buffer, sizeof(buffer))) > 0;) {
		g_string_append_len(stream->unsent, buffer, count);
		send_whole_lines(stream);
	}
}

static void catch_up(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_audit_stream *stream = arg;
	int next_fd = afs_path_names_fd(stream->path, stream->log_fd)
			      ? -1
			      : open(stream->path, O_RDONLY | O_CLOEXEC);

	copy_to_end(stream);
	if (next_fd < 0)
		return;
	afs_closep(&stream->log_fd);
	stream->log_fd = next_fd;
	copy_to_end(stream);
}

struct afs_audit_stream *afs_audit_stream_new(struct event_base *base, const char *path, int fd)
{
	struct afs_audit_stream *stream = g_new(struct afs_audit_stream, 1);

	*stream = (struct afs_audit_stream){ .path = g_strdup(path),
					     .log_fd = open(path, O_RDONLY | O_CLOEXEC),
					     .out_fd = fd,
					     .unsent = g_string_new(NULL),
					     .timer = event_new(base, -1, EV_PERSIST, catch_up, stream) };
	if (stream->log_fd >= 0)
		lseek(stream->log_fd, 0, SEEK_END);
	event_add(stream->timer, &(struct timeval){ .tv_usec = POLL_US });
	return stream;
}

void afs_audit_stream_free(struct afs_audit_stream *stream)
{
	if (!stream)
		return;
	catch_up(-1, 0, stream);
	event_free(stream->timer);
	afs_closep(&stream->log_fd);
	g_string_free(stream->unsent, TRUE);
	g_free(stream->path);
	g_free(stream);
}
