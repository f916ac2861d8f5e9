/* What a sandbox's init can send to its supervisor, and to agentfs sandbox cp. */
#include <ftw.h>
#include <signal.h>
#include <sys/stat.h>

#include "control/wire.h"
#include "fuzz.h"
#include "sandbox/audit/audit.h"
#include "sandbox/exec/client.h"
#include "sandbox/exec/service.h"
#include "sandbox/wire/copy_stream.h"
#include "sandbox/wire/wire.h"

#define TURNS 8

static void on_ready(G_GNUC_UNUSED void *arg)
{
}

static void on_lost(G_GNUC_UNUSED void *arg, const char *reason)
{
	g_assert(*reason);
}

static void on_connection(G_GNUC_UNUSED void *arg, int fd)
{
	g_assert(write(fd, "answer", strlen("answer")) > 0);
	close(fd);
}

static void turn(struct event_base *base)
{
	for (int i = 0; i < TURNS; i++)
		event_base_loop(base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
}

static struct afs_wire request_command(const char *options)
{
	g_autofree char *dir = g_build_filename(fuzz_directory(), AFS_EXEC_SOCKET_DIR, NULL);
	struct afs_wire client = { .fd = afs_control_socket(dir, false), .size_max = UINT32_MAX };

	afs_wire_put(&client, (struct afs_frame){
				      .type = AFS_FRAME_OPTIONS, .size = strlen(options), .data = options });
	afs_wire_put_start(&client, 0,
			   &(struct afs_start){ .workdir = "", .argv = (char *[]){ "cat", NULL } });
	afs_wire_put(&client,
		     (struct afs_frame){ .type = AFS_FRAME_DATA, .size = strlen("input"), .data = "input" });
	g_assert_cmpint(afs_wire_flush(&client), ==, 0);
	return client;
}

static void expect_one_result(struct afs_wire *client)
{
	struct afs_frame frame;
	int results = 0;

	while (afs_wire_fill(client) == 0)
		continue;
	while (afs_wire_take(client, &frame) > 0) {
		g_autoptr(json_t) result = json_loadb(frame.data, frame.size, JSON_ALLOW_NUL, NULL);
		json_int_t exit_code = json_integer_value(json_object_get(result, "exit_code"));

		if (frame.type != AFS_FRAME_RESULT)
			continue;
		g_assert(json_object_get(result, "id") && exit_code >= 0 && exit_code <= UINT8_MAX);
		g_assert(!json_is_true(json_object_get(result, "durable")));
		results++;
	}
	g_assert_cmpint(results, ==, 1);
	afs_wire_close(client);
}

/* Commands run on channels 1 and 2. Whatever init says, each gets one result, and with no mount it is never
 * durable. */
FUZZ_TARGET(init_wire)
{
	struct event_base *base = event_base_new();
	struct afs_exec_service *service = NULL;
	AFS_AUTO(afs_audit) *audit = NULL;
	struct afs_error err;
	int ends[2];

	signal(SIGPIPE, SIG_IGN);
	g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), ==, 0);
	g_assert_cmpint(afs_audit_open(fuzz_directory(), "s", NULL, &audit, &err), ==, 0);

	struct afs_exec_config config = { .base = base,
					  .wire_fd = ends[0],
					  .dir = fuzz_directory(),
					  .state_dir = fuzz_directory(),
					  .session = "s",
					  .mount_control_dir = fuzz_directory(),
					  .audit = audit,
					  .workdir = "/",
					  .proxy_port = 1,
					  .on_ready = on_ready,
					  .on_lost = on_lost,
					  .on_connection = on_connection };

	g_assert_cmpint(afs_exec_service_new(&config, &service, &err), ==, 0);

	struct afs_wire attached =
		request_command("{\"timeout_ms\":0,\"commit_wait_ms\":0,\"detach\":false,\"streams\":true}");
	struct afs_wire detached =
		request_command("{\"timeout_ms\":0,\"commit_wait_ms\":0,\"detach\":true,\"streams\":false}");

	turn(base);
	g_assert(write(ends[1], input.data, MIN(input.size, AFS_WIRE_CHUNK / 4)) >= 0);
	turn(base);
	afs_exec_service_free(service);
	expect_one_result(&attached);
	expect_one_result(&detached);
	close(ends[1]);
	event_base_free(base);
}

FUZZ_TARGET(wire_start)
{
	struct afs_frame frame = { .size = MIN(input.size, AFS_WIRE_START_MAX), .data = input.data }, again;
	g_autofree struct afs_start *start = afs_start_parse(&frame);
	struct afs_wire wire = { .fd = -1, .size_max = AFS_WIRE_START_MAX };

	if (!start)
		return;
	g_assert_cmpint(afs_wire_put_start(&wire, 1, start), ==, 0);
	wire.in = wire.out;
	wire.out = (struct afs_queue){ 0 };
	g_assert_cmpint(afs_wire_take(&wire, &again), ==, 1);
	g_assert_cmpmem(again.data, again.size, frame.data, frame.size);
	afs_wire_close(&wire);
}

static int check_stays_inside(const char *path, const struct stat *st, G_GNUC_UNUSED int type,
			      struct FTW *place)
{
	g_autofree char *copy = g_build_filename(fuzz_directory(), "copy", NULL);
	g_autofree char *resolved = realpath(path, NULL);

	g_assert(place->level == 0 || g_str_has_prefix(resolved ?: path, copy));
	g_assert(S_ISLNK(st->st_mode) || !(st->st_mode & (S_ISUID | S_ISGID | S_IWGRP | S_IWOTH)));
	return 0;
}

FUZZ_TARGET(copy_stream)
{
	struct afs_copy copy = { .stream = fmemopen((void *)input.data, input.size, "r"), .cautious = true };
	struct afs_error err;

	if (!copy.stream)
		return;
	afs_copy_receive(&copy, fuzz_directory(), "copy", &err);
	fclose(copy.stream);
	nftw(fuzz_directory(), check_stays_inside, 1, FTW_PHYS);
}
