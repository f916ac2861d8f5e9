/* A wire on an event base. */
#pragma once

#include <event2/event.h>

#include "sandbox/wire/wire.h"

struct afs_link_ops {
	/* Must not free the link. A negative result ends it. */
	int (*on_frame)(void *arg, const struct afs_frame *frame);
	/* All that was queued has been sent. May be NULL. */
	void (*on_drained)(void *arg);
	/* The last call, which may free the link. */
	void (*on_end)(void *arg, int rc);
};

struct afs_link {
	struct afs_wire wire;
	struct event *readable, *writable;
	const struct afs_link_ops *ops;
	void *arg;
	bool ended;
};

/* Takes over fd. */
struct afs_link *afs_link_new(struct event_base *base, int fd, uint32_t size_max,
			      const struct afs_link_ops *ops, void *arg);
/* Queues the frame. It goes out, with whatever else was put on the wire, when the current callback returns.
 */
void afs_link_send(struct afs_link *link, struct afs_frame frame);
void afs_link_say(struct afs_link *link, enum afs_frame_type type, uint32_t channel, uint32_t value);
void afs_link_wake(struct afs_link *link);
/* Sends what the socket takes at once. */
void afs_link_free(struct afs_link *link);
