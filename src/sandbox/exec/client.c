#include "sandbox/exec/client.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/ttydefaults.h>

#include "control/wire.h"
#include "sandbox/wire/wire.h"

/* The capped output, if JSON escapes every byte of it. */
#define RESULT_BYTES_MAX (16 * AFS_MIB)
/* A terminal has no end but its key, which after an unfinished line must be typed twice. */
static const char end_keys[] = { CEOF, CEOF };

struct call {
	struct afs_wire wire;
	struct afs_exec_streams streams;
	struct afs_bytes input; /* what is left of the request's */
	bool input_open, in_mid_line, terminal, interrupted;
	uint32_t unacknowledged;
	int cancel_fd;
	json_t *result;
};

static void call_clear(struct call *call)
{
	afs_wire_close(&call->wire);
	json_decref(call->result);
}

bool afs_traceparent_is_valid(const char *text)
{
	return g_regex_match_simple(
		"^(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$", text,
		G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0);
}

static int check_request(const struct afs_exec_request *request, struct afs_error *err)
{
	if (!request->argv || !request->argv[0] || !*request->argv[0])
		return afs_fail(err, EINVAL, "there is no command to run");
	if (request->timeout_ms < 0 || request->commit_wait_ms < 0)
		return afs_fail(err, EINVAL, "a time limit cannot be negative");
	if (request->traceparent && !afs_traceparent_is_valid(request->traceparent))
		return afs_fail(
			err, EINVAL,
			"a traceparent is 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 lower-case hex digits");
	for (char *const *variable = request->environment; variable && *variable; variable++)
		if (**variable == '=' || !strchr(*variable, '='))
			return afs_fail(err, EINVAL, "a variable must be NAME=VALUE");
	return 0;
}

static void say(struct call *call, enum afs_frame_type type, uint32_t value)
{
	afs_wire_put(&call->wire, (struct afs_frame){ .type = type, .value = value });
}

static uint32_t window_size(uint16_t rows, uint16_t columns)
{
	return (uint32_t)rows << 16 | columns;
}

static int put_request(struct call *call, const struct afs_exec_request *request, struct afs_error *err)
{
	g_autoptr(json_t) options = json_pack(
		"{s:I, s:I, s:s*, s:b, s:b}", "timeout_ms", (json_int_t)request->timeout_ms, "commit_wait_ms",
		(json_int_t)request->commit_wait_ms, "traceparent", request->traceparent, "detach",
		request->detach, "streams", call->streams.output_fd >= 0);
	g_autofree char *text = json_dumps(options, JSON_COMPACT);
	struct afs_start start = {
		.flags = (call->input_open ? AFS_START_INPUT : 0) |
			 (request->terminal ? AFS_START_TERMINAL : 0) |
			 (request->offline ? AFS_START_OFFLINE : 0) |
			 (request->builtin ? AFS_START_BUILTIN : 0),
		.window_size = window_size(request->rows ?: 24, request->columns ?: 80),
		.workdir = request->workdir ?: "",
		.argv = request->argv,
		.environment = request->environment,
	};

	if (request->detach && call->input_open)
		return afs_fail(err, EINVAL, "a detached command takes no input");
	afs_wire_put(&call->wire, (struct afs_frame){ .type = AFS_FRAME_OPTIONS,
						      .size = (uint32_t)strlen(text),
						      .data = text });
	return afs_wire_put_start(&call->wire, 0, &start) < 0 ? afs_fail(err, E2BIG, AFS_EXEC_TOO_LONG) : 0;
}

static size_t input_room(const struct call *call)
{
	return call->input_open
		       ? MIN(AFS_WIRE_CHUNK, AFS_WIRE_WINDOW - sizeof(end_keys) - call->unacknowledged)
		       : 0;
}

static void put_data(struct call *call, const char *data, size_t size)
{
	afs_wire_put(&call->wire, (struct afs_frame){ .type = AFS_FRAME_DATA, .size = size, .data = data });
	call->unacknowledged += (uint32_t)size;
	call->in_mid_line = data[size - 1] != '\n';
}

/* No bytes are the end. */
static void put_input(struct call *call, const void *data, size_t size)
{
	if (size > 0) {
		put_data(call, data, size);
		return;
	}
	if (call->terminal)
		put_data(call, end_keys, 1 + call->in_mid_line);
	say(call, AFS_FRAME_END, 0);
	call->input_open = false;
}

static void put_given_input(struct call *call)
{
	while (call->streams.input_fd < 0 && input_room(call)) {
		size_t size = MIN(call->input.size, input_room(call));

		put_input(call, call->input.data, size);
		call->input = afs_bytes_at(call->input.data + size, call->input.size - size);
	}
}

static int read_input(struct call *call, struct afs_error *err)
{
	char chunk[AFS_WIRE_CHUNK];
	ssize_t n = read(call->streams.input_fd, chunk, input_room(call));

	if (n >= 0)
		put_input(call, chunk, (size_t)n);
	return n < 0 && errno != EAGAIN && errno != EINTR ? afs_fail_errno(err, "read the command's input")
							  : 0;
}

static void pass_signal(struct call *call)
{
	struct signalfd_siginfo info;
	struct winsize size;

	if (read(call->streams.signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo != SIGWINCH) {
		say(call, call->interrupted ? AFS_FRAME_KILL : AFS_FRAME_SIGNAL, info.ssi_signo);
		call->interrupted = true;
	} else if (ioctl(call->streams.output_fd, TIOCGWINSZ, &size) == 0) {
		say(call, AFS_FRAME_RESIZE, window_size(size.ws_row, size.ws_col));
	}
}

static int write_output(int fd, const struct afs_frame *frame, struct afs_error *err)
{
	for (size_t done = 0; fd >= 0 && done < frame->size;) {
		ssize_t n = write(fd, (const char *)frame->data + done, frame->size - done);

		if (n >= 0)
			done += (size_t)n;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return afs_fail_errno(err, "write the command's output");
	}
	return 0;
}

static int refuse_answer(struct afs_error *err)
{
	return afs_fail(err, EBADMSG,
			"the sandbox was made by another version of agentfs: remove it and make it again");
}

static int hear(struct call *call, const struct afs_frame *frame, struct afs_error *err)
{
	if (frame->type == AFS_FRAME_DATA)
		return write_output(frame->value ? call->streams.error_fd : call->streams.output_fd, frame,
				    err);
	if (frame->type == AFS_FRAME_ACK) {
		call->unacknowledged -= frame->value;
		return 0;
	}
	call->result = json_loadb(frame->data, frame->size, JSON_ALLOW_NUL, NULL);
	if (frame->type != AFS_FRAME_RESULT || !call->result)
		return refuse_answer(err);
	return afs_control_check(call->result, err);
}

static int read_wire(struct call *call, struct afs_error *err)
{
	struct afs_frame frame;
	int rc = 0;

	if (afs_wire_fill(&call->wire) < 0)
		return afs_fail(err, ECONNRESET, "the sandbox ended before it gave a result");
	while (!call->result && (rc = afs_wire_take(&call->wire, &frame)) > 0)
		if (hear(call, &frame, err) < 0)
			return afs_error_result(err);
	return rc < 0 ? refuse_answer(err) : 0;
}

static int take_turn(struct call *call, struct afs_error *err)
{
	put_given_input(call);
	/* If this fails, reading says why. */
	afs_wire_flush(&call->wire);

	struct pollfd polled[] = {
		{ call->wire.fd, call->wire.out.size ? POLLIN | POLLOUT : POLLIN, 0 },
		{ input_room(call) ? call->streams.input_fd : -1, POLLIN, 0 },
		{ call->streams.signal_fd, POLLIN, 0 },
		{ call->cancel_fd, POLLIN, 0 },
	};

	if (TEMP_FAILURE_RETRY(poll(polled, G_N_ELEMENTS(polled), -1)) < 0)
		return afs_fail_errno(err, "wait for the sandbox");
	if (polled[3].revents) {
		say(call, AFS_FRAME_KILL, 0);
		call->cancel_fd = -1;
	}
	if (polled[2].revents)
		pass_signal(call);
	if (polled[1].revents && read_input(call, err) < 0)
		return afs_error_result(err);
	return polled[0].revents & ~POLLOUT ? read_wire(call, err) : 0;
}

static int connect_to(const char *dir, struct afs_error *err)
{
	g_autofree char *socket_dir = g_build_filename(dir, AFS_EXEC_SOCKET_DIR, NULL);
	int fd = afs_control_socket(socket_dir, false);

	if (fd >= 0) {
		fcntl(fd, F_SETFL, O_NONBLOCK);
		return fd;
	}

	g_autofree char *id = g_path_get_basename(dir);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return afs_fail(err, ECONNREFUSED,
				"no sandbox %s is running: start it with 'agentfs sandbox create %s'", id,
				id);
	return afs_fail(err, -fd, "cannot reach the sandbox %s: %s", id, g_strerror(-fd));
}

int afs_exec(const char *dir, const struct afs_exec_request *request, const struct afs_exec_streams *streams,
	     json_t **ret, struct afs_error *err)
{
	__attribute__((cleanup(call_clear))) struct call call = {
		.wire = { .fd = -1, .size_max = RESULT_BYTES_MAX },
		.streams = streams ? *streams : (struct afs_exec_streams){ -1, -1, -1, -1 },
		.input = request->input,
		.terminal = request->terminal,
		.cancel_fd = request->cancel_fd ? *request->cancel_fd : -1,
	};

	call.input_open = call.streams.input_fd >= 0 || call.input.size > 0;
	if (check_request(request, err) < 0 || put_request(&call, request, err) < 0)
		return afs_error_result(err);
	call.wire.fd = connect_to(dir, err);
	if (call.wire.fd < 0)
		return afs_error_result(err);
	while (!call.result)
		if (take_turn(&call, err) < 0)
			return afs_error_result(err);
	*ret = g_steal_pointer(&call.result);
	return 0;
}
