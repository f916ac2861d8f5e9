/* The Model Context Protocol. A request of the current revision names it in its _meta; the older ones start
 * with a handshake instead. */
#include "protocol/server.h"

#define META "io.modelcontextprotocol/"
#define REVISION "2026-07-28"
#define LIST_TTL_MS 3600000

enum {
	PARSE_ERROR = -32700,
	INVALID_REQUEST = -32600,
	METHOD_NOT_FOUND = -32601,
	INVALID_PARAMS = -32602,
	UNSUPPORTED_REVISION = -32022,
};

/* Newest first. */
static const char *const handshake_revisions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05",
						   NULL };

/* A process has one client, and only the reading thread uses this. */
static bool has_shaken_hands;

static json_t *meta_of(const json_t *body)
{
	return json_object_get(json_object_get(body, "params"), "_meta");
}

static bool is_current(const json_t *body)
{
	return json_object_get(meta_of(body), META "protocolVersion");
}

static json_t *server_info(void)
{
	return json_pack("{s:s, s:s}", "name", PACKAGE_NAME, "version", PACKAGE_VERSION);
}

static json_t *instructions(const struct afs_server *server)
{
	return json_sprintf("Start with sandbox_create, and pass its sandbox_id to the other tools. Files "
			    "in " AFS_SANDBOX_WORKDIR
			    " are saved after each call, outlive the sandbox, and can be compared "
			    "with diff and restored with rollback. timeout_seconds may be at most %d.",
			    (int)MIN(afs_server_dispatcher(server)->ceiling->timeout_max_ms / 1000, INT_MAX));
}

static bool is_id(const json_t *id)
{
	return json_is_string(id) || json_is_integer(id);
}

/* Takes over data, which may be NULL. */
static json_t *failure(json_t *id, int code, const char *message, json_t *data)
{
	return json_pack("{s:s, s:O?, s:{s:i, s:o, s:o*}}", "jsonrpc", "2.0", "id", is_id(id) ? id : NULL,
			 "error", "code", code, "message", afs_json_text(message), "data", data);
}

/* Takes over result. */
static json_t *success(const json_t *body, json_t *result)
{
	if (is_current(body))
		json_object_update_new(result, json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
							 META "serverInfo", server_info()));
	return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", json_object_get(body, "id"), "result",
			 result);
}

static json_t *cacheable(const json_t *body, json_t *result)
{
	if (is_current(body))
		json_object_update_new(
			result, json_pack("{s:i, s:s}", "ttlMs", LIST_TTL_MS, "cacheScope", "private"));
	return success(body, result);
}

static json_t *answer(const json_t *body, json_t *result, const struct afs_error *err)
{
	if (err && err->code == ENOSYS)
		return failure(json_object_get(body, "id"), INVALID_PARAMS, err->msg, NULL);

	g_autoptr(json_t) content =
		err ? json_pack("{s:o}", "error", afs_refusal_json(err)) : json_incref(result);
	g_autofree char *text = json_dumps(content, JSON_COMPACT | JSON_REAL_PRECISION(15));

	return success(body,
		       json_pack("{s:[{s:s, s:o}], s:O, s:b}", "content", "type", "text", "text",
				 afs_json_text(text), "structuredContent", content, "isError", err != NULL));
}

/* The methods return their answer, or NULL if it comes later. */

static json_t *initialize(struct afs_server *server, const struct afs_message *message)
{
	const char *wanted = afs_message_text(json_object_get(message->body, "params"), "protocolVersion");

	if (!wanted)
		return failure(message->id, INVALID_PARAMS, "initialize needs a protocolVersion", NULL);
	has_shaken_hands = true;
	return success(
		message->body,
		json_pack("{s:s, s:{s:{}}, s:o, s:o}", "protocolVersion",
			  g_strv_contains(handshake_revisions, wanted) ? wanted : handshake_revisions[0],
			  "capabilities", "tools", "serverInfo", server_info(), "instructions",
			  instructions(server)));
}

static json_t *ping(G_GNUC_UNUSED struct afs_server *server, const struct afs_message *message)
{
	return success(message->body, json_object());
}

static json_t *discover(struct afs_server *server, const struct afs_message *message)
{
	return cacheable(message->body,
			 json_pack("{s:[s], s:{s:{}}, s:o}", "supportedVersions", REVISION, "capabilities",
				   "tools", "instructions", instructions(server)));
}

static json_t *list_tools(struct afs_server *server, const struct afs_message *message)
{
	return cacheable(
		message->body,
		json_pack("{s:o}", "tools",
			  json_deep_copy(afs_server_dispatcher(server)->versions->preferred->tools)));
}

static json_t *call_tool(struct afs_server *server, const struct afs_message *message)
{
	json_t *params = json_object_get(message->body, "params");
	const json_t *given = json_object_get(params, "arguments");

	if (!given || json_is_null(given))
		json_object_set_new(params, "arguments", json_object());

	struct afs_request request = { .tool = afs_message_text(params, "name"),
				       .args = json_object_get(params, "arguments"),
				       .traceparent = afs_message_text(meta_of(message->body), "traceparent"),
				       .bytes = message->bytes };

	if (!request.tool || !json_is_object(request.args))
		return failure(message->id, INVALID_PARAMS,
			       "tools/call needs a name, and an object as its arguments", NULL);
	afs_server_submit(server, message, &request);
	return NULL;
}

static const struct method {
	const char *name;
	json_t *(*run)(struct afs_server *server, const struct afs_message *message);
	enum {
		ALWAYS,
		ONLY_CURRENT,
		ONCE_AGREED
	} served;
} methods[] = {
	{ "tools/call", call_tool, ONCE_AGREED },
	{ "tools/list", list_tools, ONCE_AGREED },
	{ "server/discover", discover, ONLY_CURRENT },
	{ "initialize", initialize, ALWAYS },
	{ "ping", ping, ALWAYS },
};

static json_t *run_method(struct afs_server *server, const struct afs_message *message,
			  const struct method *method)
{
	const json_t *meta = meta_of(message->body);
	const char *revision = afs_message_text(meta, META "protocolVersion");

	if (!is_current(message->body) &&
	    (method->served == ALWAYS || (method->served == ONCE_AGREED && has_shaken_hands)))
		return method->run(server, message);
	if (revision && !g_str_equal(revision, REVISION))
		return failure(message->id, UNSUPPORTED_REVISION,
			       "unsupported protocol version; older ones start with initialize",
			       json_pack("{s:[s], s:s}", "supported", REVISION, "requested", revision));
	if (!revision || !json_is_object(json_object_get(meta, META "clientCapabilities")))
		return failure(message->id, INVALID_PARAMS,
			       "params._meta needs " META "protocolVersion and " META
			       "clientCapabilities; older revisions start with initialize",
			       NULL);
	return method->run(server, message);
}

static json_t *respond(struct afs_server *server, const struct afs_message *message)
{
	const json_t *body = message->body;
	const char *name = afs_message_text(body, "method");

	if (!body)
		return failure(message->id, message->err.code == EBADMSG ? PARSE_ERROR : INVALID_REQUEST,
			       message->err.msg, NULL);
	if (g_strcmp0(afs_message_text(body, "jsonrpc"), "2.0") != 0 || !name ||
	    (message->id && !is_id(message->id)))
		return failure(message->id, INVALID_REQUEST,
			       "a request needs \"jsonrpc\": \"2.0\", a method, and a string or an integer "
			       "as its id",
			       NULL);
	if (!message->id) {
		if (g_str_equal(name, "notifications/cancelled"))
			afs_server_cancel(server,
					  json_object_get(json_object_get(body, "params"), "requestId"));
		return NULL;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
		if (g_str_equal(methods[i].name, name))
			return run_method(server, message, &methods[i]);
	return failure(message->id, METHOD_NOT_FOUND, "no such method: this server has only tools", NULL);
}

static void receive(struct afs_server *server, const struct afs_message *message)
{
	json_t *response = respond(server, message);

	if (response)
		afs_server_send(server, response);
}

const struct afs_interface afs_mcp_interface = { .receive = receive, .answer = answer, .abandons = true };
