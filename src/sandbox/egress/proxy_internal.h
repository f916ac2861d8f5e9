/* proxy.c keeps the connections and their records, proxy_dial.c takes one from its request to its server, and
 * proxy_relay.c moves its bytes. */
#pragma once

#include <event2/buffer.h>

#include "sandbox/egress/http_message.h"
#include "sandbox/egress/lookup.h"
#include "sandbox/egress/proxy.h"
#include "sandbox/egress/rules.h"

struct afs_proxy {
	struct event_base *base;
	struct afs_rules *rules;
	afs_proxy_audit audit;
	void *audit_arg;
	GPtrArray *listeners;
	GQueue connections;
	GQueue denials; /* the latest, oldest first */
	uint64_t connection_count, denial_count;
};

/* One of a connection's two sockets. */
struct afs_proxy_end {
	int fd; /* or -1 */
	struct event *readable, *writable;
	struct evbuffer *in;      /* read from fd, and not yet checked */
	struct evbuffer *out;     /* to be written to fd */
	bool is_read, is_written; /* to the end */
	uint64_t written_bytes;
};

/* What the next bytes from one end must be. */
enum afs_proxy_expect {
	AFS_EXPECT_REQUEST,
	AFS_EXPECT_LATER, /* they wait until the server is reached */
	AFS_EXPECT_HELLO,
	AFS_EXPECT_BODY,
	AFS_EXPECT_TUNNEL_REPLY, /* the upstream proxy's */
	AFS_EXPECT_RESPONSE,
	AFS_EXPECT_ANYTHING,
	AFS_EXPECT_NOTHING, /* they are dropped */
};

struct afs_proxy_connection {
	struct afs_proxy *proxy;
	GList link;
	uint64_t number;
	int64_t start_ms;
	struct afs_proxy_end client, server;
	enum afs_proxy_expect from_client, from_server;
	struct event *deadline;
	struct afs_http_request *request; /* NULL until it is read */

	struct event *dialling;       /* a lookup or a connect in progress; owns its descriptor */
	struct afs_lookup candidates; /* the addresses not yet tried */
	struct afs_address address;   /* the target's, once one is chosen */
	struct afs_target upstream;   /* its port is 0 for a direct connection */
	bool is_connected, is_answered, is_refused;
};

enum afs_proxy_status {
	AFS_PROXY_BAD_REQUEST = 400,
	AFS_PROXY_FORBIDDEN = 403,
	AFS_PROXY_UNREACHABLE = 502,
	AFS_PROXY_BUSY = 503,
};

/* Takes details, and adds the members that all of a connection's records have. */
void afs_proxy_record(const struct afs_proxy_connection *connection, const char *event, json_t *details);
/* Records why, drops the server, and tells the client unless it has had its answer. */
void afs_proxy_refuse(struct afs_proxy_connection *connection, enum afs_proxy_status status,
		      const struct afs_refusal *refusal);
void afs_proxy_close(struct afs_proxy_connection *connection);

void afs_proxy_dial(struct afs_proxy_connection *connection);
void afs_proxy_stop_dialling(struct afs_proxy_connection *connection);
/* The rule by which today's network allows the connection. Without one, the connection is refused. */
const struct afs_rule *afs_proxy_judge(struct afs_proxy_connection *connection);

/* Takes the client's socket. */
void afs_relay_start(struct afs_proxy_connection *connection, int fd);
/* Takes the server's. */
void afs_relay_attach(struct afs_proxy_connection *connection, int fd);
/* Nothing more passes between client and server. */
void afs_relay_cut(struct afs_proxy_connection *connection);
/* Does what can be done without waiting. It may close the connection, so it comes last in each callback. */
void afs_relay_advance(struct afs_proxy_connection *connection);
void afs_relay_clear(struct afs_proxy_connection *connection);
