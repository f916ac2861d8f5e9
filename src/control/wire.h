/* What the two ends of a control socket share. */
#pragma once

#include <sys/socket.h>

#include "control/control.h"

#define AFS_CONTROL_SOCKET "control"
/* For a greeting or a request, both of which the other end sends at once. */
#define AFS_CONTROL_PROMPT_S 5

/* A socket that listens in dir or is connected to it, or a negative errno. dir may be of any length. */
int afs_control_socket(const char *dir, bool listening);
/* The first of those, or a failure in words. */
int afs_control_listen(const char *dir, struct afs_error *err);
/* 0 seconds is no limit. */
void afs_control_set_timeout(int fd, int seconds);
/* On failure, ids that match nobody. */
struct ucred afs_control_peer(int fd);

/* The message's AFS_CONTROL_DESCRIPTOR, or -1. Whoever receives the message closes it. */
int afs_control_descriptor(const json_t *message);

/* A new message that is that failure. */
json_t *afs_control_refusal(const struct afs_error *err);
/* Fails as message says, if it is one. */
int afs_control_check(const json_t *message, struct afs_error *err);

int afs_control_send(int fd, const json_t *message, struct afs_error *err);
/* -ETIMEDOUT, -ECONNRESET, or -EBADMSG for anything but a JSON object of a sane size. */
int afs_control_receive(int fd, json_t **ret, struct afs_error *err);
/* The same, but a message with "error" is that failure. */
int afs_control_receive_reply(int fd, json_t **ret, struct afs_error *err);
