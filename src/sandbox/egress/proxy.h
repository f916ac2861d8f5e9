/* The egress proxy: HTTP and CONNECT, to what a network (network.h) allows and nowhere else.
 * Threads: every call, and the callback, is on the event base's thread. The process must ignore SIGPIPE. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

struct afs_proxy;

/* Borrows record, which has "event", "connection" (a number), and "method", "host" and "port" once known:
 *   "connect"     with "address" and "rule", before any of the client's bytes are passed on
 *   "disconnect"  with "sent_bytes", "received_bytes" and "duration_ms"
 *   "deny"        with "reason" and "message": the rules forbid it
 *   "fail"        with "reason" and "message": it is allowed, but the other end could not be reached */
typedef void (*afs_proxy_audit)(void *arg, json_t *record);

/* Makes no thread and no socket until a client comes. */
int afs_proxy_new(struct event_base *base, const json_t *network, afs_proxy_audit audit, void *arg,
		  struct afs_proxy **ret, struct afs_error *err);
/* Ends every connection, with its record. */
void afs_proxy_free(struct afs_proxy *proxy);
AFS_DEFINE_AUTO(afs_proxy, afs_proxy_free)

/* These take fd, a stream socket of any family: one that listens, or one client's connection. */
void afs_proxy_listen(struct afs_proxy *proxy, int fd);
void afs_proxy_adopt(struct afs_proxy *proxy, int fd);

/* Closes the connections that the new network forbids. After a failure the old one stays in force. */
int afs_proxy_update(struct afs_proxy *proxy, const json_t *network, struct afs_error *err);

/* Take a mark when a command starts. The new array has each of the latest different denials since then, once:
 * {"host", "port", "reason", "message"}. */
uint64_t afs_proxy_mark(const struct afs_proxy *proxy);
json_t *afs_proxy_denials_since(const struct afs_proxy *proxy, uint64_t mark);
