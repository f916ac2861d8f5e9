/* What a tool's handler is given. Handlers run on worker threads, those of one sandbox in turn, and never
 * print. SIGPIPE is ignored. */
#pragma once

#include "host/host.h"
#include "protocol/ceiling.h"

/* Everything is borrowed. */
struct afs_tool_call {
	/* They fit the tool's inputSchema, with its defaults filled in. An integer is a JSON integer, and a
	 * string holds no NUL unless its schema has a "contentMediaType". */
	json_t *args;
	const char *sandbox_id;  /* a valid session id; or NULL, if args has none */
	const char *sandbox_dir; /* for afs_exec(); NULL likewise */
	const char *state_dir;
	/* "timeout_seconds", which is within the ceiling; without it, the operator's default. */
	int64_t timeout_ms;
	const char *traceparent; /* valid, or NULL */
	const struct afs_ceiling *ceiling;
	const struct afs_host *host;
	struct afs_patch_windows *patches; /* the server's */
	int cancel_fd; /* readable once the caller has given up. Poll it; do not read it */
};

/* The caller owns *ret, an object. A failure's message is for a model, and its errno picks the code:
 * EINVAL invalid_argument, ENOENT not_found, ECONNREFUSED no_sandbox, EEXIST already_exists, EPERM and EACCES
 * denied, E2BIG and EFBIG too_large, EBUSY and EUSERS busy, ETIMEDOUT timeout, ECANCELED cancelled.
 *
 * The dispatcher pins the sessions that a result starts: sandbox_create's "sandbox_id", and that of each
 * member of fork's "sandboxes". */
typedef int afs_tool_handler(struct afs_tool_call *call, json_t **ret, struct afs_error *err);

/* NULL if there is none. */
afs_tool_handler *afs_tool_find(const char *name);

/* An argument, or NULL, 0 and false if it is absent. */
static inline const char *afs_tool_text(const struct afs_tool_call *call, const char *name)
{
	return afs_json_string(call->args, name);
}

static inline int64_t afs_tool_integer(const struct afs_tool_call *call, const char *name)
{
	return json_integer_value(json_object_get(call->args, name));
}

static inline bool afs_tool_flag(const struct afs_tool_call *call, const char *name)
{
	return json_is_true(json_object_get(call->args, name));
}
