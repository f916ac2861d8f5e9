/* Commands' whole output, in STATE_DIR/commands/SESSION/, where it outlives the sandbox. A stream past
 * AFS_LOG_STREAM_BYTES loses its middle, and a session past its bound loses its oldest logs.
 * Threads: one at a time for an afs_logs and its afs_command_logs. Reading needs neither. */
#pragma once

#include "base/error.h"
#include "sandbox/audit/capture.h"

#define AFS_LOG_STREAM_BYTES (32 * AFS_MIB)

struct afs_logs;
struct afs_command_log;

/* Neither touches the disk: a silent command has no files. logs must outlive its command logs. */
struct afs_logs *afs_logs_new(const char *state_dir, const char *session);
struct afs_command_log *afs_command_log_new(struct afs_logs *logs, const char *id);
/* A failure, such as a full disk, is logged once and ends that stream's log; the command goes on. */
void afs_command_log_add(struct afs_command_log *log, enum afs_stream stream, struct afs_bytes bytes);
void afs_command_log_free(struct afs_command_log *log);
void afs_logs_free(struct afs_logs *logs);

struct afs_log_page {
	GBytes *bytes;   /* the caller unrefs it; empty at the end */
	uint64_t offset; /* of bytes in the stream: beyond the one asked for if that part was dropped */
	uint64_t total;  /* the stream's length so far */
};

/* Up to size bytes from offset, also while the command runs. -ENOENT: that stream was silent, or its log is
 * gone. -EINVAL: id is not an id. */
int afs_command_log_read(const char *state_dir, const char *session, const char *id, enum afs_stream stream,
			 uint64_t offset, size_t size, struct afs_log_page *ret, struct afs_error *err);

int afs_logs_remove(const char *state_dir, const char *session, struct afs_error *err);
