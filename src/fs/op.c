#include "fs/op.h"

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

void afs_op_begin(struct afs_op *op, fuse_req_t req)
{
	const struct afs_session_fs *fs = fuse_req_userdata(req);

	op->req = req;
	op->ws = fs->ws;
	op->idmap = &fs->idmap;
	op->call = afs_request_call();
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

bool afs_op_failed(struct afs_op *op, int rc)
{
	return afs_request_failed(op->req, &op->call, rc);
}

void afs_op_reply_status(struct afs_op *op, int rc)
{
	if (!afs_op_failed(op, rc))
		fuse_reply_err(op->req, 0);
}

void afs_op_present(const struct afs_op *op, struct stat *st)
{
	st->st_ino = afs_handle_ino(st->st_ino);
	afs_idmap_present(op->idmap, st->st_ino == AFS_ROOT_INO, st);
}

struct fuse_entry_param afs_op_entry(const struct afs_op *op, const struct stat *st)
{
	struct fuse_entry_param entry = {
		.ino = st->st_ino, .attr = *st, .attr_timeout = AFS_FOREVER_S, .entry_timeout = AFS_FOREVER_S
	};

	afs_op_present(op, &entry.attr);
	return entry;
}

struct fuse_lowlevel_ops afs_session_ops(void)
{
	struct fuse_lowlevel_ops ops = { 0 };

	afs_add_name_ops(&ops);
	afs_add_attribute_ops(&ops);
	afs_add_data_ops(&ops);
	return ops;
}
