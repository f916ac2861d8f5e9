#include "protocol/message.h"

#include "base/bytes.h"

#define READ_BYTES (64 * AFS_KIB)
#define HELD_BYTES_PER_VALUE 256
#define ID_BYTES_MAX 1024

struct outline {
	size_t depth, values;
	const char *id; /* where the value of the outermost "id" starts, or NULL */
};

/* Measures text, valid or not, before the parser spends memory on it. */
static struct outline outline_of(const char *text, size_t size)
{
	struct outline outline = { 0 };
	const char *string = NULL;
	bool follows_id = false;
	size_t depth = 0;

	for (size_t i = 0; i < size; i++) {
		char c = text[i];

		if (string && c == '\\') {
			i++;
		} else if (string && c == '"') {
			follows_id = text + i - string == 2 && memcmp(string, "id", 2) == 0;
			string = NULL;
		} else if (string) {
			continue;
		} else if (c == '"') {
			string = text + i + 1;
		} else if (c == '{' || c == '[') {
			depth++;
			outline.depth = MAX(outline.depth, depth);
			outline.values++;
		} else if (c == '}' || c == ']') {
			depth -= depth > 0;
		} else if (c == ',') {
			outline.values++;
		} else if (c == ':' && follows_id && depth == 1 && !outline.id) {
			outline.id = text + i + 1;
		}
	}
	return outline;
}

/* So that a client can tell which of its requests was refused. */
static json_t *salvage_id(const char *start, const char *end)
{
	json_t *id = start ? json_loadb(start, MIN((size_t)(end - start), ID_BYTES_MAX),
					JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL)
			   : NULL;

	if (json_is_string(id) || json_is_integer(id))
		return id;
	json_decref(id);
	return NULL;
}

static int parse_body(struct afs_bytes line, const struct outline *outline, size_t bytes_max, json_t **ret,
		      struct afs_error *err)
{
	json_error_t problem;

	if (line.size > bytes_max)
		return afs_fail(
			err, E2BIG,
			"the request is over %zu bytes: send less at a time, as with write_file's append",
			bytes_max);
	if (outline->depth > AFS_MESSAGE_DEPTH_MAX)
		return afs_fail(err, EBADMSG, "the request is nested more than %d deep",
				AFS_MESSAGE_DEPTH_MAX);
	if (outline->values > AFS_MESSAGE_VALUES_MAX)
		return afs_fail(err, E2BIG, "the request has over %d values: send fewer at a time",
				AFS_MESSAGE_VALUES_MAX);

	g_autoptr(json_t) body =
		json_loadb((const char *)line.data, line.size,
			   JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &problem);

	if (!body)
		return afs_fail(err, EBADMSG,
				"the request is not valid JSON, at byte %d: %s. Send one object on each "
				"line, in UTF-8",
				problem.position, problem.text);
	if (!json_is_object(body))
		return afs_fail(err, EPROTO, "the request must be one JSON object");
	*ret = g_steal_pointer(&body);
	return 0;
}

struct afs_message afs_message_parse(struct afs_bytes line, size_t bytes_max)
{
	const char *text = (const char *)line.data;
	struct outline outline = outline_of(text, line.size);
	struct afs_message message = { .bytes = line.size,
				       .held_bytes = line.size + outline.values * HELD_BYTES_PER_VALUE };

	if (parse_body(line, &outline, bytes_max, &message.body, &message.err) < 0)
		message.id = salvage_id(outline.id, text + line.size);
	else
		message.id = json_incref(json_object_get(message.body, "id"));
	return message;
}

void afs_message_clear(struct afs_message *message)
{
	json_decref(message->body);
	json_decref(message->id);
}

static bool visit_line(const GString *line, size_t number, size_t bytes_max, afs_message_visit *visit,
		       void *arg)
{
	size_t start =
		number == 1 && line->len <= bytes_max ? afs_bom_size(afs_bytes_at(line->str, line->len)) : 0;

	if (start + strspn(line->str + start, " \t\r") == line->len && line->len <= bytes_max)
		return true;

	AFS_AUTO_MESSAGE message =
		afs_message_parse(afs_bytes_at(line->str + start, line->len - start), bytes_max);

	return visit(arg, &message, number);
}

int afs_messages_read(int fd, size_t bytes_max, afs_message_visit *visit, void *arg, struct afs_error *err)
{
	g_autofree char *buffer = g_malloc(READ_BYTES);
	g_autoptr(GString) line = g_string_new(NULL);
	size_t number = 1;
	ssize_t got;

	while ((got = TEMP_FAILURE_RETRY(read(fd, buffer, READ_BYTES))) > 0) {
		for (const char *at = buffer, *end = buffer + got; at < end;) {
			const char *newline = memchr(at, '\n', (size_t)(end - at));
			size_t size = (size_t)((newline ?: end) - at);

			g_string_append_len(line, at, (gssize)MIN(size, bytes_max + 1 - line->len));
			if (!newline)
				break;
			if (!visit_line(line, number++, bytes_max, visit, arg))
				return 0;
			g_string_truncate(line, 0);
			at = newline + 1;
		}
	}
	if (got < 0)
		return afs_fail_errno(err, "read requests");
	visit_line(line, number, bytes_max, visit, arg);
	return 0;
}

const char *afs_message_text(const json_t *object, const char *name)
{
	const json_t *member = json_object_get(object, name);
	const char *text = json_string_value(member);

	return text && strlen(text) == json_string_length(member) ? text : NULL;
}
