#include "fs/request.h"

#include <stdatomic.h>

#include "base/log.h"

static bool abandoned(G_GNUC_UNUSED void *arg)
{
	return afs_request_abandoned();
}

struct afs_call afs_request_call(void)
{
	return (struct afs_call){ .may_wait = afs_request_may_wait(), .abandoned = abandoned };
}

/* At most one line a second, since an outage fails every request alike. */
static void log_fault(const struct afs_error *err)
{
	static _Atomic int64_t logged_s = -1;
	int64_t now_s = g_get_monotonic_time() / G_USEC_PER_SEC;

	if (atomic_exchange(&logged_s, now_s) != now_s)
		afs_log("%s: %s", afs_opcode_name(afs_request_opcode()), err->msg);
}

/* The store's ENOENT or EACCES would tell a program something false about its own file. */
static int errno_of_fault(int code)
{
	switch (code) {
	case EBUSY:
	case EDQUOT:
	case EFBIG:
	case EINTR:
	case ENOSPC:
	case ENOLCK:
	case EILSEQ:
	case ENAMETOOLONG:
	case EROFS:
	case ESTALE:
		return code;
	default:
		return EIO;
	}
}

bool afs_request_failed(fuse_req_t req, const struct afs_call *call, int rc)
{
	if (rc >= 0)
		return false;
	if (rc == -EWOULDBLOCK && !call->may_wait) {
		afs_request_defer(req);
		return true;
	}
	if (call->err.code)
		log_fault(&call->err);
	fuse_reply_err(req, call->err.code || rc == -EAGAIN ? errno_of_fault(-rc) : -rc);
	return true;
}
