#include "sandbox/egress/http_message.h"

#define CRLF "\r\n"
#define TOKEN_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!#$%&'*+-.^_`|~"
#define METHOD_LENGTH_MAX 20
#define CONNECTION_OPTIONS_MAX 32
#define CHUNK_LINE_BYTES_MAX 256
#define CHUNK_DIGITS_MAX 15

static bool is_token(const char *text, size_t length)
{
	return length > 0 && strspn(text, TOKEN_CHARACTERS) == length;
}

static bool has_control(const uint8_t *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (g_ascii_iscntrl(text[i]) && text[i] != '\t')
			return true;
	return false;
}

/* Returns as the parsers do. Each of *ret_lines but the first is NAME:VALUE. */
static int split_head(struct afs_bytes input, char ***ret_lines, struct afs_error *err)
{
	size_t limit = MIN(input.size, AFS_HTTP_HEAD_BYTES_MAX), at = 0;
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();

	while (at < limit) {
		const uint8_t *start = input.data + at, *end = memchr(start, '\n', limit - at);

		if (!end)
			break;
		if (end == start || end[-1] != '\r' || has_control(start, end - start - 1))
			return afs_fail(err, EINVAL,
					"a line has a control character, or does not end in CRLF");

		g_autofree char *line = g_strndup((const char *)start, end - start - 1);
		bool is_first = at == 0;

		at = end + 1 - input.data;
		if (!is_first && !*line) {
			*ret_lines = g_strv_builder_end(lines);
			return (int)at;
		}
		if (!is_first && (!strchr(line, ':') || !is_token(line, strcspn(line, ":"))))
			return afs_fail(err, EINVAL, "a header is not NAME: VALUE");
		g_strv_builder_add(lines, line);
	}
	return limit < AFS_HTTP_HEAD_BYTES_MAX ? 0 : afs_fail(err, EINVAL, "the headers are over 32 KiB");
}

static bool is_field(const char *line, const char *name)
{
	size_t length = strlen(name);

	return g_ascii_strncasecmp(line, name, length) == 0 && line[length] == ':';
}

static bool is_any_field(const char *line, const char *const *names)
{
	while (*names && !is_field(line, *names))
		names++;
	return *names;
}

static char *value_of(const char *line)
{
	return g_strstrip(g_strdup(strchr(line, ':') + 1));
}

/* Appends the fields that are not for one hop alone. The body passes as it is, so its framing must too. */
static int copy_fields(char **fields, GString *to, struct afs_error *err)
{
	static const char *const framing[] = { "content-length", "transfer-encoding", NULL };
	static const char *const one_hop[] = { "connection",
					       "host",
					       "keep-alive",
					       "proxy-authenticate",
					       "proxy-authorization",
					       "proxy-connection",
					       "te",
					       "upgrade",
					       NULL };
	g_autoptr(GString) listed = g_string_new(NULL);

	for (char **field = fields; *field; field++)
		if (is_field(*field, "connection"))
			g_string_append_printf(listed, "%s,", strchr(*field, ':') + 1);

	g_auto(GStrv) options = g_strsplit(listed->str, ",", -1);

	if (g_strv_length(options) > CONNECTION_OPTIONS_MAX)
		return afs_fail(err, EINVAL, "Connection lists too many headers");
	for (char **option = options; *option; option++)
		g_strstrip(*option);
	for (char **field = fields; *field; field++)
		if (is_any_field(*field, framing) ||
		    (!is_any_field(*field, one_hop) && !is_any_field(*field, (const char *const *)options)))
			g_string_append_printf(to, "%s" CRLF, *field);
	return 0;
}

static int find_framing(char **fields, struct afs_http_request *request, struct afs_error *err)
{
	struct afs_http_body *body = &request->body;
	bool is_framed = false;

	for (char **field = fields; *field; field++) {
		bool is_length = is_field(*field, "content-length");

		if (!is_length && !is_field(*field, "transfer-encoding"))
			continue;

		g_autofree char *value = value_of(*field);

		if (is_framed)
			return afs_fail(err, EINVAL, "the body's length is given twice");
		is_framed = true;
		if (is_length && g_ascii_string_to_unsigned(value, 10, 0, INT64_MAX, &body->left_bytes, NULL))
			body->state = body->left_bytes ? AFS_BODY_SIZED : AFS_BODY_DONE;
		else if (!is_length && g_ascii_strcasecmp(value, "chunked") == 0 &&
			 g_str_equal(request->version, "HTTP/1.1"))
			body->state = AFS_BODY_CHUNK_SIZE;
		else
			return afs_fail(err, EINVAL, "the body's length is neither a number nor chunked");
	}
	return 0;
}

static int parse_url(const char *url, struct afs_http_request *request, struct afs_error *err)
{
	if (g_ascii_strncasecmp(url, "http://", strlen("http://")) != 0)
		return afs_fail(err, EINVAL, "this is a proxy: ask for a whole http:// URL, or use CONNECT");

	const char *authority = url + strlen("http://"), *path = authority + strcspn(authority, "/?");

	if (!afs_target_parse(afs_bytes_at(authority, path - authority), &request->target))
		return afs_fail(err, EINVAL, "the URL's host is not a plain name or address");
	request->target.port = request->target.port ?: AFS_PORT_HTTP;
	request->path = g_strconcat(*path == '/' ? "" : "/", path, NULL);
	return 0;
}

static int parse_request_line(const char *line, struct afs_http_request *request, struct afs_error *err)
{
	g_auto(GStrv) words = g_strsplit_set(line, " \t", 4);

	if (g_strv_length(words) != 3 || !is_token(words[0], strlen(words[0])) ||
	    strlen(words[0]) > METHOD_LENGTH_MAX ||
	    (!g_str_equal(words[2], "HTTP/1.0") && !g_str_equal(words[2], "HTTP/1.1")))
		return afs_fail(err, EINVAL, "not an HTTP/1 request");
	request->method = g_strdup(words[0]);
	request->version = g_strdup(words[2]);
	request->is_tunnel = g_ascii_strcasecmp(words[0], "CONNECT") == 0;
	if (!request->is_tunnel)
		return parse_url(words[1], request, err);
	if (!afs_target_parse(afs_bytes_of_text(words[1]), &request->target) || !request->target.port)
		return afs_fail(err, EINVAL, "CONNECT needs a plain name or address, and a port");
	return 0;
}

int afs_http_request_parse(struct afs_bytes input, struct afs_http_request **ret, struct afs_error *err)
{
	g_auto(GStrv) lines = NULL;
	int size = split_head(input, &lines, err);

	if (size <= 0)
		return size;

	AFS_AUTO(afs_http_request) *request = g_new0(struct afs_http_request, 1);

	request->fields = g_string_new(NULL);
	if (parse_request_line(lines[0], request, err) < 0)
		return afs_error_result(err);
	if (!request->is_tunnel &&
	    (find_framing(lines + 1, request, err) < 0 || copy_fields(lines + 1, request->fields, err) < 0))
		return afs_error_result(err);
	*ret = g_steal_pointer(&request);
	return size;
}

void afs_http_request_free(struct afs_http_request *request)
{
	if (!request)
		return;
	g_free(request->method);
	g_free(request->path);
	g_free(request->version);
	g_string_free(request->fields, TRUE);
	g_free(request);
}

char *afs_http_request_head(const struct afs_http_request *request, bool is_for_proxy,
			    const char *authorization)
{
	g_autoptr(GString) host = g_string_new(request->target.host);
	GString *head = g_string_new(NULL);

	if (request->is_tunnel || request->target.port != AFS_PORT_HTTP)
		g_string_append_printf(host, ":%u", request->target.port);
	if (request->is_tunnel)
		g_string_printf(head, "CONNECT %s HTTP/1.1" CRLF, host->str);
	else if (is_for_proxy)
		g_string_printf(head, "%s http://%s%s %s" CRLF, request->method, host->str, request->path,
				request->version);
	else
		g_string_printf(head, "%s %s %s" CRLF, request->method, request->path, request->version);
	g_string_append_printf(head, "Host: %s" CRLF "%s", host->str, request->fields->str);
	if (is_for_proxy && authorization)
		g_string_append_printf(head, "Proxy-Authorization: %s" CRLF, authorization);
	g_string_append(head, request->is_tunnel ? CRLF : "Connection: close" CRLF CRLF);
	return g_string_free(head, FALSE);
}

int afs_http_response_parse(struct afs_bytes input, unsigned *ret_status, char **ret_head,
			    struct afs_error *err)
{
	g_auto(GStrv) lines = NULL;
	int size = split_head(input, &lines, err);

	if (size <= 0)
		return size;

	g_auto(GStrv) words = g_strsplit(lines[0], " ", 3);
	g_autoptr(GString) head = g_string_new(lines[0]);
	unsigned status = 0;

	if (g_strv_length(words) < 2 || !g_str_has_prefix(words[0], "HTTP/1.") ||
	    !afs_decimal_parse(words[1], 100, 999, &status))
		return afs_fail(err, EINVAL, "not an HTTP/1 response");
	if (copy_fields(lines + 1, g_string_append(head, CRLF), err) < 0)
		return afs_error_result(err);
	*ret_status = status;
	*ret_head = g_strconcat(head->str, status < 200 ? "" : "Connection: close" CRLF, CRLF, NULL);
	return size;
}

/* One line of a chunked body, without its CRLF. Trailers are refused, since they could carry a Host. */
static bool take_line(struct afs_http_body *body, const uint8_t *line, size_t length)
{
	size_t digits = 0;

	if (body->state != AFS_BODY_CHUNK_SIZE) {
		body->state = body->state == AFS_BODY_CHUNK_END ? AFS_BODY_CHUNK_SIZE : AFS_BODY_DONE;
		return length == 0;
	}
	for (; digits < MIN(length, CHUNK_DIGITS_MAX) && g_ascii_isxdigit(line[digits]); digits++)
		body->left_bytes = body->left_bytes * 16 + (unsigned)g_ascii_xdigit_value((char)line[digits]);
	body->state = body->left_bytes ? AFS_BODY_CHUNK : AFS_BODY_LAST_LINE;
	return digits > 0 && (digits == length || (line[digits] == ';' && !has_control(line, length)));
}

ssize_t afs_http_body_take(struct afs_http_body *body, struct afs_bytes input)
{
	size_t at = 0;

	while (at < input.size && body->state != AFS_BODY_DONE) {
		size_t available = input.size - at;

		if (body->state == AFS_BODY_SIZED || body->state == AFS_BODY_CHUNK) {
			size_t taken = MIN(available, body->left_bytes);

			at += taken;
			body->left_bytes -= taken;
			if (body->left_bytes == 0)
				body->state =
					body->state == AFS_BODY_SIZED ? AFS_BODY_DONE : AFS_BODY_CHUNK_END;
			continue;
		}

		const uint8_t *line = input.data + at,
			      *end = memchr(line, '\n', MIN(available, CHUNK_LINE_BYTES_MAX));

		if (!end && available < CHUNK_LINE_BYTES_MAX)
			break;
		if (!end || end == line || end[-1] != '\r' || !take_line(body, line, end - line - 1))
			return -EINVAL;
		at = end + 1 - input.data;
	}
	return (ssize_t)at;
}
