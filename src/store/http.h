/* Single HTTP exchanges over a pool of kept-alive connections. Thread-safe. Redirects are not followed. */
#pragma once

#include "store/sigv4.h"
#include "store/store.h"

struct afs_http;

/* ca_bundle is NULL for the system's authorities. Nothing is set up until the first request. */
struct afs_http *afs_http_new(const char *ca_bundle, bool bypass_proxy);
void afs_http_free(struct afs_http *http);

/* Whether uri, which may be NULL, is http or https to a plain host, with no user, query or fragment. */
bool afs_is_endpoint(GUri *uri);
/* host is a name in lower case, or an address without brackets. */
bool afs_host_is_loopback(const char *host);

struct afs_http_request {
	const char *method, *url;
	const GArray *headers; /* of struct afs_field */
	struct afs_bytes body; /* of a PUT or POST */
	uint64_t max_reply_size;
	int64_t stall_ms; /* how long the exchange may stand still */
	const _Atomic bool *aborted;
};

struct afs_http_reply {
	long status;
	GHashTable *headers; /* by lower-case name */
	GBytes *body;        /* cut short if status is not 2xx and the body is long */
};

void afs_http_reply_clear(struct afs_http_reply *reply);
#define AFS_AUTO_REPLY __attribute__((cleanup(afs_http_reply_clear))) struct afs_http_reply

static inline const char *afs_http_header(const struct afs_http_reply *reply, const char *name)
{
	return g_hash_table_lookup(reply->headers, name);
}

static inline bool afs_http_is_success(long status)
{
	return status >= 200 && status < 300;
}

/* Succeeds on a reply of any status. -EAGAIN: no whole reply came. -EPROTO: the server is not trusted, or
 * sent more than max_reply_size. -ECANCELED: aborted. */
int afs_http_send(struct afs_http *http, const struct afs_http_request *request, struct afs_http_reply *ret,
		  struct afs_error *err);
