#include "protocol/server.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/parallel.h"

#define HANGUP_CHECK_US 200000
#define WORKERS_MAX 128
#define UNANSWERED_MAX 4096
#define UNANSWERED_BYTES_MAX (64 * AFS_MIB)

struct call {
	json_t *body; /* owns what request borrows */
	struct afs_request request;
	size_t held_bytes;
	GList link; /* in unanswered */

	/* Under the server's lock. */
	struct call *next; /* of the same sandbox, which waits for this one */
	int cancel_fd;     /* while it runs */
	bool is_cancelled;
};

struct afs_server {
	struct afs_dispatcher *dispatcher;
	const struct afs_interface *interface;
	GThreadPool *workers;

	GMutex writing; /* for these two */
	int output_fd;
	int output_error;

	GMutex lock; /* for the rest */
	GCond answered;
	GQueue unanswered;
	size_t held_bytes;
	GHashTable *last_calls; /* by sandbox */
	bool is_abandoned;
};

const struct afs_dispatcher *afs_server_dispatcher(const struct afs_server *server)
{
	return server->dispatcher;
}

static void cancel(struct call *call)
{
	call->is_cancelled = true;
	if (call->cancel_fd >= 0)
		eventfd_write(call->cancel_fd, 1);
}

static void abandon_locked(struct afs_server *server)
{
	for (GList *at = server->unanswered.head; at && !server->is_abandoned; at = at->next)
		cancel(at->data);
	server->is_abandoned = true;
}

static void abandon(struct afs_server *server)
{
	AFS_LOCKED(&server->lock);

	abandon_locked(server);
}

void afs_server_cancel(struct afs_server *server, const json_t *id)
{
	AFS_LOCKED(&server->lock);

	for (GList *at = server->unanswered.head; at; at = at->next)
		if (json_equal(json_object_get(((struct call *)at->data)->body, "id"), id))
			cancel(at->data);
}

static int append_text(const char *text, size_t size, void *line)
{
	g_string_append_len(line, text, (gssize)size);
	return 0;
}

void afs_server_send(struct afs_server *server, json_t *message)
{
	g_autoptr(GString) line = g_string_new(NULL);

	json_dump_callback(message, append_text, line, JSON_COMPACT | JSON_REAL_PRECISION(15));
	json_decref(message);
	g_string_append_c(line, '\n');

	AFS_LOCKED(&server->writing);
	for (size_t sent = 0; sent < line->len && !server->output_error;) {
		ssize_t size = write(server->output_fd, line->str + sent, line->len - sent);

		if (size >= 0)
			sent += (size_t)size;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = server->output_fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			server->output_error = errno;
	}
	if (server->output_error)
		abandon(server);
}

/* Returns whether it has been cancelled. */
static bool set_cancel_fd(struct afs_server *server, struct call *call, int fd)
{
	AFS_LOCKED(&server->lock);

	call->cancel_fd = fd;
	return call->is_cancelled;
}

static void run_call(struct afs_server *server, struct call *call)
{
	AFS_AUTO_FD int cancel_fd = eventfd(0, EFD_CLOEXEC);
	g_autoptr(json_t) result = NULL;
	struct afs_error err;
	int rc;

	if (cancel_fd < 0)
		rc = afs_fail_errno(&err, "start the call");
	else if (set_cancel_fd(server, call, cancel_fd))
		rc = afs_fail(&err, ECANCELED, "the call was cancelled before it started");
	else
		rc = afs_dispatch(server->dispatcher, &call->request, cancel_fd, &result, &err);
	if (!set_cancel_fd(server, call, -1) || !server->interface->abandons)
		afs_server_send(server, server->interface->answer(call->body, result, rc < 0 ? &err : NULL));
}

/* Returns the call that waited for this one, or NULL. */
static struct call *finish_call(struct afs_server *server, struct call *call)
{
	const char *sandbox = afs_request_sandbox(&call->request);
	AFS_LOCKED(&server->lock);
	struct call *next = call->next;

	if (sandbox && !next)
		g_hash_table_remove(server->last_calls, sandbox);
	g_queue_unlink(&server->unanswered, &call->link);
	server->held_bytes -= call->held_bytes;
	g_cond_signal(&server->answered);
	json_decref(call->body);
	g_free(call);
	return next;
}

static void work(void *first, void *server)
{
	for (struct call *call = first; call; call = finish_call(server, call))
		run_call(server, call);
}

/* With the lock held. No input is read meanwhile, so only the output can show that the client has died. */
static void await_answer(struct afs_server *server)
{
	g_cond_wait_until(&server->answered, &server->lock, g_get_monotonic_time() + HANGUP_CHECK_US);
	if (poll(&(struct pollfd){ .fd = server->output_fd }, 1, 0) > 0)
		abandon_locked(server);
}

void afs_server_submit(struct afs_server *server, const struct afs_message *message,
		       const struct afs_request *request)
{
	const char *sandbox = afs_request_sandbox(request);
	struct call *call = g_new(struct call, 1);
	AFS_LOCKED(&server->lock);

	while (server->unanswered.length >= UNANSWERED_MAX || server->held_bytes >= UNANSWERED_BYTES_MAX)
		await_answer(server);
	*call = (struct call){ .body = json_incref(message->body),
			       .request = *request,
			       .held_bytes = message->held_bytes,
			       .link.data = call,
			       .cancel_fd = -1,
			       .is_cancelled = server->is_abandoned };
	g_queue_push_tail_link(&server->unanswered, &call->link);
	server->held_bytes += call->held_bytes;

	struct call *previous = sandbox ? g_hash_table_lookup(server->last_calls, sandbox) : NULL;

	if (sandbox)
		g_hash_table_insert(server->last_calls, g_strdup(sandbox), call);
	if (previous)
		previous->next = call;
	else
		afs_pool_push(server->workers, call);
}

static bool receive(void *arg, const struct afs_message *message, G_GNUC_UNUSED size_t line_number)
{
	struct afs_server *server = arg;

	server->interface->receive(server, message);

	AFS_LOCKED(&server->lock);
	return !server->is_abandoned;
}

static void await_calls(struct afs_server *server)
{
	AFS_LOCKED(&server->lock);

	while (server->unanswered.length > 0)
		await_answer(server);
}

int afs_server_run(struct afs_dispatcher *dispatcher, const struct afs_interface *interface, int input_fd,
		   int output_fd, struct afs_error *err)
{
	g_autoptr(GHashTable) last_calls = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct afs_server server = { .dispatcher = dispatcher,
				     .interface = interface,
				     .output_fd = output_fd,
				     .last_calls = last_calls };

	g_mutex_init(&server.writing);
	g_mutex_init(&server.lock);
	g_cond_init(&server.answered);
	server.workers = g_thread_pool_new(work, &server, WORKERS_MAX, false, NULL);

	int rc = afs_messages_read(input_fd, dispatcher->versions->request_bytes_max, receive, &server, err);

	if (interface->abandons)
		abandon(&server);
	await_calls(&server);
	g_thread_pool_free(server.workers, false, true);
	g_cond_clear(&server.answered);
	g_mutex_clear(&server.lock);
	g_mutex_clear(&server.writing);
	if (rc == 0 && server.output_error && server.output_error != EPIPE)
		return afs_fail(err, server.output_error, "write answers: %s",
				g_strerror(server.output_error));
	return rc;
}
