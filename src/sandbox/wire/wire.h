/* Frames on a stream socket, between a supervisor and its init, and between a client and the supervisor.
 * Each command and each relayed connection is a channel. Neither end may have more than AFS_WIRE_WINDOW bytes
 * of a channel's data unacknowledged, so a slow reader holds up only its own writer.
 * This uses only libc, because init does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The builtins of the file tools, with their words and then the fields that they print, each ended by NUL. */
#define AFS_BUILTIN_READ "read_file"   /* PATH OFFSET LIMIT: size, then the bytes */
#define AFS_BUILTIN_WRITE "write_file" /* PATH replace|append BYTES, which follow as input: size */
#define AFS_BUILTIN_EDIT "edit_file"   /* PATH once|all OLD_BYTES NEW_BYTES, likewise: replacements, size */
#define AFS_BUILTIN_LIST "list_files"  /* PATH DEPTH OFFSET LIMIT: path, mode, size and target of each */
/* Their variable for the workspace's other absolute path. */
#define AFS_WORKSPACE_ALIAS "WORKSPACE_ALIAS"

enum {
	AFS_WIRE_WINDOW = 256 << 10,
	AFS_WIRE_CHUNK = 64 << 10, /* of data in one frame */
	AFS_WIRE_START_MAX = 1 << 20,
	AFS_WIRE_CONNECTIONS_MAX = 256,
};

/* Set in the channels that init opens. */
#define AFS_WIRE_CONNECTION 0x80000000U

enum afs_frame_type {
	/* Both ways. */
	AFS_FRAME_DATA = 1, /* value: from a command, 0 for its output and 1 for its errors */
	AFS_FRAME_END,      /* no more data */
	AFS_FRAME_ACK,      /* value: bytes of data that have been passed on */
	AFS_FRAME_CLOSE,    /* the sender has forgotten the channel */
	/* Inwards. */
	AFS_FRAME_HELLO,  /* value: the port to relay, or 0 */
	AFS_FRAME_START,  /* see struct afs_start */
	AFS_FRAME_SIGNAL, /* value: for the command's process group */
	AFS_FRAME_RESIZE, /* value: rows << 16 | columns */
	AFS_FRAME_KILL,   /* the command and all that it started */
	/* Outwards. */
	AFS_FRAME_READY, /* value: why the port cannot be relayed, as an errno, or 0 */
	AFS_FRAME_STARTED,
	AFS_FRAME_EXIT,   /* value: as from wait(2). Data that follows is from what the command left behind */
	AFS_FRAME_FAILED, /* in place of the two above. value: an errno, plus AFS_FAILED_* */
	AFS_FRAME_ACCEPT,
	/* Between a client and the supervisor, with JSON. */
	AFS_FRAME_OPTIONS, /* of the start that follows */
	AFS_FRAME_RESULT,
	AFS_FRAME_TYPES,
};

enum {
	AFS_FAILED_ERRNO_MASK = 0xffff,
	AFS_FAILED_PROCESS = 0,
	AFS_FAILED_WORKDIR = 1 << 16,
	AFS_FAILED_PROGRAM = 2 << 16,
};

struct afs_frame {
	uint32_t type, channel, value;
	uint32_t size;
	const void *data;
};

/* Bytes in order. Zero is empty. */
struct afs_queue {
	uint8_t *data;
	size_t start, size, capacity;
};

void afs_queue_add(struct afs_queue *queue, const void *data, size_t size);
/* Writes what fd takes without waiting. Returns how much that was, or a negative errno. */
long afs_queue_write(struct afs_queue *queue, int fd);
void afs_queue_clear(struct afs_queue *queue);

/* One end. It never waits, if fd is non-blocking. */
struct afs_wire {
	int fd;
	uint32_t size_max; /* of a frame's data that it accepts */
	struct afs_queue in, out;
};

void afs_wire_put(struct afs_wire *wire, struct afs_frame frame);
/* Sends what it can. The rest stays in out. */
int afs_wire_flush(struct afs_wire *wire);
/* Reads once. -ECONNRESET at the end. */
int afs_wire_fill(struct afs_wire *wire);
/* 1 with a frame, whose data lasts until the next fill; 0 if none is complete; or -EBADMSG. */
int afs_wire_take(struct afs_wire *wire, struct afs_frame *ret);
void afs_wire_close(struct afs_wire *wire);

enum afs_start_flag {
	AFS_START_INPUT = 1 << 0,
	AFS_START_TERMINAL = 1 << 1,
	AFS_START_BUILTIN = 1 << 2, /* argv names a job of init's own, which needs no program in the image */
	AFS_START_OFFLINE = 1 << 3,
};

/* What to run. Of two variables with one name, the later counts. */
struct afs_start {
	uint32_t flags;
	uint32_t window_size; /* as in AFS_FRAME_RESIZE */
	const char *workdir;
	char *const *argv, *const *environment;
};

/* -E2BIG. */
int afs_wire_put_start(struct afs_wire *wire, uint32_t channel, const struct afs_start *start);
/* A copy in one block, to free(). NULL if the frame is malformed. */
struct afs_start *afs_start_parse(const struct afs_frame *frame);
