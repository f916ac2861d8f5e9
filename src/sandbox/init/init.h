/* agentfs-init, a sandbox's first process. It is static and has only libc. One thread polls everything.
 *
 * Each command runs below a keeper: a copy of init that adopts the command's orphans, so whatever the command
 * started stays the keeper's descendant. If a command kills its keeper, they fall to init, which kills them.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/wire.h"

enum {
	INIT_OUTPUTS = 2
};

struct command {
	pid_t keeper, pid; /* 0 once each has ended */
	int report_fd;     /* from the keeper */
	bool terminal;
	struct afs_frame outcome; /* its type is 0 until that is known */
	bool answered;            /* the outcome has been sent */
	int64_t drain_at_ms;      /* when to stop waiting for the end of its output */
	size_t drain_left;        /* how much more is then taken for its own */
	int64_t kill_at_ms;       /* of the next round, or 0 */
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
void command_read_report(struct channel *channel);
void commands_reap(void);
/* Does what is due, and may close the channel. Returns when to call it again at the latest, or INT64_MAX. */
int64_t command_advance(struct channel *channel);

/* keeper.c */
struct keeper_report {
	uint32_t type;  /* AFS_FRAME_STARTED, AFS_FRAME_EXIT or AFS_FRAME_FAILED */
	uint32_t value; /* as in that frame; for the first, the pid */
};

enum {
	KEEPER_REPORT_FD = 3,
	KEEPER_FDS
};

/* fds become the descriptors from 0 on, and must all be above those. */
_Noreturn void keeper_run(const struct afs_start *start, const int fds[KEEPER_FDS]);

/* processes.c */
/* Signals what descends from a keeper. */
void tree_signal(pid_t keeper, int signal);
/* Stops every process while it kills, so that none can outrun it by forking. With init's own pid it takes the
 * processes that have no keeper. */
void tree_kill_frozen(pid_t keeper);
/* The builtin "ps": six strings for each process, each ended by a NUL. */
int processes_print(void);

/* guard.c */
/* Puts init beyond the reach of the processes that share its uid. Sets errno and returns -1 on failure. */
int guard_init(void);
void close_from(int first_fd);
