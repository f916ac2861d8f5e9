/* Init's loop. The wire is its standard input, and it exits, ending the sandbox, when that closes.
 * In a pod it takes its sidecar's directory as an argument: see pod.c. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox/init/init.h"

enum {
	ACCEPT_RETRY_MS = 100,
	STOP_GRACE_MS = 5000,
};

/* The order of what is polled: these, and then the next for each channel. */
enum {
	POLL_WIRE,
	POLL_SIGNALS,
	POLL_LISTENER,
	POLL_FIXED
};
enum {
	POLL_OUTPUT,
	POLL_ERRORS,
	POLL_INPUT,
	POLL_FAILURE,
	POLL_PER_CHANNEL
};

static int signals_fd, listener_fd = -1;
static int64_t accept_after_ms;
static int64_t stop_at_ms = INT64_MAX; /* set by SIGTERM, in a pod */
static unsigned connections;
static bool has_zombies;

static int listen_on(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	listener_fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* In a pod we listen again when the sidecar restarts, while old connections linger. */
	if (listener_fd < 0 ||
	    setsockopt(listener_fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(listener_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener_fd, SOMAXCONN) < 0)
		return errno;
	return 0;
}

static void accept_connection(void)
{
	static uint32_t serial;
	int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	int copy_fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy_fd < 0) {
		accept_after_ms = init_now_ms() + ACCEPT_RETRY_MS;
		init_close(&fd);
		return;
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	while (channel_find(++serial | AFS_WIRE_CONNECTION))
		continue;

	struct channel *channel = channel_new(serial | AFS_WIRE_CONNECTION);

	channel->input_fd = fd;
	channel->output_fds[0] = copy_fd;
	connections++;
	channel_say(channel, AFS_FRAME_ACCEPT, 0);
}

static void obey_for_channel(struct channel *channel, const struct afs_frame *frame)
{
	switch (frame->type) {
	case AFS_FRAME_DATA:
		afs_queue_add(&channel->input, frame->data, frame->size);
		break;
	case AFS_FRAME_ACK:
		channel->unacknowledged -= frame->value;
		return;
	case AFS_FRAME_CLOSE:
		init_close(&channel->output_fds[0]);
		channel->unacknowledged = 0;
		channel->input_ends = true;
		break;
	case AFS_FRAME_END:
		channel->input_ends = true;
		break;
	default:
		command_control(channel, frame);
		return;
	}
	channel_write(channel);
}

static void obey(const struct afs_frame *frame)
{
	struct channel *channel = channel_find(frame->channel);

	if (frame->type == AFS_FRAME_HELLO)
		afs_wire_put(&init_wire,
			     (struct afs_frame){ .type = AFS_FRAME_READY,
						 .value = frame->value ? listen_on(frame->value) : 0 });
	else if (frame->type == AFS_FRAME_START)
		command_start(frame);
	else if (channel)
		obey_for_channel(channel, frame);
}

static _Noreturn void lose_wire(void)
{
	if (pod_argv && stop_at_ms == INT64_MAX)
		pod_start_over();
	exit(EXIT_SUCCESS);
}

static void hear_signal(void)
{
	struct signalfd_siginfo info;

	if (read(signals_fd, &info, sizeof(info)) <= 0)
		return;
	if (info.ssi_signo == SIGCHLD) {
		has_zombies = true;
	} else if (stop_at_ms == INT64_MAX) {
		stop_at_ms = init_now_ms() + STOP_GRACE_MS;
		kill(-1, SIGTERM);
	}
}

static bool is_time_to_stop(void)
{
	return stop_at_ms != INT64_MAX && (init_now_ms() >= stop_at_ms || pod_is_empty());
}

static void read_wire(void)
{
	struct afs_frame frame;
	int rc = 0;

	if (afs_wire_fill(&init_wire) < 0)
		lose_wire();
	while ((rc = afs_wire_take(&init_wire, &frame)) > 0)
		obey(&frame);
	if (rc < 0)
		errx(EXIT_FAILURE, "the supervisor sent a malformed frame");
}

static bool is_connection_done(const struct channel *channel)
{
	return channel->input_fd < 0 && !channel_has_output(channel) && channel->unacknowledged == 0;
}

/* Returns how long the loop may sleep, as poll() takes it. */
static int advance(void)
{
	int64_t due_ms = accept_after_ms > init_now_ms() ? MIN(accept_after_ms, stop_at_ms) : stop_at_ms;

	for (struct channel *channel = init_channels, *next; channel; channel = next) {
		next = channel->next;
		if (!channel_is_connection(channel)) {
			int64_t at_ms = command_advance(channel);

			due_ms = MIN(due_ms, at_ms);
		} else if (is_connection_done(channel)) {
			channel_close(channel);
			connections--;
		}
	}

	int64_t wait_ms = due_ms - init_now_ms();

	return due_ms == INT64_MAX ? -1 : (int)MAX(wait_ms, 0);
}

static void watch(struct afs_queue *polled, int fd, short events, bool wanted)
{
	afs_queue_add(polled, &(struct pollfd){ .fd = wanted ? fd : -1, .events = events },
		      sizeof(struct pollfd));
}

static void watch_all(struct afs_queue *polled)
{
	polled->size = 0;
	watch(polled, init_wire.fd, init_wire.out.size ? POLLIN | POLLOUT : POLLIN, true);
	watch(polled, signals_fd, POLLIN, true);
	watch(polled, listener_fd, POLLIN,
	      connections < AFS_WIRE_CONNECTIONS_MAX && accept_after_ms <= init_now_ms());
	for (const struct channel *channel = init_channels; channel; channel = channel->next) {
		watch(polled, channel->output_fds[0], POLLIN, channel_may_read(channel));
		watch(polled, channel->output_fds[1], POLLIN, channel_may_read(channel));
		watch(polled, channel->input_fd, POLLOUT, channel->input.size);
		watch(polled, channel->command.failure_fd, POLLIN, true);
	}
}

static void serve(const struct pollfd *polled)
{
	const struct pollfd *own = polled + POLL_FIXED;

	for (struct channel *channel = init_channels; channel;
	     channel = channel->next, own += POLL_PER_CHANNEL) {
		for (unsigned stream = 0; stream < INIT_OUTPUTS; stream++)
			if (own[POLL_OUTPUT + stream].revents)
				channel_read(channel, stream);
		/* A terminal that has hung up takes nothing, and yet does not fail. */
		if (own[POLL_INPUT].revents & POLLHUP)
			init_close(&channel->input_fd);
		if (own[POLL_INPUT].revents)
			channel_write(channel);
		if (own[POLL_FAILURE].revents)
			command_read_failure(channel);
	}
	if (polled[POLL_SIGNALS].revents)
		hear_signal();
	has_zombies = has_zombies && commands_reap();
	if (polled[POLL_LISTENER].revents)
		accept_connection();
	if (polled[POLL_WIRE].revents & ~POLLOUT)
		read_wire();
}

int main(int argc, char **argv)
{
	struct afs_queue polled = { 0 };
	sigset_t heard;

	/* Anywhere else, its signals to all processes would reach strangers. */
	if (getpid() != 1)
		errx(EXIT_FAILURE,
		     "this is the first process of a sandbox: see 'agentfs sandbox create --help'");
	close_from(STDERR_FILENO + 1);
	umask(S_IWGRP | S_IWOTH);
	sigemptyset(&heard);
	sigaddset(&heard, SIGCHLD);
	if (guard_init() < 0)
		err(EXIT_FAILURE, "cannot guard against the commands");
	if (argc > 1) {
		pod_connect(argv);
		sigaddset(&heard, SIGTERM);
	}
	signals_fd = signalfd(-1, &heard, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals_fd < 0 || fcntl(init_wire.fd, F_SETFL, O_NONBLOCK) < 0)
		err(EXIT_FAILURE, "cannot start");
	for (;;) {
		int wait_ms = advance();

		if (afs_wire_flush(&init_wire) < 0)
			lose_wire();
		if (is_time_to_stop())
			return EXIT_SUCCESS;
		watch_all(&polled);

		struct pollfd *fds = (struct pollfd *)polled.data;

		if (poll(fds, polled.size / sizeof(*fds), has_zombies ? 0 : wait_ms) >= 0)
			serve(fds);
	}
}
