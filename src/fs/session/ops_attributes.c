/* Callbacks for attributes, extended ones included. */
#include "fs/session/op.h"

static void reply_attributes(struct afs_op *op, int rc, struct stat *st)
{
	if (afs_op_failed(op, rc))
		return;
	afs_op_present(op, st);
	fuse_reply_attr(op->req, st, AFS_FOREVER_S);
}

static void on_getattr(fuse_req_t req, fuse_ino_t ino, G_GNUC_UNUSED struct fuse_file_info *file)
{
	struct afs_op op;
	struct stat st;

	afs_op_begin(&op, req);
	reply_attributes(&op, afs_getattr(op.ws, &op.call, ino, &st), &st);
}

static unsigned changes_of(int to_set)
{
	static const struct {
		int fuse;
		enum afs_set ours;
	} flags[] = {
		{ FUSE_SET_ATTR_MODE, AFS_SET_MODE },
		{ FUSE_SET_ATTR_UID, AFS_SET_UID },
		{ FUSE_SET_ATTR_GID, AFS_SET_GID },
		{ FUSE_SET_ATTR_SIZE, AFS_SET_SIZE },
		{ FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_ATIME_NOW, AFS_SET_ATIME },
		{ FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_MTIME_NOW, AFS_SET_MTIME },
		{ FATTR_KILL_SUIDGID, AFS_SET_DROP_SETID },
	};
	unsigned changes = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
		if (to_set & flags[i].fuse)
			changes |= flags[i].ours;
	return changes;
}

/* A request that sets nothing is a chown to no new owner, or the kernel preparing to change a setuid file's
 * data. Both clear setuid and setgid, on anything but a directory. */
static int set_nothing(struct afs_op *op, fuse_ino_t ino, const struct stat *values, struct stat *ret)
{
	int rc = afs_getattr(op->ws, &op->call, ino, ret);

	if (rc < 0)
		return rc;

	bool drops = !S_ISDIR(ret->st_mode) && (ret->st_mode & (S_ISUID | S_ISGID));

	/* Not even ctime moves, so chown -R stores nothing and git need not read the files again. */
	if (op->idmap->mapped && !drops)
		return 0;
	return afs_setattr(op->ws, &op->call, ino, drops ? AFS_SET_DROP_SETID : 0, values, ret);
}

static void on_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *values, int to_set,
		       G_GNUC_UNUSED struct fuse_file_info *file)
{
	unsigned changes = changes_of(to_set);
	struct afs_op op;
	struct stat st;

	afs_op_begin(&op, req);
	if (op.idmap->mapped)
		changes &= ~(unsigned)(AFS_SET_UID | AFS_SET_GID);
	if (to_set & FUSE_SET_ATTR_ATIME_NOW)
		values->st_atim.tv_nsec = UTIME_NOW;
	if (to_set & FUSE_SET_ATTR_MTIME_NOW)
		values->st_mtim.tv_nsec = UTIME_NOW;

	int rc = changes & ~(unsigned)AFS_SET_DROP_SETID
			 ? afs_setattr(op.ws, &op.call, ino, changes, values, &st)
			 : set_nothing(&op, ino, values, &st);

	reply_attributes(&op, rc, &st);
}

static void on_statfs(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino)
{
	struct afs_op op;
	struct statvfs usage;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, afs_statfs(op.ws, &usage)))
		fuse_reply_statfs(req, &usage);
}

/* Leaves out system.*: an ACL that is stored and not enforced would be a false promise. */
static int check_namespace(const char *name)
{
	static const char *const prefixes[] = { "security.", "user.", "trusted." };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(name, prefixes[i]))
			return g_str_equal(name, prefixes[i]) ? -EINVAL : 0;
	return -EOPNOTSUPP;
}

/* A caller with no room is asking how much it needs. */
static void reply_sized(fuse_req_t req, GBytes *value, size_t room)
{
	struct afs_bytes bytes = afs_bytes_of(value);

	if (room == 0)
		fuse_reply_xattr(req, bytes.size);
	else if (bytes.size > room)
		fuse_reply_err(req, ERANGE);
	else
		fuse_reply_buf(req, (const char *)bytes.data, bytes.size);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t room)
{
	struct afs_op op;
	g_autoptr(GBytes) value = NULL;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, check_namespace(name)) &&
	    !afs_op_failed(&op, afs_getxattr(op.ws, &op.call, ino, name, &value)))
		reply_sized(req, value, room);
}

static void on_listxattr(fuse_req_t req, fuse_ino_t ino, size_t room)
{
	struct afs_op op;
	g_autoptr(GBytes) names = NULL;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, afs_listxattr(op.ws, &op.call, ino, &names)))
		reply_sized(req, names, room);
}

static void on_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
			int flags)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, check_namespace(name)))
		afs_op_reply_status(
			&op, afs_setxattr(op.ws, &op.call, ino, name, afs_bytes_at(value, size), flags));
}

static void on_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, check_namespace(name)))
		afs_op_reply_status(&op, afs_removexattr(op.ws, &op.call, ino, name));
}

void afs_add_attribute_ops(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = on_getattr;
	ops->setattr = on_setattr;
	ops->statfs = on_statfs;
	ops->getxattr = on_getxattr;
	ops->listxattr = on_listxattr;
	ops->setxattr = on_setxattr;
	ops->removexattr = on_removexattr;
}
