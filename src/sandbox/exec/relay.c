/* Our end of a connection that a command made to the proxy's port. The proxy gets a socket like any other. */
#include <sys/socket.h>

#include "sandbox/exec/internal.h"

struct relay {
	struct afs_exec_service *service;
	uint32_t channel;
	int fd;
	struct event *readable, *writable;
	struct afs_queue outbound; /* from the sandbox */
	uint32_t unacknowledged;   /* of what we sent into it */
	bool outbound_ends, inbound_ended;
};

void afs_exec_relay_free(void *arg)
{
	struct relay *relay = arg;

	event_free(relay->readable);
	event_free(relay->writable);
	close(relay->fd);
	afs_queue_clear(&relay->outbound);
	g_free(relay);
}

static void on_readable(int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct relay *relay = arg;
	char chunk[AFS_WIRE_CHUNK];
	ssize_t n = read(fd, chunk, MIN(sizeof(chunk), AFS_WIRE_WINDOW - relay->unacknowledged));

	if (n < 0 && errno == EAGAIN)
		return;
	if (n > 0) {
		afs_link_send(relay->service->init,
			      (struct afs_frame){ AFS_FRAME_DATA, relay->channel, 0, (uint32_t)n, chunk });
		relay->unacknowledged += (uint32_t)n;
	} else {
		afs_link_say(relay->service->init, AFS_FRAME_END, relay->channel, 0);
		relay->inbound_ended = true;
	}
	if (relay->inbound_ended || relay->unacknowledged == AFS_WIRE_WINDOW)
		event_del(relay->readable);
}

static void on_writable(int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct relay *relay = arg;
	long n = afs_queue_write(&relay->outbound, fd);

	/* The proxy has closed. Its last words, such as a refusal, must still get through, so the rest of the
	 * request is taken and dropped. */
	if (n < 0) {
		n = (long)relay->outbound.size;
		afs_queue_clear(&relay->outbound);
	}
	if (n > 0)
		afs_link_say(relay->service->init, AFS_FRAME_ACK, relay->channel, (uint32_t)n);
	if (relay->outbound.size)
		event_add(relay->writable, NULL);
	else if (relay->outbound_ends)
		shutdown(fd, SHUT_WR);
}

static int accept_connection(struct afs_exec_service *service, uint32_t channel)
{
	const struct afs_exec_config *config = &service->config;
	int ends[2];

	if (!config->proxy_port || g_hash_table_size(service->relays) == AFS_WIRE_CONNECTIONS_MAX)
		return -EBADMSG;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
		afs_link_say(service->init, AFS_FRAME_CLOSE, channel, 0);
		return 0;
	}

	struct relay *relay = g_new(struct relay, 1);

	*relay = (struct relay){
		.service = service,
		.channel = channel,
		.fd = ends[0],
		.readable = event_new(config->base, ends[0], EV_READ | EV_PERSIST, on_readable, relay),
		.writable = event_new(config->base, ends[0], EV_WRITE, on_writable, relay),
	};
	event_add(relay->readable, NULL);
	g_hash_table_insert(service->relays, GUINT_TO_POINTER(channel), relay);
	config->on_connection(config->arg, ends[1]);
	return 0;
}

int afs_exec_relay_hear(struct afs_exec_service *service, const struct afs_frame *frame)
{
	struct relay *relay = g_hash_table_lookup(service->relays, GUINT_TO_POINTER(frame->channel));

	/* It may be one that we could not accept. */
	if (!relay)
		return frame->type == AFS_FRAME_ACCEPT ? accept_connection(service, frame->channel) : 0;
	switch (frame->type) {
	case AFS_FRAME_DATA:
		if (relay->outbound.size + frame->size > AFS_WIRE_WINDOW)
			return -EBADMSG;
		afs_queue_add(&relay->outbound, frame->data, frame->size);
		break;
	case AFS_FRAME_END:
		relay->outbound_ends = true;
		break;
	case AFS_FRAME_ACK:
		if (frame->value == 0 || frame->value > relay->unacknowledged)
			return -EBADMSG;
		relay->unacknowledged -= frame->value;
		if (!relay->inbound_ended)
			event_add(relay->readable, NULL);
		return 0;
	case AFS_FRAME_CLOSE:
		g_hash_table_remove(service->relays, GUINT_TO_POINTER(frame->channel));
		return 0;
	default:
		return -EBADMSG;
	}
	on_writable(relay->fd, EV_WRITE, relay);
	return 0;
}
