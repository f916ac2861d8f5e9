#include "sandbox/exec/link.h"

#include <glib.h>

static void end(struct afs_link *link, int rc)
{
	link->ended = true;
	event_del(link->readable);
	event_del(link->writable);
	link->ops->on_end(link->arg, rc);
}

static void on_readable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_link *link = arg;
	struct afs_frame frame;
	int rc = afs_wire_fill(&link->wire);

	while (rc >= 0 && (rc = afs_wire_take(&link->wire, &frame)) > 0)
		rc = link->ops->on_frame(link->arg, &frame);
	if (rc < 0)
		end(link, rc);
}

static void on_writable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *arg)
{
	struct afs_link *link = arg;
	int rc = afs_wire_flush(&link->wire);

	if (rc < 0)
		end(link, rc);
	else if (link->wire.out.size)
		event_add(link->writable, NULL);
	else if (link->ops->on_drained)
		link->ops->on_drained(link->arg);
}

struct afs_link *afs_link_new(struct event_base *base, int fd, uint32_t size_max,
			      const struct afs_link_ops *ops, void *arg)
{
	struct afs_link *link = g_new(struct afs_link, 1);

	*link = (struct afs_link){ .wire = { .fd = fd, .size_max = size_max },
				   .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, link),
				   .writable = event_new(base, fd, EV_WRITE, on_writable, link),
				   .ops = ops,
				   .arg = arg };
	evutil_make_socket_nonblocking(fd);
	event_add(link->readable, NULL);
	return link;
}

void afs_link_wake(struct afs_link *link)
{
	if (!link->ended)
		event_active(link->writable, EV_WRITE, 0);
}

void afs_link_send(struct afs_link *link, struct afs_frame frame)
{
	afs_wire_put(&link->wire, frame);
	afs_link_wake(link);
}

void afs_link_say(struct afs_link *link, enum afs_frame_type type, uint32_t channel, uint32_t value)
{
	afs_link_send(link, (struct afs_frame){ .type = type, .channel = channel, .value = value });
}

void afs_link_free(struct afs_link *link)
{
	if (!link)
		return;
	event_free(link->readable);
	event_free(link->writable);
	afs_wire_flush(&link->wire);
	afs_wire_close(&link->wire);
	g_free(link);
}
