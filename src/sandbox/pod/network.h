/* A pod's containers share one network. This keeps the agent to loopback, and leads it to the proxy. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

struct afs_forwarder;

/* Keeps uid to loopback in the caller's network namespace, for as long as that lasts. Doing it again leaves
 * no gap. */
int afs_pod_fence(uid_t uid, struct afs_error *err);

/* Looks up host, where a proxy listens on AFS_PROXY_PORT, and blocks while it does. */
int afs_forwarder_new(struct event_base *base, const char *host, struct afs_forwarder **ret,
		      struct afs_error *err);
/* Takes over fd, a non-blocking stream socket, and joins it to a new connection to the proxy. */
void afs_forwarder_adopt(struct afs_forwarder *forwarder, int fd);
void afs_forwarder_free(struct afs_forwarder *forwarder);
