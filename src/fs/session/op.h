/* What the session's callbacks share: each begins an op, makes one workspace call and replies once. */
#pragma once

#include "fs/request.h"
#include "fs/session/fs.h"
#include "workspace/files.h"

struct afs_op {
	fuse_req_t req;
	struct afs_workspace *ws;
	const struct afs_idmap *idmap;
	struct afs_call call;
};

void afs_op_begin(struct afs_op *op, fuse_req_t req);

/* If rc is a failure, replies with it or defers the request, and returns true. */
bool afs_op_failed(struct afs_op *op, int rc);
/* For a request whose reply is only its outcome. */
void afs_op_reply_status(struct afs_op *op, int rc);

/* Attributes as the kernel is to see them. */
struct fuse_entry_param afs_op_entry(const struct afs_op *op, const struct stat *st);

void afs_add_name_ops(struct fuse_lowlevel_ops *ops);
void afs_add_attribute_ops(struct fuse_lowlevel_ops *ops);
void afs_add_data_ops(struct fuse_lowlevel_ops *ops);

/* Turns a handle into an inode number, and maps the owners. */
void afs_op_present(const struct afs_op *op, struct stat *st);
