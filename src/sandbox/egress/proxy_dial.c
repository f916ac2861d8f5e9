/* From a request to a connected socket: judge the name, resolve it once, judge each answer, and connect to an
 * address that was judged. */
#include "sandbox/egress/proxy_internal.h"

#define LOOKUP_TIMEOUT_S 15
#define CONNECT_TIMEOUT_S 15
#define CONNECT_TIMEOUT_WITH_FALLBACK_S 2

static const struct afs_target *next_hop(const struct afs_proxy_connection *connection)
{
	return connection->upstream.port ? &connection->upstream : &connection->request->target;
}

static void fail(struct afs_proxy_connection *connection, const char *reason, const char *cause)
{
	struct afs_refusal refusal;

	afs_refuse(&refusal, reason, "cannot reach %s: %s",
		   connection->upstream.port ? "the upstream proxy" : next_hop(connection)->host, cause);
	afs_proxy_refuse(connection, AFS_PROXY_UNREACHABLE, &refusal);
}

static void await(struct afs_proxy_connection *connection, int fd, short what, int timeout_s,
		  event_callback_fn callback)
{
	connection->dialling = event_new(connection->proxy->base, fd, what, callback, connection);
	event_add(connection->dialling, &(struct timeval){ .tv_sec = timeout_s });
}

void afs_proxy_stop_dialling(struct afs_proxy_connection *connection)
{
	G_GNUC_UNUSED AFS_AUTO_FD int fd = connection->dialling ? event_get_fd(connection->dialling) : -1;

	g_clear_pointer(&connection->dialling, event_free);
}

static const struct afs_rule *judge_address(const struct afs_proxy_connection *connection,
					    const struct afs_address *address, struct afs_refusal *refusal)
{
	g_autoptr(GArray) own = afs_own_addresses();

	if (own)
		return afs_rules_judge_address(connection->proxy->rules, &connection->request->target,
					       address, own, refusal);
	afs_refuse(refusal, "private_address", "cannot list this host's own addresses: %s",
		   g_strerror(errno));
	return NULL;
}

const struct afs_rule *afs_proxy_judge(struct afs_proxy_connection *connection)
{
	struct afs_refusal refusal;
	const struct afs_rule *rule = connection->address.size
					      ? judge_address(connection, &connection->address, &refusal)
					      : afs_rules_judge_name(connection->proxy->rules,
								     &connection->request->target, &refusal);

	if (!rule)
		afs_proxy_refuse(connection, AFS_PROXY_FORBIDDEN, &refusal);
	return rule;
}

/* Of the other family than the last, if there is one: a host often lacks a route for a whole family. */
static struct afs_address take_candidate(struct afs_lookup *candidates, const struct afs_address *last)
{
	unsigned chosen = 0;

	while (chosen < candidates->count && candidates->addresses[chosen].size == last->size)
		chosen++;
	chosen %= candidates->count;

	struct afs_address address = candidates->addresses[chosen];

	candidates->count--;
	memmove(&candidates->addresses[chosen], &candidates->addresses[chosen + 1],
		(candidates->count - chosen) * sizeof(address));
	return address;
}

static void on_connected(int fd, short what, void *arg);

/* failure is the errno of the attempt before. */
static void connect_next(struct afs_proxy_connection *connection, int failure)
{
	while (connection->candidates.count > 0) {
		struct afs_address address = take_candidate(&connection->candidates, &connection->address);
		struct sockaddr_storage socket_address;
		socklen_t size = afs_address_to_socket(&address, next_hop(connection)->port, &socket_address);

		if (!connection->upstream.port)
			connection->address = address;
		if (!afs_proxy_judge(connection))
			return;

		AFS_AUTO_FD int fd =
			socket(socket_address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

		if (fd >= 0 &&
		    (connect(fd, (struct sockaddr *)&socket_address, size) == 0 || errno == EINPROGRESS)) {
			await(connection, g_steal_fd(&fd), EV_WRITE,
			      connection->candidates.count ? CONNECT_TIMEOUT_WITH_FALLBACK_S
							   : CONNECT_TIMEOUT_S,
			      on_connected);
			return;
		}
		failure = errno;
	}
	fail(connection, "unreachable", g_strerror(failure));
}

static void record_connection(struct afs_proxy_connection *connection, const struct afs_rule *rule)
{
	char text[INET6_ADDRSTRLEN];

	connection->is_connected = true;
	afs_proxy_record(
		connection, "connect",
		json_pack("{s:s?, s:s, s:s*}", "address",
			  connection->address.size ? afs_address_format(&connection->address, text) : NULL,
			  "rule", rule->text, "upstream",
			  connection->upstream.port ? connection->upstream.host : NULL));
}

static void on_connected(int fd, short what, void *arg)
{
	struct afs_proxy_connection *connection = arg;
	AFS_AUTO_FD int server = fd;
	const struct afs_rule *rule = NULL;
	int failure = ETIMEDOUT;

	g_clear_pointer(&connection->dialling, event_free);
	if (what & EV_WRITE)
		getsockopt(server, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof(failure) });
	if (failure) {
		connect_next(connection, failure);
	} else if ((rule = afs_proxy_judge(connection))) {
		record_connection(connection, rule);
		afs_relay_attach(connection, g_steal_fd(&server));
	}
	afs_relay_advance(connection);
}

static void look_up(struct afs_proxy_connection *connection);

static void connect_to_any(struct afs_proxy_connection *connection)
{
	if (connection->candidates.count == 0)
		fail(connection, "unresolved", "the name has no address, or no name server answered");
	else
		connect_next(connection, 0);
}

/* An upstream proxy resolves the name again, and may choose any answer: so it gets only a name whose answers
 * here are all allowed, or that has none. An internal mirror is reached directly. */
static void choose_route(struct afs_proxy_connection *connection, const struct afs_lookup *answers)
{
	const struct afs_target *upstream = &connection->proxy->rules->upstream;
	const struct afs_rule *named = afs_proxy_judge(connection);
	struct afs_lookup *direct = &connection->candidates;
	struct afs_refusal refusal = { 0 };

	if (!named)
		return;
	for (unsigned i = 0; i < answers->count; i++) {
		const struct afs_rule *rule = judge_address(connection, &answers->addresses[i], &refusal);

		if (rule && (rule->is_mirror || !upstream->port))
			direct->addresses[direct->count++] = answers->addresses[i];
	}
	if (direct->count == 0 && refusal.reason) {
		afs_proxy_refuse(connection, AFS_PROXY_FORBIDDEN, &refusal);
	} else if (direct->count == 0 && upstream->port && !named->is_mirror) {
		connection->upstream = *upstream;
		look_up(connection);
	} else {
		connect_to_any(connection);
	}
}

static void on_resolved(int fd, short what G_GNUC_UNUSED, void *arg)
{
	struct afs_proxy_connection *connection = arg;
	struct afs_lookup answers;

	if (recv(fd, &answers, sizeof(answers), 0) != sizeof(answers))
		answers = (struct afs_lookup){ 0 };
	afs_proxy_stop_dialling(connection);
	if (connection->upstream.port) {
		connection->candidates = answers;
		connect_to_any(connection);
	} else {
		choose_route(connection, &answers);
	}
	afs_relay_advance(connection);
}

static void look_up(struct afs_proxy_connection *connection)
{
	int fd = afs_lookup_start(next_hop(connection), connection->upstream.port != 0);

	if (fd < 0)
		fail(connection, "unresolved", g_strerror(-fd));
	else
		await(connection, fd, EV_READ, LOOKUP_TIMEOUT_S, on_resolved);
}

void afs_proxy_dial(struct afs_proxy_connection *connection)
{
	/* First, because a query would itself carry the name out. */
	if (afs_proxy_judge(connection))
		look_up(connection);
}
