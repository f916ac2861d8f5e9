/* A shared mount's callbacks for attributes. */
#include "base/system.h"
#include "fs/shared/fs.h"

static void on_getattr(fuse_req_t req, fuse_ino_t ino, G_GNUC_UNUSED struct fuse_file_info *file)
{
	struct afs_shared_fs *fs = fuse_req_userdata(req);
	struct stat st = afs_node_stat(fs, afs_node_of(fs, ino));

	fuse_reply_attr(req, &st, AFS_FOREVER_S);
}

/* An object has no mode, owner or settable time. Refusing them would fail cp -p, git, sed -i and tar, so the
 * first two are ignored and a time lasts as long as the node. */
static void on_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *values, int to_set,
		       struct fuse_file_info *file)
{
	struct afs_shared_op op = afs_shared_op(req);
	struct afs_node *node = afs_node_of(op.fs, ino);

	if (afs_shared_failed(&op, op.fs->drafts ? 0 : -EROFS) ||
	    ((to_set & FUSE_SET_ATTR_SIZE) && !afs_node_resize(&op, node, file, (uint64_t)values->st_size)))
		return;
	if (to_set & FUSE_SET_ATTR_MTIME) {
		AFS_LOCKED(&op.fs->lock);
		node->has_own_time = true;
		node->version.modified_ms =
			to_set & FUSE_SET_ATTR_MTIME_NOW
				? afs_wall_ms()
				: CLAMP(values->st_mtim.tv_sec, 0, INT64_MAX / 2000) * 1000 +
					  values->st_mtim.tv_nsec / 1000000;
	}
	on_getattr(req, ino, file);
}

void afs_add_shared_attribute_ops(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = on_getattr;
	ops->setattr = on_setattr;
}
