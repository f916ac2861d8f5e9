/* HTTP/1 as a proxy needs it. Whatever two parsers might frame differently is refused. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "sandbox/egress/target.h"

#define AFS_HTTP_HEAD_BYTES_MAX (32 * AFS_KIB)

/* Follows a request's body to its end. */
struct afs_http_body {
	enum {
		AFS_BODY_DONE,
		AFS_BODY_SIZED,
		AFS_BODY_CHUNK_SIZE,
		AFS_BODY_CHUNK,
		AFS_BODY_CHUNK_END,
		AFS_BODY_LAST_LINE,
	} state;
	uint64_t left_bytes;
};

struct afs_http_request {
	char *method;
	struct afs_target target;
	bool is_tunnel;
	/* The rest are for plain HTTP. */
	char *path, *version;
	GString *fields; /* the lines to pass on, without Host */
	struct afs_http_body body;
};

/* The parsers return the size of the head that input starts with, 0 if there is more to come, or -EINVAL. */
int afs_http_request_parse(struct afs_bytes input, struct afs_http_request **ret, struct afs_error *err);
void afs_http_request_free(struct afs_http_request *request);
AFS_DEFINE_AUTO(afs_http_request, afs_http_request_free)
/* The head to send to the target, or to another proxy. authorization may be NULL. The caller frees it. */
char *afs_http_request_head(const struct afs_http_request *request, bool is_for_proxy,
			    const char *authorization);

/* *ret_head is the head to pass on, which the caller frees. */
int afs_http_response_parse(struct afs_bytes input, unsigned *ret_status, char **ret_head,
			    struct afs_error *err);

/* How many of input's first bytes belong to the body; the rest must be offered again. Or -EINVAL. */
ssize_t afs_http_body_take(struct afs_http_body *body, struct afs_bytes input);
