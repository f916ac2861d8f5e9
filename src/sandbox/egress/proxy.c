#include <event2/listener.h>

#include "base/json.h"
#include "base/system.h"
#include "sandbox/egress/proxy_internal.h"

#define CONNECTIONS_MAX 256
/* Those past the limit stay only to be told so, and past this many not even for that. */
#define REFUSED_CONNECTIONS_MAX 32
#define DENIALS_MAX 32

struct denial {
	uint64_t number;
	json_t *description;
};

static void denial_free(void *arg)
{
	struct denial *denial = arg;

	json_decref(denial->description);
	g_free(denial);
}

/* Takes description. */
static void remember_denial(struct afs_proxy *proxy, json_t *description)
{
	struct denial *denial = g_new(struct denial, 1);

	for (GList *link = proxy->denials.head; link; link = link->next) {
		if (json_equal(((struct denial *)link->data)->description, description)) {
			denial_free(link->data);
			g_queue_delete_link(&proxy->denials, link);
			break;
		}
	}
	if (proxy->denials.length == DENIALS_MAX)
		denial_free(g_queue_pop_head(&proxy->denials));
	*denial = (struct denial){ ++proxy->denial_count, description };
	g_queue_push_tail(&proxy->denials, denial);
}

uint64_t afs_proxy_mark(const struct afs_proxy *proxy)
{
	return proxy->denial_count;
}

json_t *afs_proxy_denials_since(const struct afs_proxy *proxy, uint64_t mark)
{
	json_t *list = json_array();

	for (const GList *link = proxy->denials.head; link; link = link->next) {
		const struct denial *denial = link->data;

		if (denial->number > mark)
			json_array_append_new(list, json_deep_copy(denial->description));
	}
	return list;
}

void afs_proxy_record(const struct afs_proxy_connection *connection, const char *event, json_t *details)
{
	const struct afs_http_request *request = connection->request;
	g_autoptr(json_t) record =
		json_pack("{s:s, s:I}", "event", event, "connection", (json_int_t)connection->number);

	if (request)
		json_object_update_new(record, json_pack("{s:s, s:s, s:i}", "method", request->method, "host",
							 request->target.host, "port", request->target.port));
	json_object_update_new(record, details);
	connection->proxy->audit(connection->proxy->audit_arg, record);
}

static const char *phrase_of(enum afs_proxy_status status)
{
	switch (status) {
	case AFS_PROXY_BAD_REQUEST:
		return "Bad Request";
	case AFS_PROXY_FORBIDDEN:
		return "Forbidden by the sandbox's network rules";
	case AFS_PROXY_BUSY:
		return "Service Unavailable";
	default:
		return "Bad Gateway";
	}
}

void afs_proxy_refuse(struct afs_proxy_connection *connection, enum afs_proxy_status status,
		      const struct afs_refusal *refusal)
{
	const struct afs_target *target = connection->request ? &connection->request->target : NULL;
	g_autoptr(json_t) why = json_pack("{s:s, s:o}", "reason", refusal->reason, "message",
					  afs_json_text(refusal->message));
	g_autoptr(json_t) description = json_pack("{s:s?, s:o}", "host", target ? target->host : NULL, "port",
						  target ? json_integer(target->port) : json_null());

	json_object_update(description, why);
	afs_proxy_record(connection, status == AFS_PROXY_UNREACHABLE ? "fail" : "deny", json_incref(why));
	if (status != AFS_PROXY_UNREACHABLE)
		remember_denial(connection->proxy, json_incref(description));
	if (!connection->is_answered) {
		g_autofree char *body = json_dumps(description, JSON_COMPACT);

		evbuffer_add_printf(
			connection->client.out,
			"HTTP/1.1 %u %s\r\nX-Agentfs-Reason: %s\r\nContent-Type: application/json\r\n"
			"Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
			status, phrase_of(status), refusal->reason, strlen(body) + 1, body);
	}
	connection->is_answered = connection->is_refused = true;
	afs_proxy_stop_dialling(connection);
	afs_relay_cut(connection);
}

void afs_proxy_close(struct afs_proxy_connection *connection)
{
	if (connection->is_connected)
		afs_proxy_record(connection, "disconnect",
				 json_pack("{s:I, s:I, s:I}", "sent_bytes",
					   (json_int_t)connection->server.written_bytes, "received_bytes",
					   (json_int_t)connection->client.written_bytes, "duration_ms",
					   (json_int_t)(afs_system.monotonic_ms() - connection->start_ms)));
	g_queue_unlink(&connection->proxy->connections, &connection->link);
	afs_proxy_stop_dialling(connection);
	afs_relay_clear(connection);
	afs_http_request_free(connection->request);
	g_free(connection);
}

void afs_proxy_adopt(struct afs_proxy *proxy, int fd)
{
	if (proxy->connections.length >= CONNECTIONS_MAX + REFUSED_CONNECTIONS_MAX) {
		close(fd);
		return;
	}

	struct afs_proxy_connection *connection = g_new(struct afs_proxy_connection, 1);
	struct afs_refusal refusal;

	*connection = (struct afs_proxy_connection){
		.proxy = proxy,
		.link.data = connection,
		.number = ++proxy->connection_count,
		.start_ms = afs_system.monotonic_ms(),
	};
	g_queue_push_tail_link(&proxy->connections, &connection->link);
	afs_relay_start(connection, fd);
	if (proxy->connections.length > CONNECTIONS_MAX) {
		afs_refuse(&refusal, "too_many_connections", "a sandbox may have %d connections at once",
			   CONNECTIONS_MAX);
		afs_proxy_refuse(connection, AFS_PROXY_BUSY, &refusal);
	}
	afs_relay_advance(connection);
}

static void on_client(struct evconnlistener *listener G_GNUC_UNUSED, int fd,
		      struct sockaddr *peer G_GNUC_UNUSED, int peer_size G_GNUC_UNUSED, void *proxy)
{
	afs_proxy_adopt(proxy, fd);
}

void afs_proxy_listen(struct afs_proxy *proxy, int fd)
{
	evutil_make_socket_nonblocking(fd);
	g_ptr_array_add(proxy->listeners,
			evconnlistener_new(proxy->base, on_client, proxy,
					   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
}

int afs_proxy_update(struct afs_proxy *proxy, const json_t *network, struct afs_error *err)
{
	struct afs_rules *rules = NULL;

	if (afs_rules_new(network, &rules, err) < 0)
		return afs_error_result(err);
	afs_rules_free(proxy->rules);
	proxy->rules = rules;
	for (GList *link = proxy->connections.head, *next = NULL; link; link = next) {
		struct afs_proxy_connection *connection = link->data;

		next = link->next;
		if (connection->request && !connection->is_refused && !afs_proxy_judge(connection))
			afs_relay_advance(connection);
	}
	return 0;
}

static void listener_free(void *listener)
{
	evconnlistener_free(listener);
}

int afs_proxy_new(struct event_base *base, const json_t *network, afs_proxy_audit audit, void *arg,
		  struct afs_proxy **ret, struct afs_error *err)
{
	AFS_AUTO(afs_proxy) *proxy = g_new(struct afs_proxy, 1);

	*proxy = (struct afs_proxy){
		.base = base,
		.audit = audit,
		.audit_arg = arg,
		.listeners = g_ptr_array_new_with_free_func(listener_free),
	};
	if (afs_proxy_update(proxy, network, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&proxy);
	return 0;
}

void afs_proxy_free(struct afs_proxy *proxy)
{
	if (!proxy)
		return;
	while (proxy->connections.head)
		afs_proxy_close(proxy->connections.head->data);
	g_queue_clear_full(&proxy->denials, denial_free);
	g_ptr_array_unref(proxy->listeners);
	afs_rules_free(proxy->rules);
	g_free(proxy);
}
