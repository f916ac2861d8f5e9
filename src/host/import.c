/* A thread reads the source into one end of a socket, and the session's writer has the other. */
#include "host/import.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "base/parallel.h"

struct feed {
	const struct afs_source_config *source;
	struct afs_source_config config;
	struct afs_item_writer writer;
	struct afs_source_report report;
	struct afs_error err;
	atomic_bool failed_at_once, unwanted;
};

static bool proceed(void *arg, const struct afs_source_report *report)
{
	struct feed *feed = arg;

	return !feed->unwanted &&
	       (!feed->source->proceed || feed->source->proceed(feed->source->arg, report));
}

static void *run_feed(void *arg)
{
	struct feed *feed = arg;
	int rc = afs_source_read(&feed->config, &feed->writer, &feed->report, &feed->err);
	struct afs_error ignored; /* a reader that has gone says why itself */

	feed->failed_at_once = rc < 0 && !feed->writer.has_sent;
	if (!feed->failed_at_once)
		afs_item_writer_close(&feed->writer, rc < 0 ? &feed->err : NULL, &ignored);
	shutdown(feed->writer.fd, SHUT_WR);
	return NULL;
}

static int apply(const struct afs_host *host, const char *session, struct feed *feed, int fd, json_t **ret,
		 struct afs_error *err)
{
	uint64_t entries_max = feed->config.entries_max ?: AFS_SOURCE_ENTRIES_DEFAULT;
	g_autoptr(json_t) request = json_pack("{s:s, s:i, s:I}", "edit", "import", AFS_CONTROL_DESCRIPTOR, fd,
					      "entries_max", (json_int_t)MIN(entries_max, INT64_MAX));

	/* A source that is plainly wrong should not touch the store. */
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1));
	if (feed->failed_at_once)
		return afs_fail(err, feed->err.code, "%s", feed->err.msg);
	return afs_host_edit(host, session, true, request, ret, err);
}

int afs_import(const struct afs_host *host, const char *session, const struct afs_source_config *source,
	       struct afs_source_report *ret_report, json_t **ret, struct afs_error *err)
{
	const char *own_dirs[] = { host->settings->state_dir, host->settings->cache_dir,
				   host->store->is_local ? host->store->url : NULL, NULL };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return afs_fail_errno(err, "make a socket");

	AFS_AUTO_FD int read_fd = ends[0];
	AFS_AUTO_FD int write_fd = ends[1];
	g_autoptr(GByteArray) buffer = g_byte_array_new();
	struct feed feed = { .source = source,
			     .config = *source,
			     .writer = { .fd = write_fd, .buffer = buffer } };

	feed.config.spool_dir = host->settings->state_dir;
	feed.config.own_dirs = own_dirs;
	feed.config.proceed = proceed;
	feed.config.arg = &feed;

	GThread *thread = afs_thread_start("afs-source", run_feed, &feed);
	int rc = apply(host, session, &feed, read_fd, ret, err);

	feed.unwanted = true;
	shutdown(read_fd, SHUT_RDWR);
	g_thread_join(thread);
	if (rc == 0)
		*ret_report = feed.report;
	return rc;
}
