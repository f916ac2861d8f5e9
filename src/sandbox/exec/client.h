/* Asks a live sandbox to run a command. Nothing here prints. Threads: calls may overlap. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

#define AFS_EXEC_TIMEOUT_DEFAULT_MS 120000
#define AFS_EXEC_COMMIT_WAIT_DEFAULT_MS 10000
#define AFS_EXEC_SOCKET_DIR "exec"
#define AFS_EXEC_TOO_LONG "the command and its variables are over 1 MiB: pass long text on standard input"

enum {
	AFS_EXEC_ID_LENGTH = 16,
	AFS_EXIT_TIMEOUT = 124,
	AFS_EXIT_NOT_RUN = 125,
	AFS_EXIT_SIGNALLED = 128, /* plus the signal */
};

/* Zero it, then set what applies. Arguments and variables are any bytes. */
struct afs_exec_request {
	char *const *argv;
	char *const *environment; /* NAME=VALUE, over the sandbox's own; may be NULL */
	const char *workdir;      /* NULL for the workspace; a relative one starts there */
	int64_t timeout_ms;       /* 0: the sandbox's default, or none if detached. AFS_NEVER: none */
	int64_t commit_wait_ms;   /* 0: the default */
	const char *traceparent;  /* may be NULL */
	bool detach;              /* returns once it has started */
	bool terminal;
	bool offline; /* neither it nor what it starts can open an IP socket */
	bool builtin; /* for tools.h: see AFS_START_BUILTIN */
	uint16_t rows, columns;
	struct afs_bytes input; /* its standard input, unless there are streams */
	const int *cancel_fd;   /* may be NULL. Once it is readable, the command is killed */
};

/* Descriptors of the caller, each of which may be -1. They never enter the sandbox. */
struct afs_exec_streams {
	int input_fd, output_fd, error_fd;
	/* A signalfd. SIGWINCH passes on the size of the terminal at output_fd; the first of the rest goes to
	 * the command, and a second kills it.
	 */
	int signal_fd;
};

bool afs_traceparent_is_valid(const char *text);

/* dir is the sandbox's directory. The result, which the caller owns, is described in docs/exec.md; its
 * "exit_code" is the status to exit with. It holds the capped output unless streams, which may be NULL, has
 * an output_fd. A command that fails or cannot be found is a result. -ECONNREFUSED: no such sandbox runs. */
int afs_exec(const char *dir, const struct afs_exec_request *request, const struct afs_exec_streams *streams,
	     json_t **ret, struct afs_error *err);
