#include "fs/session/op.h"

void afs_op_begin(struct afs_op *op, fuse_req_t req)
{
	const struct afs_session_fs *fs = fuse_req_userdata(req);

	op->req = req;
	op->ws = fs->ws;
	op->idmap = &fs->idmap;
	op->call = afs_request_call();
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
