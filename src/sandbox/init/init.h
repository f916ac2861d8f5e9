/* agentfs-init, a sandbox's first process. It is static and has only libc. One thread polls everything.
 *
 * A command's processes carry its tag, which they inherit and cannot shed, so a new session or a double fork
 * hides nothing. The tag is the hard RLIMIT_RSS, a limit that no kernel enforces. gVisor has neither cgroups
 * to delegate nor subreapers. */
#pragma once

#include <sys/types.h>

#include "sandbox/wire/wire.h"

enum {
	INIT_OUTPUTS = 2
};

struct command {
	pid_t pid;                /* 0 once it has ended */
	int failure_fd;           /* closes when its program starts */
	struct afs_frame outcome; /* its type is 0 until that is known */
	bool answered;            /* the outcome has been sent */
	int64_t drain_at_ms;      /* when to stop waiting for the end of its output */
	size_t drain_left;        /* how much more is then taken for its own */
	int64_t kill_at_ms;       /* of the next round, or 0 */
	int64_t grace_end_ms;
	unsigned kill_rounds;
};

/* A command, or a connection to the proxy's port. A descriptor is -1 once closed. */
struct channel {
	struct channel *next;
	uint32_t id;
	int input_fd, output_fds[INIT_OUTPUTS];
	struct afs_queue input;
	bool input_ends;
	uint32_t unacknowledged; /* of its output */
	struct command command;
};

/* channel.c */
extern struct afs_wire init_wire;
extern struct channel *init_channels;

int64_t init_now_ms(void);
void init_close(int *fd);
struct channel *channel_new(uint32_t id);
struct channel *channel_find(uint32_t id);
void channel_say(const struct channel *channel, enum afs_frame_type type, uint32_t value);
bool channel_is_connection(const struct channel *channel);
bool channel_has_output(const struct channel *channel);
bool channel_may_read(const struct channel *channel);
/* Returns how much it sent: 0 if there was nothing, or the window is full. */
size_t channel_read(struct channel *channel, unsigned stream);
void channel_write(struct channel *channel);
void channel_close(struct channel *channel);

/* command.c */
void command_start(const struct afs_frame *frame);
void command_control(struct channel *channel, const struct afs_frame *frame);
/* Learns whether its program has started. */
void command_read_failure(struct channel *channel);
/* Returns whether there may be more, which it leaves until the wire has had a turn. */
bool commands_reap(void);
/* Does what is due, and may close the channel. Returns when to call it again at the latest, or INT64_MAX. */
int64_t command_advance(struct channel *channel);

/* child.c */
enum {
	CHILD_FAILURE_FD = 3,
	CHILD_FDS
};

/* fds become the descriptors from 0 on, and must all be above those. A failure is written as the value of an
 * AFS_FRAME_FAILED. */
_Noreturn void child_run(const struct afs_start *start, uint32_t tag, const int fds[CHILD_FDS]);

/* processes.c */
/* Signals the processes with that tag, and says whether there were any, zombies included. Init reaps nothing
 * meanwhile, so a tree cannot slip past by forking and exiting: its topmost process would still be there. */
bool tree_signal(uint32_t tag, int signal);
/* Stops every process while it kills, so that none can outrun it. */
void tree_kill_frozen(uint32_t tag);
/* The builtin "ps": six strings for each process, each ended by a NUL. */
int processes_print(void);

/* pod.c */
/* NULL unless init is in a pod. */
extern char **pod_argv;

/* Makes the wire, in the directory that argv names. Exits if the task has ended, or on SIGTERM. */
void pod_connect(char **argv);
/* Whether no command is left. */
bool pod_is_empty(void);
/* For when the wire has closed. Kills the commands, and exits or waits for another sidecar. */
_Noreturn void pod_start_over(void);

/* guard.c */
/* Puts init beyond the reach of the processes that share its uid. Sets errno and returns -1 on failure. */
int guard_init(void);
/* Forks a child that the memory limit takes before it takes init. */
pid_t guard_fork(void);
/* Tags the calling process, for good. Fails as above. */
int guard_set_tag(uint32_t tag);
/* Takes the network from the calling process, for good. Fails as above. */
int guard_go_offline(void);
bool guard_has_tag(pid_t pid, uint32_t tag);
void close_from(int first_fd);
