/* A command's life, as init sees it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/init/init.h"

enum {
	/* For the last words of a child such as tee, when something still holds the output open. */
	DRAIN_WAIT_MS = 50,
	DRAIN_BYTES = 1 << 20, /* the most that a pipe holds */
	TERM_GRACE_MS = 1000,
	KILL_ROUND_MS = 20,
	KILL_ROUNDS_FAST = 100, /* what is left after these is waiting in the kernel */
	KILL_SLOW_ROUND_MS = 1000,
	FIRST_FROZEN_ROUND = 8,
	REAPED_AT_ONCE = 256,
};

static void resize(int terminal_fd, uint32_t size)
{
	ioctl(terminal_fd, TIOCSWINSZ,
	      &(struct winsize){ .ws_row = size >> 16, .ws_col = size & UINT16_MAX });
}

/* Only our end is non-blocking. */
static int open_pipe(int *ours, int *theirs, bool we_write)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*ours = ends[we_write];
	*theirs = ends[!we_write];
	return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static int open_pipes(struct channel *channel, const struct afs_start *start, int *theirs)
{
	if (start->flags & AFS_START_INPUT)
		open_pipe(&channel->input_fd, &theirs[STDIN_FILENO], true);
	else
		theirs[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (theirs[STDIN_FILENO] < 0 || open_pipe(&channel->output_fds[0], &theirs[STDOUT_FILENO], false) < 0)
		return -1;
	return open_pipe(&channel->output_fds[1], &theirs[STDERR_FILENO], false);
}

static int open_terminal(struct channel *channel, const struct afs_start *start, int *theirs)
{
	int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	char name[32];

	channel->output_fds[0] = master;
	if (master < 0 || unlockpt(master) < 0 || ptsname_r(master, name, sizeof(name)) != 0)
		return -1;
	resize(master, start->window_size);
	for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++) {
		theirs[i] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
		if (theirs[i] < 0)
			return -1;
	}
	channel->input_fd = fcntl(master, F_DUPFD_CLOEXEC, 0);
	return channel->input_fd;
}

/* Not a pipe, which gVisor lets any process reopen through /proc. */
static int open_failure_socket(struct command *command, int *theirs)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	command->failure_fd = ends[0];
	theirs[CHILD_FAILURE_FD] = ends[1];
	return 0;
}

static void set_outcome(struct command *command, uint32_t type, uint32_t value)
{
	if (command->outcome.type)
		return;
	command->outcome = (struct afs_frame){ .type = type, .value = value };
	command->drain_at_ms = init_now_ms() + DRAIN_WAIT_MS;
	command->drain_left = DRAIN_BYTES;
}

static pid_t fork_child(struct channel *channel, const struct afs_start *start, int *theirs)
{
	if ((start->flags & AFS_START_TERMINAL ? open_terminal : open_pipes)(channel, start, theirs) < 0 ||
	    open_failure_socket(&channel->command, theirs) < 0)
		return -1;

	pid_t pid = guard_fork();

	if (pid == 0)
		child_run(start, channel->id, theirs);
	return pid;
}

void command_start(const struct afs_frame *frame)
{
	struct afs_start *start = afs_start_parse(frame);
	struct channel *channel = channel_new(frame->channel);
	int theirs[CHILD_FDS] = { -1, -1, -1, -1 };
	pid_t pid = start ? fork_child(channel, start, theirs) : -1;

	if (pid < 0)
		set_outcome(&channel->command, AFS_FRAME_FAILED, start ? (uint32_t)errno : EBADMSG);
	else
		channel->command.pid = pid;
	for (int i = 0; i < CHILD_FDS; i++)
		init_close(&theirs[i]);
	free(start);
}

void command_control(struct channel *channel, const struct afs_frame *frame)
{
	struct command *command = &channel->command;

	if (frame->type == AFS_FRAME_SIGNAL && command->pid)
		kill(-command->pid, (int)frame->value);
	if (frame->type == AFS_FRAME_RESIZE)
		resize(channel->output_fds[0], frame->value);
	if (frame->type == AFS_FRAME_KILL && !command->kill_at_ms) {
		tree_signal(channel->id, SIGTERM);
		command->kill_at_ms = init_now_ms();
		command->grace_end_ms = command->kill_at_ms + TERM_GRACE_MS;
	}
}

void command_read_failure(struct channel *channel)
{
	struct command *command = &channel->command;
	uint32_t failure = 0;

	if (command->failure_fd < 0)
		return;

	ssize_t n = read(command->failure_fd, &failure, sizeof(failure));

	if (n < 0)
		return;
	if (n == 0)
		channel_say(channel, AFS_FRAME_STARTED, 0);
	else
		set_outcome(command, AFS_FRAME_FAILED, failure);
	init_close(&command->failure_fd);
}

bool commands_reap(void)
{
	int status = 0;

	for (int i = 0; i < REAPED_AT_ONCE; i++) {
		pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
		struct channel *channel = init_channels;

		if (pid <= 0)
			return false;
		while (channel && channel->command.pid != pid)
			channel = channel->next;
		/* A child can make us its tracer, and then we hear of its stops. */
		if (!channel || WIFSTOPPED(status))
			continue;
		channel->command.pid = 0;
		command_read_failure(channel);
		set_outcome(&channel->command, AFS_FRAME_EXIT, (uint32_t)status);
	}
	return true;
}

/* Freezing disturbs the other commands, so it is for a tree that plain rounds fail to end, and ever rarer. */
static void kill_again(struct channel *channel, int64_t now_ms)
{
	struct command *command = &channel->command;
	bool in_grace = now_ms < command->grace_end_ms;
	unsigned round = in_grace ? 0 : ++command->kill_rounds;

	if (round >= FIRST_FROZEN_ROUND && powerof2(round))
		tree_kill_frozen(channel->id);
	/* It may be too young to have its tag. */
	if (!in_grace && command->pid)
		kill(command->pid, SIGKILL);
	if (tree_signal(channel->id, in_grace ? 0 : SIGKILL) || command->pid)
		command->kill_at_ms =
			now_ms + (round < KILL_ROUNDS_FAST ? KILL_ROUND_MS : KILL_SLOW_ROUND_MS);
	else
		command->kill_at_ms = 0;
}

/* Whether all that the command wrote before it ended has been sent. */
static bool drain(struct channel *channel)
{
	struct command *command = &channel->command;

	while (command->drain_left > 0) {
		if (!channel_may_read(channel))
			return false;

		size_t size = channel_read(channel, 0);

		size += channel_read(channel, 1);
		command->drain_left -= size ? MIN(size, command->drain_left) : command->drain_left;
	}
	return true;
}

int64_t command_advance(struct channel *channel)
{
	struct command *command = &channel->command;
	int64_t now_ms = init_now_ms();

	if (command->kill_at_ms && now_ms >= command->kill_at_ms)
		kill_again(channel, now_ms);
	if (command->kill_at_ms)
		return command->kill_at_ms;
	if (command->outcome.type && !command->answered) {
		if (channel_has_output(channel) && now_ms < command->drain_at_ms)
			return command->drain_at_ms;
		if (channel_has_output(channel) && !drain(channel))
			return INT64_MAX;
		channel_say(channel, command->outcome.type, command->outcome.value);
		command->answered = true;
		init_close(&channel->input_fd);
	}
	if (command->answered && !channel_has_output(channel))
		channel_close(channel);
	return INT64_MAX;
}
