/* What several handlers share: running in the sandbox, and the forms of their results. */
#pragma once

#include "protocol/tool.h"
#include "sandbox/exec/client.h"

/* Puts the result of afs_exec() in the tools' terms, as docs/tools.md gives them for run_command. */
void afs_tool_adopt_result(json_t *result);
/* afs_exec() for the call: it is traced and cancelled with it, and its result is adopted. */
int afs_tool_exec(const struct afs_tool_call *call, struct afs_exec_request request,
		  const struct afs_exec_streams *streams, json_t **ret, struct afs_error *err);
/* Sets *ret to "env_vars" as NAME=VALUE. */
int afs_tool_environment(const struct afs_tool_call *call, GStrv *ret, struct afs_error *err);
/* Rewords a failure to reach the sandbox, whose advice is for the command line. Returns rc. */
int afs_tool_explain(const struct afs_tool_call *call, int rc, struct afs_error *err);

/* Words the failure of a call that named point, a state of its session, if that is the cause. point may be
 * NULL. Only a call that has failed pays for reading the head. Returns -err->code. */
int afs_tool_explain_point(const struct afs_tool_call *call, const char *point, struct afs_error *err);

/* Bytes from offset of a whole that has total; one that goes on may end inside a character. */
struct afs_excerpt {
	struct afs_bytes bytes;
	uint64_t offset, total;
	bool growing;
	bool before_gap; /* the bytes that follow were not kept */
};

/* A new object that has the page under name, in the call's "encoding", with "offset", "next_offset", "size",
 * "eof" and "lossy". */
json_t *afs_tool_page(const struct afs_tool_call *call, const char *name, struct afs_excerpt page);
bool afs_tool_wants_base64(const struct afs_tool_call *call);

/* A new object with those of names, which end with NULL, that object has. */
json_t *afs_tool_pick(json_t *object, const char *const *names);

static inline bool afs_utf8_continues(char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* A string argument that may hold NUL. */
static inline struct afs_bytes afs_tool_bytes(const struct afs_tool_call *call, const char *name)
{
	return afs_bytes_at(afs_tool_text(call, name), json_string_length(json_object_get(call->args, name)));
}
