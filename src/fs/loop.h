/* The FUSE request loop, for any filesystem.
 *
 * One thread reads requests and answers them itself, since handing one over costs more than most take. A
 * callback that finds it must wait changes nothing and calls afs_request_defer(); a worker thread then runs
 * the same callback on the same request, and may wait. So nothing that waits delays anything that need not.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "fs/libfuse.h"
#include "fs/opcodes.h"

struct afs_loop;

struct afs_loop_config {
	struct fuse_lowlevel_ops ops; /* create also serves O_TMPFILE: see afs_request_opcode() */
	void *userdata;               /* for fuse_req_userdata() */
	const char *mount_point;
	const char *source; /* what the mount table shows */
	bool read_only, allow_other, noexec;
	int ended_fd; /* an eventfd, raised when the kernel ends the connection */
};

/* Mounts, and returns once requests are being served. After a failure the caller removes any mount. */
int afs_loop_start(const struct afs_loop_config *config, struct afs_loop **ret, struct afs_error *err);

/* Abandons waiting requests, lets every callback finish and ends the connection. It does not unmount:
 * whatever is still mounted gives ENOTCONN. */
void afs_loop_free(struct afs_loop *loop);

/* False once the last copy of the mount has gone. */
bool afs_loop_is_connected(const struct afs_loop *loop);

/* Make the kernel forget a name, or an inode's attributes and pages. They wait for requests in flight, so a
 * callback may call them only if it may wait, and the kernel holds no directory or page locked for it. */
void afs_loop_invalidate_name(struct afs_loop *loop, uint64_t dir, const char *name);
void afs_loop_invalidate_inode(struct afs_loop *loop, uint64_t node);

struct afs_loop_stats {
	uint64_t requests[AFS_OPCODE_LIMIT]; /* by opcode; higher ones count as 0 */
	uint64_t deferred;
	uint64_t mapped_writes; /* the kernel writing back mapped pages */
};

struct afs_loop_stats afs_loop_read_stats(struct afs_loop *loop);

/* Waits until no write of mapped pages is deferred. False at the deadline, of g_get_monotonic_time(). */
bool afs_loop_await_mapped_writes(struct afs_loop *loop, int64_t deadline_us);

/* The rest is for callbacks, about the request that their thread is serving. */

uint32_t afs_request_opcode(void);
bool afs_request_may_wait(void);
/* In place of a reply. Only if the request may not wait. */
void afs_request_defer(fuse_req_t req);
/* Whether to stop waiting: the caller was killed, or the loop is ending. No other signal fails a call. */
bool afs_request_abandoned(void);
/* Whether a WRITE must clear setuid and setgid, which libfuse does not pass on. */
bool afs_request_drops_setid(void);
/* AFS_TRANSFER_MAX bytes for building the reply, good until the callback returns. */
void *afs_request_buffer(void);
