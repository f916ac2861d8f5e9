/* Runs commands through a sandbox's init, for the clients of client.h, and relays the sandbox's
 * connections to the proxy. It believes nothing that init says beyond a command's output and status.
 * Threads: every call and callback is on the thread of the event base. SIGPIPE must be ignored. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <event2/event.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

struct afs_audit;
struct afs_exec_service;

/* The strings and objects are borrowed, and must outlive the service. */
struct afs_exec_config {
	struct event_base *base;
	/* A stream socket whose other end is agentfs-init's standard input. Init takes no arguments, needs
	 * /proc, /dev/null and /dev/ptmx, and exits when this end closes. The service takes it over. */
	int wire_fd;
	const char *dir;       /* private; clients connect in its subdirectory "exec" */
	const char *state_dir; /* for command logs */
	const char *session;
	const char *mount_control_dir; /* of the workspace's daemon */
	struct afs_audit *audit;
	char *const *environment; /* NAME=VALUE, for every command */
	const char *workdir;
	const char *traceparent; /* for a command that has none; may be NULL */
	int64_t timeout_ms;      /* for a command that names none; 0 is AFS_EXEC_TIMEOUT_DEFAULT_MS */
	uint16_t proxy_port;     /* on which init listens, at 127.0.0.1; 0 for none */

	void *arg;
	/* Init has answered, and listens on the proxy's port. */
	void (*on_ready)(void *arg);
	/* Init has gone or broke the protocol. Free the service, but not from within this call. */
	void (*on_lost)(void *arg, const char *reason);
	/* The sandbox connected to the proxy's port. Takes over fd, a non-blocking stream socket. */
	void (*on_connection)(void *arg, int fd);
	/* These may be NULL. How many processes the memory limit has killed so far; how many connections
	 * the proxy has refused so far; and a new array of the refusals after the first `count`. */
	uint64_t (*count_oom_kills)(void *arg);
	uint64_t (*count_denials)(void *arg);
	json_t *(*denials_since)(void *arg, uint64_t count);
};

/* Clients may connect at once; their commands start when init does. */
int afs_exec_service_new(const struct afs_exec_config *config, struct afs_exec_service **ret,
			 struct afs_error *err);
/* While the sandbox is frozen, new commands are refused and timeouts stand still. */
void afs_exec_service_set_paused(struct afs_exec_service *service, bool paused);
/* How long no command has run; 0 while one does that a client waits for. */
int64_t afs_exec_service_idle_ms(const struct afs_exec_service *service);
/* A new object: {"started": N, "running": N}. */
json_t *afs_exec_service_stats(const struct afs_exec_service *service);
/* Commands that still run are recorded as killed, and their clients are told. It still uses the audit
 * log and the callbacks that count. */
void afs_exec_service_free(struct afs_exec_service *service);
