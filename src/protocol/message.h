/* Reads the messages of a client that is not trusted: JSON objects, one on each line. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

enum {
	AFS_MESSAGE_DEPTH_MAX = 32,
	/* A parsed value takes far more memory than its text. */
	AFS_MESSAGE_VALUES_MAX = 50000,
};

struct afs_message {
	json_t *body;         /* an object; NULL if the line was refused */
	json_t *id;           /* its "id", even then if that can be made out; or NULL */
	size_t bytes;         /* of the line */
	size_t held_bytes;    /* about what body takes in memory */
	struct afs_error err; /* why it was refused: EBADMSG, EPROTO or E2BIG */
};

void afs_message_clear(struct afs_message *message);
#define AFS_AUTO_MESSAGE __attribute__((cleanup(afs_message_clear))) struct afs_message

/* A line of over bytes_max need not be whole. */
struct afs_message afs_message_parse(struct afs_bytes line, size_t bytes_max);

/* Called with each message, which is borrowed, and the number of its line. False stops the reading. */
typedef bool afs_message_visit(void *arg, const struct afs_message *message, size_t line_number);
/* Reads fd to its end, holding little more than bytes_max at a time. Blank lines are skipped. */
int afs_messages_read(int fd, size_t bytes_max, afs_message_visit *visit, void *arg, struct afs_error *err);

/* A member that is a string without NUL, or else NULL. */
const char *afs_message_text(const json_t *object, const char *name);
