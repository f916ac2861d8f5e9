#include "protocol/results.h"

#include "workspace/history.h"
#include "workspace/log.h"

enum {
	CHARACTER_BYTES_MAX = 4
};

static void rename_member(json_t *object, const char *from, const char *to)
{
	json_object_set(object, to, json_object_get(object, from));
	json_object_del(object, from);
}

void afs_tool_adopt_result(json_t *result)
{
	const char *id = afs_json_string(result, "id");

	json_object_set_new(result, "undo", json_sprintf(AFS_HISTORY_BEFORE "%s", id));
	rename_member(result, "id", "command_id");
	rename_member(result, "session", "sandbox_id");
	rename_member(result, "detached", "background");
	json_object_del(result, "store");
	/* A command that has only started must not seem to have succeeded. */
	if (json_is_true(json_object_get(result, "background")))
		json_object_del(result, "exit_code");
}

int afs_tool_environment(const struct afs_tool_call *call, GStrv *ret, struct afs_error *err)
{
	g_autoptr(GStrvBuilder) variables = g_strv_builder_new();
	const char *name = NULL;
	json_t *value = NULL;

	json_object_foreach(json_object_get(call->args, "env_vars"), name, value)
	{
		g_autofree char *variable = g_strconcat(name, "=", json_string_value(value), NULL);

		if (!*name || strchr(name, '='))
			return afs_fail(err, EINVAL, "env_vars: a name cannot be empty or hold '='");
		g_strv_builder_add(variables, variable);
	}
	*ret = g_strv_builder_end(variables);
	return 0;
}

int afs_tool_explain(const struct afs_tool_call *call, int rc, struct afs_error *err)
{
	if (rc == -ECONNREFUSED)
		return afs_fail(err, ECONNREFUSED,
				"no sandbox %s is running: sandbox_create starts it, with any files that it "
				"had, and sandbox_list shows the others",
				call->sandbox_id);
	return rc;
}

int afs_tool_explain_point(const struct afs_tool_call *call, const char *point, struct afs_error *err)
{
	AFS_AUTO_HEAD head = { 0 };
	struct afs_error ignored;

	if (!point || err->code != ENOENT ||
	    afs_head_read_existing(call->host->store, call->sandbox_id, &head, &ignored) < 0 ||
	    afs_history_find(head.commit, point))
		return afs_error_result(err);
	if (g_str_has_prefix(point, AFS_HISTORY_BEFORE) || g_str_has_prefix(point, AFS_HISTORY_AFTER))
		return afs_fail(err, ENOENT,
				"command %s changed no file, or is not among the last %d that did: history "
				"lists the states that are kept",
				strchr(point, ':') + 1, AFS_HISTORY_LABELLED - 1);
	return afs_fail(err, ENOENT, "%s has no snapshot or commit \"%s\": history lists those it has",
			call->sandbox_id, point);
}

int afs_tool_exec(const struct afs_tool_call *call, struct afs_exec_request request,
		  const struct afs_exec_streams *streams, json_t **ret, struct afs_error *err)
{
	request.traceparent = call->traceparent;
	request.cancel_fd = &call->cancel_fd;

	int rc = afs_exec(call->sandbox_dir, &request, streams, ret, err);

	if (rc == -EBUSY)
		return afs_fail(err, EBUSY, "sandbox %s is paused: call sandbox_resume", call->sandbox_id);
	if (rc == 0)
		afs_tool_adopt_result(*ret);
	return afs_tool_explain(call, rc, err);
}

bool afs_tool_wants_base64(const struct afs_tool_call *call)
{
	return g_strcmp0(afs_tool_text(call, "encoding"), "base64") == 0;
}

/* How many bytes at the end only begin a character. */
static size_t unfinished_bytes(struct afs_bytes bytes)
{
	for (size_t count = 1; count < CHARACTER_BYTES_MAX && count <= bytes.size; count++) {
		const char *start = (const char *)bytes.data + bytes.size - count;

		if (!afs_utf8_continues(*start))
			return *start && g_utf8_get_char_validated(start, (gssize)count) == (gunichar)-2
				       ? count
				       : 0;
	}
	return 0;
}

json_t *afs_tool_page(const struct afs_tool_call *call, const char *name, struct afs_excerpt page)
{
	bool base64 = afs_tool_wants_base64(call);
	const char *data = page.bytes.size ? (const char *)page.bytes.data : "";
	size_t size = page.bytes.size;

	if (!base64 && !page.before_gap && (page.growing || page.offset + size < page.total))
		size -= unfinished_bytes(page.bytes);

	uint64_t next = MIN(page.offset + size, page.total);
	g_autofree char *text =
		base64 ? g_base64_encode((const guchar *)data, size) : g_utf8_make_valid(data, (gssize)size);

	return json_pack("{s:s, s:s, s:I, s:I, s:I, s:b, s:b}", name, text, "encoding",
			 base64 ? "base64" : "utf-8", "offset", (json_int_t)MIN(page.offset, page.total),
			 "next_offset", (json_int_t)next, "size", (json_int_t)page.total, "eof",
			 next == page.total && !page.growing, "lossy",
			 !base64 && !g_utf8_validate_len(data, size, NULL));
}

json_t *afs_tool_pick(json_t *object, const char *const *names)
{
	json_t *picked = json_object();

	for (; *names; names++)
		json_object_set(picked, *names, json_object_get(object, *names));
	return picked;
}
