#include "sandbox/pod/network.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <glib.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <unistd.h>

#include "base/log.h"
#include "sandbox/egress/network.h"

#define BACKLOG_MAX_BYTES 65536

/* One transaction. A filter, since routing rules do not hold an IPv4 socket that is bound to a device. It
 * comes before any NAT, which could make a foreign address look local. */
#define RULES                                                                                                \
	"add table inet agentfs; flush table inet agentfs;"                                                  \
	"add chain inet agentfs fence { type filter hook output priority raw; };"                            \
	"add rule inet agentfs fence oifname lo accept;"                                                     \
	"add rule inet agentfs fence meta skuid %u meta l4proto tcp reject with tcp reset;"                  \
	"add rule inet agentfs fence meta skuid %u reject"

struct afs_forwarder {
	struct event_base *base;
	struct addrinfo *proxy;
	GHashTable *pairs;
};

struct pair {
	struct afs_forwarder *forwarder;
	struct bufferevent *sides[2];
	bool ended[2], passed_on[2]; /* what comes from that side */
};

int afs_pod_fence(uid_t uid, struct afs_error *err)
{
	g_autofree char *rules = g_strdup_printf(RULES, uid, uid);
	char program[] = "nft";
	g_autofree char *complaint = NULL;
	g_autoptr(GError) error = NULL;
	int status = 0;

	if (g_spawn_sync(NULL, (char *[]){ program, rules, NULL }, NULL,
			 G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &complaint,
			 &status, &error) &&
	    status == 0)
		return 0;
	return afs_fail(
		err, EPERM,
		"cannot fence the agent's network, which needs nft, CAP_NET_ADMIN and nf_tables: %.*s",
		(int)strcspn(error ? error->message : complaint, "\n"), error ? error->message : complaint);
}

static void pair_free(void *arg)
{
	struct pair *pair = arg;

	g_clear_pointer(&pair->sides[0], bufferevent_free);
	g_clear_pointer(&pair->sides[1], bufferevent_free);
	g_free(pair);
}

static void move(struct pair *pair, int from)
{
	struct evbuffer *input = bufferevent_get_input(pair->sides[from]);
	struct evbuffer *output = bufferevent_get_output(pair->sides[!from]);

	if (pair->passed_on[from] || evbuffer_get_length(output) > 0)
		return;
	if (evbuffer_get_length(input) > 0) {
		evbuffer_add_buffer(output, input);
	} else if (pair->ended[from]) {
		shutdown(bufferevent_getfd(pair->sides[!from]), SHUT_WR);
		pair->passed_on[from] = true;
	}
}

static void on_progress(G_GNUC_UNUSED struct bufferevent *side, void *arg)
{
	struct pair *pair = arg;

	move(pair, 0);
	move(pair, 1);
	if (pair->passed_on[0] && pair->passed_on[1])
		g_hash_table_remove(pair->forwarder->pairs, pair);
}

static void on_event(struct bufferevent *side, short what, void *arg)
{
	struct pair *pair = arg;
	int which = side == pair->sides[1];

	if (what & BEV_EVENT_WRITING) {
		/* Its last words, such as a refusal, must still get through. */
		pair->passed_on[!which] = true;
	} else if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR)) {
		pair->ended[which] = true;
		if (what & BEV_EVENT_ERROR) {
			pair->passed_on[!which] = true;
			if (which)
				afs_log("a connection to the proxy failed: see that it is running");
		}
	}
	on_progress(side, pair);
}

int afs_forwarder_new(struct event_base *base, const char *host, struct afs_forwarder **ret,
		      struct afs_error *err)
{
	struct addrinfo *proxy = NULL;
	int rc = getaddrinfo(host, G_STRINGIFY(AFS_PROXY_PORT),
			     &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &proxy);

	if (rc != 0)
		return afs_fail(err, EHOSTUNREACH, "cannot find the proxy %s: %s", host, gai_strerror(rc));
	*ret = g_new(struct afs_forwarder, 1);
	**ret = (struct afs_forwarder){ base, proxy, g_hash_table_new_full(NULL, NULL, pair_free, NULL) };
	return 0;
}

void afs_forwarder_adopt(struct afs_forwarder *forwarder, int fd)
{
	const struct addrinfo *proxy = forwarder->proxy;
	int out = socket(proxy->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (out < 0 || (connect(out, proxy->ai_addr, proxy->ai_addrlen) < 0 && errno != EINPROGRESS)) {
		afs_log("cannot connect to the proxy: %s", g_strerror(errno));
		if (out >= 0)
			close(out);
		close(fd);
		return;
	}
	setsockopt(out, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

	struct pair *pair = g_new0(struct pair, 1);

	pair->forwarder = forwarder;
	for (int i = 0; i < 2; i++) {
		pair->sides[i] = bufferevent_socket_new(forwarder->base, i ? out : fd, BEV_OPT_CLOSE_ON_FREE);
		bufferevent_setcb(pair->sides[i], on_progress, on_progress, on_event, pair);
		bufferevent_setwatermark(pair->sides[i], EV_READ, 0, BACKLOG_MAX_BYTES);
		bufferevent_enable(pair->sides[i], EV_READ | EV_WRITE);
	}
	bufferevent_socket_connect(pair->sides[1], NULL, 0); /* or a refusal would pass for an end */
	g_hash_table_add(forwarder->pairs, pair);
}

void afs_forwarder_free(struct afs_forwarder *forwarder)
{
	if (!forwarder)
		return;
	g_hash_table_destroy(forwarder->pairs);
	freeaddrinfo(forwarder->proxy);
	g_free(forwarder);
}
