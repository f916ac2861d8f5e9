/* The interface of agentfs serve: see docs/protocol.md. */
#include "protocol/server.h"

#define EXAMPLE "{\"id\": 1, \"protocol_version\": \"1\", \"tool_name\": \"sandbox_list\", \"tool_args\": {}}"

int afs_serve_parse(const struct afs_message *message, struct afs_request *ret, struct afs_error *err)
{
	static const char *const texts[] = { "tool_name", "protocol_version", "traceparent", NULL };
	json_t *body = message->body;

	if (!body)
		return afs_fail(err, message->err.code, "%s", message->err.msg);
	for (void *at = json_object_iter(body); at; at = json_object_iter_next(body, at)) {
		const char *name = json_object_iter_key(at);

		if (g_strv_contains(texts, name) && !afs_message_text(body, name))
			return afs_fail(err, EPROTO, "%s must be a string, as in " EXAMPLE, name);
		if (!g_strv_contains(texts, name) && !g_str_equal(name, "id") &&
		    !g_str_equal(name, "tool_args"))
			return afs_fail(err, EPROTO, "a call has no member \"%.64s\"; it looks like " EXAMPLE,
					name);
	}
	if (!json_object_get(body, "tool_name"))
		return afs_fail(err, EPROTO, "tool_name is required, as in " EXAMPLE);
	if (!json_object_get(body, "tool_args"))
		json_object_set_new(body, "tool_args", json_object());
	if (!json_is_object(json_object_get(body, "tool_args")))
		return afs_fail(err, EPROTO, "tool_args must be an object, as in " EXAMPLE);
	*ret = (struct afs_request){ .tool = afs_message_text(body, "tool_name"),
				     .args = json_object_get(body, "tool_args"),
				     .version = afs_message_text(body, "protocol_version"),
				     .traceparent = afs_message_text(body, "traceparent"),
				     .bytes = message->bytes };
	return 0;
}

const json_t *afs_serve_cancelled_id(const struct afs_message *message)
{
	return json_object_size(message->body) == 1 ? json_object_get(message->body, "cancel") : NULL;
}

static json_t *answer_to(json_t *id, json_t *result, const struct afs_error *err)
{
	return json_pack("{s:O?, s:b, s:O*, s:o*}", "id", id, "ok", !err, "result", result, "error",
			 err ? afs_refusal_json(err) : NULL);
}

static json_t *answer(const json_t *request_body, json_t *result, const struct afs_error *err)
{
	return answer_to(json_object_get(request_body, "id"), result, err);
}

static void receive(struct afs_server *server, const struct afs_message *message)
{
	const json_t *cancelled = afs_serve_cancelled_id(message);
	struct afs_request request;
	struct afs_error err;

	if (cancelled)
		afs_server_cancel(server, cancelled);
	else if (afs_serve_parse(message, &request, &err) < 0)
		afs_server_send(server, answer_to(message->id, NULL, &err));
	else
		afs_server_submit(server, message, &request);
}

const struct afs_interface afs_serve_interface = { .receive = receive, .answer = answer };
