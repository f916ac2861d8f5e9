#include "fs/loop.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/mount_table.h"
#include "base/parallel.h"
#include "fs/escort.h"
#include "fs/handshake.h"
#include "fs/procfs.h"
#include "fs/spin.h"

enum {
	WORKERS_MAX = 256,
	SPARE_WORKERS = 32,
	SPARE_BUFFERS = 4,
	REQUEST_BYTES_MAX = AFS_TRANSFER_MAX + 4096,
};

struct afs_loop {
	struct fuse_session *session;
	int device_fd, stop_fd, ended_fd;
	bool sees_opens;
	atomic_bool stopping;
	GThread *reader;
	GThreadPool *workers;
	GAsyncQueue *spare_buffers;

	/* The reader's own. */
	struct fuse_in_header *incoming;
	void *reply_buffer;
	struct afs_spin spin;
	struct afs_cpus cpus;
	struct afs_escort *escort;

	/* Written by the reader alone. */
	_Atomic uint64_t requests[AFS_OPCODE_LIMIT], deferred, mapped_writes;

	GMutex lock;
	GCond mapped_writes_done;
	unsigned mapped_writes_waiting; /* lock */
};

struct request {
	struct afs_loop *loop;
	struct fuse_in_header *header; /* followed by the arguments */
	uint32_t opcode;
	bool may_wait, deferred;
	void *buffer;
};

static _Thread_local struct request *current;

uint32_t afs_request_opcode(void)
{
	return current->opcode;
}

bool afs_request_may_wait(void)
{
	return current->may_wait;
}

void afs_request_defer(fuse_req_t req)
{
	g_assert(!current->may_wait);
	current->deferred = true;
	fuse_reply_none(req);
}

static bool has_write_flag(const struct fuse_in_header *header, uint32_t flag)
{
	return header->opcode == FUSE_WRITE &&
	       (((const struct fuse_write_in *)(header + 1))->write_flags & flag);
}

bool afs_request_abandoned(void)
{
	/* Mapped pages belong to the file, and outlive whoever happened to push them out. */
	return current->loop->stopping || (!has_write_flag(current->header, FUSE_WRITE_CACHE) &&
					   afs_thread_is_killed((pid_t)current->header->pid));
}

bool afs_request_drops_setid(void)
{
	return has_write_flag(current->header, FUSE_WRITE_KILL_SUIDGID);
}

void *afs_request_buffer(void)
{
	if (!current->buffer)
		current->buffer = g_async_queue_try_pop(current->loop->spare_buffers);
	if (!current->buffer)
		current->buffer = g_malloc(AFS_TRANSFER_MAX);
	return current->buffer;
}

enum {
	OPCODE_UNKNOWN = 0,
	OPCODE_STATX = 52, /* not in the headers of Linux before 6.6 */
};

static void dispatch(struct request *request)
{
	struct fuse_in_header *header = request->header;

	/* libfuse before 3.17 does not know TMPFILE, which has CREATE's arguments and reply. */
	request->opcode = header->opcode;
	if (header->opcode == FUSE_TMPFILE)
		header->opcode = FUSE_CREATE;
	/* Some builds of libfuse 3.18 never answer STATX. All refuse an unknown request with ENOSYS, after
	 * which the kernel uses GETATTR. */
	if (header->opcode == OPCODE_STATX)
		header->opcode = OPCODE_UNKNOWN;
	current = request;
	fuse_session_process_buf(request->loop->session,
				 &(struct fuse_buf){ .size = header->len, .mem = header });
	current = NULL;
	header->opcode = request->opcode;
}

static void count_waiting_write(struct afs_loop *loop, const struct fuse_in_header *header, int change)
{
	if (!has_write_flag(header, FUSE_WRITE_CACHE))
		return;

	AFS_LOCKED(&loop->lock);
	loop->mapped_writes_waiting += (unsigned)change;
	if (loop->mapped_writes_waiting == 0)
		g_cond_broadcast(&loop->mapped_writes_done);
}

bool afs_loop_await_mapped_writes(struct afs_loop *loop, int64_t deadline_us)
{
	AFS_LOCKED(&loop->lock);
	while (loop->mapped_writes_waiting > 0)
		if (!g_cond_wait_until(&loop->mapped_writes_done, &loop->lock, deadline_us))
			return false;
	return true;
}

static void serve_deferred(void *header, void *arg)
{
	struct afs_loop *loop = arg;
	struct request request = { .loop = loop, .header = header, .may_wait = true };

	dispatch(&request);
	count_waiting_write(loop, header, -1);
	if (request.buffer && g_async_queue_length(loop->spare_buffers) < SPARE_BUFFERS)
		g_async_queue_push(loop->spare_buffers, request.buffer);
	else
		g_free(request.buffer);
	g_free(header);
}

/* With one writer there is no need for a locked instruction. */
static void count(_Atomic uint64_t *counter)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
			      memory_order_release);
}

static void serve_incoming(struct afs_loop *loop)
{
	struct fuse_in_header *header = loop->incoming;
	struct request request = { .loop = loop, .header = header, .buffer = loop->reply_buffer };

	count(&loop->requests[header->opcode < AFS_OPCODE_LIMIT ? header->opcode : 0]);
	if (has_write_flag(header, FUSE_WRITE_CACHE))
		count(&loop->mapped_writes);
	/* It comes for any signal and needs no reply. afs_request_abandoned() looks for the fatal ones. */
	if (header->opcode == FUSE_INTERRUPT)
		return;

	dispatch(&request);
	if (request.deferred) {
		count(&loop->deferred);
		count_waiting_write(loop, header, +1);
		afs_pool_push(loop->workers, g_memdup2(header, header->len));
	}
}

/* -EAGAIN: there is no request now. */
static int try_receive(struct afs_loop *loop)
{
	if (read(loop->device_fd, loop->incoming, REQUEST_BYTES_MAX) > 0)
		return 0;
	/* ENOENT: the caller withdrew the request as we read it. */
	return errno == EINTR || errno == ENOENT ? -EAGAIN : -errno;
}

static bool cpus_busy(void *cpus)
{
	return afs_cpus_busy(cpus, 0);
}

static int spin_receive(struct afs_loop *loop)
{
	int64_t start_us = g_get_monotonic_time();
	int rc = -EAGAIN;

	if (!afs_spin_begin(&loop->spin, start_us, cpus_busy, &loop->cpus))
		return rc;
	do
		rc = try_receive(loop);
	while (rc == -EAGAIN && g_get_monotonic_time() - start_us < AFS_SPIN_US);
	afs_spin_end(&loop->spin, rc == 0);
	return rc;
}

/* -ENODEV: the kernel ended the connection. -ECANCELED: we are ending it. */
static int receive(struct afs_loop *loop)
{
	int rc = try_receive(loop);

	if (rc == -EAGAIN && !afs_escort_is_on(loop->escort))
		rc = spin_receive(loop);
	while (rc == -EAGAIN && !loop->stopping) {
		struct pollfd events[] = { { loop->device_fd, POLLIN, 0 }, { loop->stop_fd, POLLIN, 0 } };

		poll(events, G_N_ELEMENTS(events), -1);
		rc = try_receive(loop);
	}
	return loop->stopping ? -ECANCELED : rc;
}

static void *read_requests(void *arg)
{
	struct afs_loop *loop = arg;
	int rc = 0;

	loop->escort = afs_escort_new(&loop->cpus);
	while ((rc = receive(loop)) == 0) {
		serve_incoming(loop);
		afs_escort_note(loop->escort, (pid_t)loop->incoming->pid);
	}
	afs_escort_end(loop->escort);
	if (rc != -ENODEV && rc != -ECANCELED)
		afs_log("cannot read from the FUSE device: %s", g_strerror(-rc));
	if (rc != -ECANCELED)
		eventfd_write(loop->ended_fd, 1);
	return NULL;
}

static ssize_t write_reply(int fd, struct iovec *parts, int part_count, G_GNUC_UNUSED void *userdata)
{
	if (current && current->opcode == FUSE_INIT && part_count == 2)
		afs_handshake_amend((const struct fuse_init_in *)(current->header + 1),
				    current->loop->sees_opens, parts[1].iov_base);
	return writev(fd, parts, part_count);
}

/* libfuse insists on having one, though we do the reading. */
static ssize_t read_device(int fd, void *buffer, size_t size, G_GNUC_UNUSED void *userdata)
{
	return read(fd, buffer, size);
}

static struct fuse_session *new_session(const struct afs_loop_config *config)
{
	g_autofree char *source = g_strconcat("fsname=", config->source, NULL);
	g_autofree char *options =
		g_strconcat("-osubtype=" AFS_MOUNT_SUBTYPE ",default_permissions,nosuid,nodev,noatime",
			    config->read_only ? ",ro" : "", config->noexec ? ",noexec" : "",
			    config->allow_other ? ",allow_other" : "", NULL);

	if (fuse_opt_add_opt_escaped(&options, source) < 0)
		return NULL;

	char *words[] = { "agentfs", options, NULL };
	struct fuse_args args = FUSE_ARGS_INIT(2, words);
	struct fuse_session *session =
		fuse_session_new(&args, &config->ops, sizeof(config->ops), config->userdata);

	fuse_opt_free_args(&args);
	return session;
}

static int connect_kernel(struct afs_loop *loop, const struct afs_loop_config *config, struct afs_error *err)
{
	static const struct fuse_custom_io io = { .writev = write_reply, .read = read_device };

	/* libfuse and fusermount3 print their own reasons. */
	loop->session = new_session(config);
	if (!loop->session || fuse_session_mount(loop->session, config->mount_point) != 0)
		return afs_fail(err, EPERM, "FUSE refused to mount on %s", config->mount_point);
	loop->device_fd = fuse_session_fd(loop->session);
	if (fuse_session_custom_io(loop->session, &io, loop->device_fd) < 0 ||
	    fcntl(loop->device_fd, F_SETFL, O_NONBLOCK) < 0)
		return afs_fail_errno(err, "set up the FUSE device");

	/* The first request is INIT. */
	int rc = receive(loop);

	if (rc == 0)
		serve_incoming(loop);
	if (rc < 0 || fuse_session_exited(loop->session))
		return afs_fail(err, EPROTO, "the kernel's FUSE handshake failed");
	return 0;
}

int afs_loop_start(const struct afs_loop_config *config, struct afs_loop **ret, struct afs_error *err)
{
	int stop_fd = eventfd(0, EFD_CLOEXEC);

	if (stop_fd < 0)
		return afs_fail_errno(err, "eventfd");

	struct afs_loop *loop = g_new0(struct afs_loop, 1);

	loop->device_fd = -1;
	loop->sees_opens = config->ops.release != NULL;
	loop->stop_fd = stop_fd;
	loop->ended_fd = config->ended_fd;
	loop->incoming = g_malloc(REQUEST_BYTES_MAX);
	loop->reply_buffer = g_malloc(AFS_TRANSFER_MAX);
	loop->spare_buffers = g_async_queue_new_full(g_free);
	/* Spare threads end after GLib's idle time of 15 s. */
	g_thread_pool_set_max_unused_threads(SPARE_WORKERS);
	loop->workers = g_thread_pool_new(serve_deferred, loop, WORKERS_MAX, FALSE, NULL);
	g_mutex_init(&loop->lock);
	g_cond_init(&loop->mapped_writes_done);
	afs_cpus_open(&loop->cpus);

	if (connect_kernel(loop, config, err) < 0) {
		afs_loop_free(loop);
		return afs_error_result(err);
	}
	loop->reader = afs_thread_start("fuse-reader", read_requests, loop);
	*ret = loop;
	return 0;
}

/* Given a live connection, fuse_session_unmount() unmounts whatever is at our old path, which by now may be
 * somebody else's. It takes a broken pipe in the device's place for a connection that has ended. */
static void disconnect_kernel(struct afs_loop *loop)
{
	int ends[2];

	if (loop->device_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return;
	close(ends[0]);
	if (dup3(ends[1], loop->device_fd, O_CLOEXEC) >= 0)
		fuse_session_unmount(loop->session);
	close(ends[1]);
}

void afs_loop_free(struct afs_loop *loop)
{
	if (!loop)
		return;
	loop->stopping = true;
	eventfd_write(loop->stop_fd, 1);
	if (loop->reader)
		g_thread_join(loop->reader);
	g_thread_pool_free(loop->workers, FALSE, TRUE);
	disconnect_kernel(loop);
	afs_escort_free(loop->escort);
	if (loop->session)
		fuse_session_destroy(loop->session);

	afs_cpus_close(&loop->cpus);
	g_cond_clear(&loop->mapped_writes_done);
	g_mutex_clear(&loop->lock);
	g_async_queue_unref(loop->spare_buffers);
	g_free(loop->reply_buffer);
	g_free(loop->incoming);
	close(loop->stop_fd);
	g_free(loop);
}

bool afs_loop_is_connected(const struct afs_loop *loop)
{
	struct pollfd device = { .fd = loop->device_fd };

	poll(&device, 1, 0);
	return !(device.revents & POLLERR);
}

void afs_loop_invalidate_name(struct afs_loop *loop, uint64_t dir, const char *name)
{
	fuse_lowlevel_notify_inval_entry(loop->session, dir, name, strlen(name));
}

void afs_loop_invalidate_inode(struct afs_loop *loop, uint64_t node)
{
	fuse_lowlevel_notify_inval_inode(loop->session, node, 0, 0);
}

struct afs_loop_stats afs_loop_read_stats(struct afs_loop *loop)
{
	struct afs_loop_stats stats = { .deferred = loop->deferred, .mapped_writes = loop->mapped_writes };

	for (size_t i = 0; i < AFS_OPCODE_LIMIT; i++)
		stats.requests[i] = loop->requests[i];
	return stats;
}
