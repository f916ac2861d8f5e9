/* Runs one client's calls: those of one sandbox in order, the others side by side. An interface reads the
 * client's messages and words the answers. */
#pragma once

#include "protocol/dispatch.h"
#include "protocol/message.h"

struct afs_server;

struct afs_interface {
	/* Runs on the reading thread. */
	void (*receive)(struct afs_server *server, const struct afs_message *message);
	/* Runs on any thread, and returns a new message. Either result or err is NULL. */
	json_t *(*answer)(const json_t *request_body, json_t *result, const struct afs_error *err);
	/* Whether cancelled calls go unanswered, and the end of input cancels all. Otherwise it waits for
	 * them. */
	bool abandons;
};

extern const struct afs_interface afs_serve_interface, afs_mcp_interface;

/* Returns when the input has ended or the output has closed, and no call runs. */
int afs_server_run(struct afs_dispatcher *dispatcher, const struct afs_interface *interface, int input_fd,
		   int output_fd, struct afs_error *err);

const struct afs_dispatcher *afs_server_dispatcher(const struct afs_server *server);
/* Takes over message. */
void afs_server_send(struct afs_server *server, json_t *message);
/* request borrows from message. While too much is unanswered this waits, and so nothing more is read. */
void afs_server_submit(struct afs_server *server, const struct afs_message *message,
		       const struct afs_request *request);
/* Does nothing if no unanswered call has that id. */
void afs_server_cancel(struct afs_server *server, const json_t *id);

/* Reads a call as agentfs serve takes it. *ret borrows from message. -EPROTO, or why message was refused. */
int afs_serve_parse(const struct afs_message *message, struct afs_request *ret, struct afs_error *err);
/* NULL unless message is a cancellation. */
const json_t *afs_serve_cancelled_id(const struct afs_message *message);
