/* Moves a connection's bytes both ways, checking those that must be checked. */
#include <netinet/tcp.h>

#include "sandbox/egress/proxy_internal.h"
#include "sandbox/egress/tls_hello.h"

#define WINDOW_BYTES (64 * AFS_KIB) /* held for each direction */
#define HANDSHAKE_TIMEOUT_S 30
#define IDLE_TIMEOUT_S 900
/* Closing while a client still sends would reset the connection before it had read the refusal. */
#define REFUSAL_TIMEOUT_S 2

G_STATIC_ASSERT(WINDOW_BYTES > AFS_HTTP_HEAD_BYTES_MAX && WINDOW_BYTES > AFS_TLS_HELLO_BYTES_MAX);

static void set_deadline(struct afs_proxy_connection *connection, int seconds)
{
	event_add(connection->deadline, &(struct timeval){ .tv_sec = seconds });
}

static struct afs_bytes unchecked(const struct afs_proxy_end *end)
{
	return afs_bytes_at(evbuffer_pullup(end->in, -1), evbuffer_get_length(end->in));
}

static void discard(struct evbuffer *buffer)
{
	evbuffer_drain(buffer, evbuffer_get_length(buffer));
}

static void refuse(struct afs_proxy_connection *connection, enum afs_proxy_status status, const char *reason,
		   const char *message)
{
	struct afs_refusal refusal;

	afs_refuse(&refusal, reason, "%s", message);
	afs_proxy_refuse(connection, status, &refusal);
}

static void check_request(struct afs_proxy_connection *connection)
{
	struct afs_error err;
	int size = afs_http_request_parse(unchecked(&connection->client), &connection->request, &err);

	if (size < 0) {
		refuse(connection, AFS_PROXY_BAD_REQUEST, "bad_request", err.msg);
	} else if (size > 0) {
		evbuffer_drain(connection->client.in, size);
		connection->from_client = AFS_EXPECT_LATER;
		event_del(connection->deadline); /* each step of dialling has its own */
		afs_proxy_dial(connection);
	}
}

/* One address often serves many sites, and the hello's name chooses among them. */
static void check_hello(struct afs_proxy_connection *connection)
{
	const struct afs_target *target = &connection->request->target;
	struct afs_target name = { 0 };
	struct afs_refusal refusal;
	enum afs_tls_hello hello = afs_tls_hello_parse(unchecked(&connection->client), &name);

	if (hello == AFS_HELLO_INCOMPLETE)
		return;
	if ((hello == AFS_HELLO_NOT_TLS && target->port != AFS_PORT_HTTPS) ||
	    (hello == AFS_HELLO_READ &&
	     (name.host[0] ? g_str_equal(name.host, target->host) : target->literal.size > 0))) {
		connection->from_client = AFS_EXPECT_ANYTHING;
		return;
	}
	if (hello == AFS_HELLO_READ)
		afs_refuse(&refusal, "tls_name_mismatch", "the tunnel is to %s, but its TLS hello names %s",
			   target->host, name.host[0] ? name.host : "no server");
	else
		afs_refuse(&refusal, "not_tls", "the tunnel to %s:%u does not start with a valid TLS hello",
			   target->host, target->port);
	afs_proxy_refuse(connection, AFS_PROXY_FORBIDDEN, &refusal);
}

static void check_body(struct afs_proxy_connection *connection)
{
	struct afs_http_body *body = &connection->request->body;
	ssize_t size = afs_http_body_take(body, unchecked(&connection->client));

	if (size < 0) {
		refuse(connection, AFS_PROXY_BAD_REQUEST, "bad_request",
		       "a chunk of the body is malformed, or it has trailers");
		return;
	}
	evbuffer_remove_buffer(connection->client.in, connection->server.out, size);
	if (body->state == AFS_BODY_DONE)
		connection->from_client = AFS_EXPECT_NOTHING;
}

static void open_tunnel(struct afs_proxy_connection *connection)
{
	evbuffer_add_printf(connection->client.out, "HTTP/1.1 200 Connection established\r\n\r\n");
	connection->is_answered = true;
	connection->from_client = AFS_EXPECT_HELLO;
	connection->from_server = AFS_EXPECT_ANYTHING;
}

/* Returns whether it took a head. */
static bool check_response(struct afs_proxy_connection *connection)
{
	g_autofree char *head = NULL;
	struct afs_error err;
	unsigned status = 0;
	int size = afs_http_response_parse(unchecked(&connection->server), &status, &head, &err);

	if (size == 0 && connection->server.is_read)
		size = afs_fail(&err, EPIPE, "the server closed the connection without an answer");
	if (size < 0)
		refuse(connection, AFS_PROXY_UNREACHABLE, "bad_response", err.msg);
	if (size <= 0)
		return false;
	evbuffer_drain(connection->server.in, size);
	if (connection->from_server == AFS_EXPECT_RESPONSE) {
		evbuffer_add(connection->client.out, head, strlen(head));
		connection->is_answered = status >= 200;
		if (connection->is_answered)
			connection->from_server = AFS_EXPECT_ANYTHING;
	} else if (status / 100 == 2) {
		open_tunnel(connection);
	} else {
		g_autofree char *message = g_strdup_printf("the upstream proxy answered %u", status);

		refuse(connection, AFS_PROXY_UNREACHABLE, "upstream_refused", message);
	}
	return true;
}

static void pass_on(enum afs_proxy_expect expected, struct afs_proxy_end *from, struct afs_proxy_end *to)
{
	if (expected == AFS_EXPECT_ANYTHING && !to->is_written)
		evbuffer_add_buffer(to->out, from->in);
	else if (expected == AFS_EXPECT_ANYTHING || expected == AFS_EXPECT_NOTHING)
		discard(from->in);
}

static void check_input(struct afs_proxy_connection *connection)
{
	while ((connection->from_server == AFS_EXPECT_RESPONSE ||
		connection->from_server == AFS_EXPECT_TUNNEL_REPLY) &&
	       check_response(connection))
		;
	if (connection->from_client == AFS_EXPECT_REQUEST)
		check_request(connection);
	else if (connection->from_client == AFS_EXPECT_HELLO)
		check_hello(connection);
	else if (connection->from_client == AFS_EXPECT_BODY)
		check_body(connection);
	pass_on(connection->from_client, &connection->client, &connection->server);
	pass_on(connection->from_server, &connection->server, &connection->client);
}

static size_t room_for(const struct afs_proxy_end *from, const struct afs_proxy_end *to)
{
	return WINDOW_BYTES - MIN(WINDOW_BYTES, evbuffer_get_length(from->in) + evbuffer_get_length(to->out));
}

/* Not evbuffer_read(), which takes 4 KiB a call. */
static void receive(struct afs_proxy_end *end, size_t room)
{
	char bytes[WINDOW_BYTES];

	if (room == 0)
		return;

	ssize_t size = recv(end->fd, bytes, room, 0);

	if (size > 0)
		evbuffer_add(end->in, bytes, size);
	else if (size == 0 || (errno != EAGAIN && errno != EINTR))
		end->is_read = true;
}

/* is_last: nothing will follow what end holds now. */
static void transmit(struct afs_proxy_end *end, bool is_last)
{
	if (end->fd < 0)
		return;
	if (!end->is_written && evbuffer_get_length(end->out) > 0) {
		int size = evbuffer_write(end->out, end->fd);

		end->written_bytes += MAX(size, 0);
		end->is_written = size < 0 && errno != EAGAIN && errno != EINTR;
	}
	if (end->is_written) {
		discard(end->out);
	} else if (is_last && evbuffer_get_length(end->out) == 0) {
		shutdown(end->fd, SHUT_WR);
		end->is_written = true;
	}
}

static void watch_if(struct event *event, bool is_wanted)
{
	if (is_wanted)
		event_add(event, NULL);
	else
		event_del(event);
}

static void watch(struct afs_proxy_end *end, const struct afs_proxy_end *other)
{
	if (end->fd < 0)
		return;
	watch_if(end->readable, !end->is_read && room_for(end, other) > 0);
	watch_if(end->writable, evbuffer_get_length(end->out) > 0);
}

static bool is_finished(const struct afs_proxy_connection *connection)
{
	const struct afs_proxy_end *client = &connection->client, *server = &connection->server;

	if (connection->from_client == AFS_EXPECT_REQUEST)
		return client->is_read;
	return client->is_read && client->is_written && (server->fd < 0 || server->is_written);
}

void afs_relay_advance(struct afs_proxy_connection *connection)
{
	struct afs_proxy_end *client = &connection->client, *server = &connection->server;

	check_input(connection);
	transmit(client, server->is_read);
	transmit(server, client->is_read && connection->from_client != AFS_EXPECT_LATER);
	if (is_finished(connection)) {
		afs_proxy_close(connection);
		return;
	}
	watch(client, server);
	watch(server, client);
}

/* A client that trickles its request or its hello gains no time by it. */
static bool is_past_handshake(const struct afs_proxy_connection *connection)
{
	return connection->is_connected && !connection->is_refused &&
	       connection->from_client != AFS_EXPECT_LATER &&
	       (connection->from_client != AFS_EXPECT_HELLO ||
		connection->request->target.port != AFS_PORT_HTTPS);
}

static void on_ready(int fd, short what, void *arg)
{
	struct afs_proxy_connection *connection = arg;
	struct afs_proxy_end *client = &connection->client, *server = &connection->server;

	if (what & EV_READ && fd == client->fd)
		receive(client, room_for(client, server));
	else if (what & EV_READ)
		receive(server, room_for(server, client));
	check_input(connection);
	if (is_past_handshake(connection))
		set_deadline(connection, IDLE_TIMEOUT_S);
	afs_relay_advance(connection);
}

static void on_deadline(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
	struct afs_proxy_connection *connection = arg;

	if (connection->is_answered || !connection->request) {
		afs_proxy_close(connection);
		return;
	}
	refuse(connection, AFS_PROXY_UNREACHABLE, "timeout", "the server did not answer in time");
	afs_relay_advance(connection);
}

static void open_end(struct afs_proxy_connection *connection, struct afs_proxy_end *end, int fd)
{
	evutil_make_socket_nonblocking(fd);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)); /* a Unix socket has no need */
	end->fd = fd;
	end->readable = event_new(connection->proxy->base, fd, EV_READ | EV_PERSIST, on_ready, connection);
	end->writable = event_new(connection->proxy->base, fd, EV_WRITE | EV_PERSIST, on_ready, connection);
}

static void close_end(struct afs_proxy_end *end)
{
	g_clear_pointer(&end->readable, event_free);
	g_clear_pointer(&end->writable, event_free);
	afs_closep(&end->fd);
	end->fd = -1;
	end->is_read = end->is_written = true;
	discard(end->out);
}

static struct afs_proxy_end new_end(void)
{
	return (struct afs_proxy_end){ .fd = -1, .in = evbuffer_new(), .out = evbuffer_new() };
}

void afs_relay_start(struct afs_proxy_connection *connection, int fd)
{
	connection->client = new_end();
	connection->server = new_end();
	connection->from_client = AFS_EXPECT_REQUEST;
	connection->from_server = AFS_EXPECT_LATER;
	connection->deadline = evtimer_new(connection->proxy->base, on_deadline, connection);
	open_end(connection, &connection->client, fd);
	set_deadline(connection, HANDSHAKE_TIMEOUT_S);
}

void afs_relay_attach(struct afs_proxy_connection *connection, int fd)
{
	const struct afs_http_request *request = connection->request;
	bool is_upstream = connection->upstream.port != 0;

	open_end(connection, &connection->server, fd);
	if (request->is_tunnel && !is_upstream) {
		open_tunnel(connection);
	} else {
		g_autofree char *head = afs_http_request_head(
			request, is_upstream, connection->proxy->rules->upstream_authorization);

		evbuffer_add(connection->server.out, head, strlen(head));
		connection->from_client = request->is_tunnel ? AFS_EXPECT_LATER : AFS_EXPECT_BODY;
		connection->from_server = request->is_tunnel ? AFS_EXPECT_TUNNEL_REPLY : AFS_EXPECT_RESPONSE;
	}
	set_deadline(connection, is_past_handshake(connection) ? IDLE_TIMEOUT_S : HANDSHAKE_TIMEOUT_S);
}

void afs_relay_cut(struct afs_proxy_connection *connection)
{
	close_end(&connection->server);
	connection->from_client = connection->from_server = AFS_EXPECT_NOTHING;
	set_deadline(connection, REFUSAL_TIMEOUT_S);
}

static void clear_end(struct afs_proxy_end *end)
{
	close_end(end);
	evbuffer_free(end->in);
	evbuffer_free(end->out);
}

void afs_relay_clear(struct afs_proxy_connection *connection)
{
	clear_end(&connection->client);
	clear_end(&connection->server);
	event_free(connection->deadline);
}
