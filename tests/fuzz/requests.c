/* What a client can send to agentfs serve and agentfs mcp. No call is run. */
#include <sys/mman.h>

#include "base/io.h"
#include "fuzz.h"
#include "protocol/server.h"

#define LINE_BYTES_MAX 2048

static const struct afs_versions *built_in_versions(void)
{
	static struct afs_versions *versions;
	struct afs_error err;

	if (!versions)
		g_assert_cmpint(afs_versions_load(&(struct afs_settings)AFS_SETTINGS_INIT, &versions, &err),
				==, 0);
	return versions;
}

static int file_of(struct afs_bytes content)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC);

	g_assert_cmpint(afs_pwrite_all(fd, content, 0), ==, 0);
	return fd;
}

/* A call that passes is complete, so it passes again unchanged. Any other gets an answer that can be sent. */
static bool check_call(G_GNUC_UNUSED void *arg, const struct afs_message *message,
		       G_GNUC_UNUSED size_t line_number)
{
	const struct afs_protocol *version = built_in_versions()->preferred;
	struct afs_request request;
	struct afs_error err;

	g_assert(message->bytes <= LINE_BYTES_MAX + !message->body);
	if (afs_serve_parse(message, &request, &err) < 0 ||
	    afs_protocol_check(version, request.tool, request.args, request.bytes, &err) < 0) {
		g_autoptr(json_t) answer = afs_serve_interface.answer(message->body, NULL, &err);
		g_autofree char *line = json_dumps(answer, JSON_COMPACT);

		g_assert(*err.msg && line && !strchr(line, '\n'));
		return true;
	}

	g_autoptr(json_t) again = json_deep_copy(request.args);

	g_assert_cmpint(afs_protocol_check(version, request.tool, again, request.bytes, &err), ==, 0);
	g_assert(json_equal(again, request.args));
	g_assert(afs_request_sandbox(&request) || !json_object_get(again, "sandbox_id"));
	return true;
}

FUZZ_TARGET(tool_calls)
{
	AFS_AUTO_FD int fd = file_of(input);
	struct afs_error err;

	g_assert_cmpint(afs_messages_read(fd, LINE_BYTES_MAX, check_call, NULL, &err), ==, 0);
}

static void receive_unless_call(struct afs_server *server, const struct afs_message *message)
{
	const json_t *params = json_object_get(message->body, "params");

	if (!afs_message_text(params, "name"))
		afs_mcp_interface.receive(server, message);
}

static bool check_response(G_GNUC_UNUSED void *arg, const struct afs_message *message,
			   G_GNUC_UNUSED size_t line_number)
{
	g_assert(message->id);
	g_assert(!json_object_get(message->body, "result") != !json_object_get(message->body, "error"));
	return true;
}

FUZZ_TARGET(mcp_messages)
{
	struct afs_dispatcher dispatcher = { .ceiling = &(struct afs_ceiling){ 0 },
					     .versions = built_in_versions() };
	AFS_AUTO_FD int input_fd = file_of(input);
	AFS_AUTO_FD int output_fd = file_of(afs_bytes_of_text(""));
	struct afs_error err;

	g_assert_cmpint(afs_server_run(&dispatcher, &(struct afs_interface){ .receive = receive_unless_call },
				       input_fd, output_fd, &err),
			==, 0);
	lseek(output_fd, 0, SEEK_SET);
	g_assert_cmpint(afs_messages_read(output_fd, 16 * AFS_MIB, check_response, NULL, &err), ==, 0);
}
