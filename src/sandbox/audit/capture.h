/* A command's output, cut to what a model can read, in bounded memory. */
#pragma once

#include <stdbool.h>

#include <jansson.h>

#include "base/bytes.h"
#include "base/cleanup.h"

#define AFS_CAPTURE_LINES 500       /* of both streams together, the notes about omissions included */
#define AFS_CAPTURE_LINE_BYTES 4096 /* with the newline */

enum afs_stream {
	AFS_STDOUT,
	AFS_STDERR,
	AFS_STREAMS
};

struct afs_capture;

const char *afs_stream_name(enum afs_stream stream);

struct afs_capture *afs_capture_new(void);
void afs_capture_add(struct afs_capture *capture, enum afs_stream which, struct afs_bytes bytes);
/* Ends the capture, and sets in result: "stdout" and "stderr" (valid UTF-8: the head, the tail and the error
 * lines between), "truncated", and the true "stdout_bytes", "stdout_lines", "stderr_bytes", "stderr_lines".
 */
void afs_capture_report(struct afs_capture *capture, json_t *result);
/* The stream's first few KiB as they came, borrowed. */
struct afs_bytes afs_capture_start(const struct afs_capture *capture, enum afs_stream stream);
void afs_capture_free(struct afs_capture *capture);
AFS_DEFINE_AUTO(afs_capture, afs_capture_free)
