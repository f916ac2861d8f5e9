#include "sandbox/pod/log_tail.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"

/* A node has few inotify instances for all its pods. */
#define POLL_US 50000
#define READ_BYTES 65536

struct afs_log_tail {
	char *path;
	int log_fd, out_fd;
	GString *unsent;
	struct event *timer;
};

static void send_whole_lines(struct afs_log_tail *tail)
{
	GString *unsent = tail->unsent;
	const char *last = memrchr(unsent->str, '\n', unsent->len);
	size_t size = last ? (size_t)(last + 1 - unsent->str) : 0;

	/* The sidecars of a node's daemon share one pipe. */
	G_GNUC_UNUSED int locked = TEMP_FAILURE_RETRY(lockf(tail->out_fd, F_LOCK, 0));

	for (size_t sent = 0; sent < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(write(tail->out_fd, unsent->str + sent, size - sent));

		if (count < 0) {
			afs_log("some lines are only in %s: %s", tail->path, g_strerror(errno));
			break;
		}
		sent += (size_t)count;
	}
	locked = lockf(tail->out_fd, F_ULOCK, 0);
	g_string_erase(unsent, 0, (gssize)size);
}

static void copy_to_end(struct afs_log_tail *tail)
{
	char buffer[READ_BYTES];

	for (ssize_t count; (count = read(tail->log_fd, buffer, sizeof(buffer))) > 0;) {
		g_string_append_len(tail->unsent, buffer, count);
		send_whole_lines(tail);
	}
}

static void catch_up(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_log_tail *tail = arg;
	int next_fd =
		afs_path_names_fd(tail->path, tail->log_fd) ? -1 : open(tail->path, O_RDONLY | O_CLOEXEC);

	copy_to_end(tail);
	if (next_fd < 0)
		return;
	afs_closep(&tail->log_fd);
	tail->log_fd = next_fd;
	copy_to_end(tail);
}

struct afs_log_tail *afs_log_tail_new(struct event_base *base, const char *path, int fd)
{
	struct afs_log_tail *tail = g_new(struct afs_log_tail, 1);

	*tail = (struct afs_log_tail){ .path = g_strdup(path),
				       .log_fd = open(path, O_RDONLY | O_CLOEXEC),
				       .out_fd = fd,
				       .unsent = g_string_new(NULL),
				       .timer = event_new(base, -1, EV_PERSIST, catch_up, tail) };
	if (tail->log_fd >= 0)
		lseek(tail->log_fd, 0, SEEK_END);
	event_add(tail->timer, &(struct timeval){ .tv_usec = POLL_US });
	return tail;
}

void afs_log_tail_free(struct afs_log_tail *tail)
{
	if (!tail)
		return;
	catch_up(-1, 0, tail);
	event_free(tail->timer);
	afs_closep(&tail->log_fd);
	g_string_free(tail->unsent, TRUE);
	g_free(tail->path);
	g_free(tail);
}
