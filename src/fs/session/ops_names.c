/* Callbacks that find, make, remove and list names. The kernel counts each inode that a reply names and
 * later forgets that many, so each such reply takes a hold, and gives it back if it is not delivered. */
#include "fs/session/op.h"

G_STATIC_ASSERT(AFS_ROOT_INO == FUSE_ROOT_ID);

static void begin_holding(struct afs_op *op, fuse_req_t req)
{
	afs_op_begin(op, req);
	op->call.hold = true;
}

/* file is set if the request also opens the inode. */
static void reply_entry(struct afs_op *op, int rc, const struct stat *st, const struct fuse_file_info *file)
{
	if (afs_op_failed(op, rc))
		return;

	struct fuse_entry_param entry = afs_op_entry(op, st);

	if ((file ? fuse_reply_create(op->req, &entry, file) : fuse_reply_entry(op->req, &entry)) != 0)
		afs_forget(op->ws, entry.ino, 1);
}

static void on_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
	struct afs_op op;
	struct stat st;

	begin_holding(&op, req);

	int rc = afs_lookup(op.ws, &op.call, dir, name, &st);

	/* Unlike ENOENT, an entry with no inode is cached. */
	if (rc == -ENOENT && !op.call.err.code)
		fuse_reply_entry(req, &(struct fuse_entry_param){ .entry_timeout = AFS_FOREVER_S });
	else
		reply_entry(&op, rc, &st, NULL);
}

static void on_forget(fuse_req_t req, fuse_ino_t ino, uint64_t holds)
{
	const struct afs_session_fs *fs = fuse_req_userdata(req);

	afs_forget(fs->ws, ino, holds);
	fuse_reply_none(req);
}

static void on_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *forgets)
{
	const struct afs_session_fs *fs = fuse_req_userdata(req);

	for (size_t i = 0; i < count; i++)
		afs_forget(fs->ws, forgets[i].ino, forgets[i].nlookup);
	fuse_reply_none(req);
}

static void make_inode(fuse_req_t req, fuse_ino_t dir, const char *name, struct afs_new_inode inode,
		       const struct fuse_file_info *file)
{
	struct afs_op op;
	struct stat st;

	begin_holding(&op, req);
	inode.uid = op.idmap->mapped ? op.idmap->uid : fuse_req_ctx(req)->uid;
	inode.gid = op.idmap->mapped ? op.idmap->gid : fuse_req_ctx(req)->gid;
	reply_entry(&op, afs_create(op.ws, &op.call, dir, name, &inode, &st), &st, file);
}

static void on_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t rdev)
{
	make_inode(req, dir, name, (struct afs_new_inode){ .mode = mode, .rdev = rdev }, NULL);
}

static void on_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
	make_inode(req, dir, name, (struct afs_new_inode){ .mode = S_IFDIR | (mode & ALLPERMS) }, NULL);
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name)
{
	make_inode(req, dir, name, (struct afs_new_inode){ .mode = S_IFLNK | ACCESSPERMS, .target = target },
		   NULL);
}

/* Only for O_TMPFILE. Refused a plain CREATE, the kernel makes files with MKNOD, which is as many round trips
 * and is not followed by a RELEASE. */
static void on_create(fuse_req_t req, fuse_ino_t dir, G_GNUC_UNUSED const char *name, mode_t mode,
		      struct fuse_file_info *file)
{
	if (afs_request_opcode() == FUSE_TMPFILE)
		make_inode(req, dir, NULL, (struct afs_new_inode){ .mode = S_IFREG | (mode & ALLPERMS) },
			   file);
	else
		fuse_reply_err(req, ENOSYS);
}

static void on_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t dir, const char *name)
{
	struct afs_op op;
	struct stat st;

	begin_holding(&op, req);
	reply_entry(&op, afs_link(op.ws, &op.call, ino, dir, name, &st), &st, NULL);
}

static void on_unlink(fuse_req_t req, fuse_ino_t dir, const char *name)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	afs_op_reply_status(&op, afs_unlink(op.ws, &op.call, dir, name));
}

static void on_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	afs_op_reply_status(&op, afs_rmdir(op.ws, &op.call, dir, name));
}

static void on_rename(fuse_req_t req, fuse_ino_t from_dir, const char *from_name, fuse_ino_t to_dir,
		      const char *to_name, unsigned flags)
{
	struct afs_op op;

	afs_op_begin(&op, req);
	afs_op_reply_status(&op, afs_rename(op.ws, &op.call, from_dir, from_name, to_dir, to_name, flags));
}

static void on_readlink(fuse_req_t req, fuse_ino_t ino)
{
	struct afs_op op;
	g_autofree char *target = NULL;

	afs_op_begin(&op, req);
	if (!afs_op_failed(&op, afs_readlink(op.ws, &op.call, ino, &target)))
		fuse_reply_readlink(req, target);
}

struct listing {
	struct afs_op op;
	char *buffer;
	size_t size, used;
};

static bool take_room(struct listing *listing, size_t needed)
{
	if (needed > listing->size - listing->used)
		return false;
	listing->used += needed;
	return true;
}

static bool add_name(void *arg, const char *name, const struct stat *st, uint64_t next_cookie)
{
	struct listing *listing = arg;

	return take_room(listing,
			 fuse_add_direntry(listing->op.req, listing->buffer + listing->used,
					   listing->size - listing->used, name, st, (off_t)next_cookie));
}

static bool add_entry(void *arg, const char *name, const struct stat *st, uint64_t next_cookie)
{
	struct listing *listing = arg;
	struct fuse_entry_param entry = afs_op_entry(&listing->op, st);

	if (g_str_equal(name, ".") || g_str_equal(name, ".."))
		entry.ino = 0;
	return take_room(listing, fuse_add_direntry_plus(listing->op.req, listing->buffer + listing->used,
							 listing->size - listing->used, name, &entry,
							 (off_t)next_cookie));
}

static void forget_entries(const struct listing *listing)
{
	for (size_t at = 0; at < listing->used;) {
		const struct fuse_direntplus *entry = (const void *)(listing->buffer + at);

		if (entry->entry_out.nodeid)
			afs_forget(listing->op.ws, entry->entry_out.nodeid, 1);
		at += FUSE_DIRENTPLUS_SIZE(entry);
	}
}

static void on_readdir(fuse_req_t req, fuse_ino_t dir, size_t size, off_t cookie,
		       G_GNUC_UNUSED struct fuse_file_info *file)
{
	bool plus = afs_request_opcode() == FUSE_READDIRPLUS;
	struct listing listing;
	struct afs_op *op = &listing.op;
	struct afs_readdir request = { (uint64_t)cookie, plus, plus ? add_entry : add_name, &listing };

	afs_op_begin(op, req);
	op->call.hold = plus;
	listing.buffer = afs_request_buffer();
	listing.size = MIN(size, AFS_TRANSFER_MAX);
	listing.used = 0;
	if (afs_op_failed(op, afs_readdir(op->ws, &op->call, dir, &request)))
		return;
	if (fuse_reply_buf(req, listing.buffer, listing.used) != 0 && plus)
		forget_entries(&listing);
}

void afs_add_name_ops(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = on_lookup;
	ops->forget = on_forget;
	ops->forget_multi = on_forget_multi;
	ops->mknod = on_mknod;
	ops->mkdir = on_mkdir;
	ops->symlink = on_symlink;
	ops->create = on_create;
	ops->link = on_link;
	ops->unlink = on_unlink;
	ops->rmdir = on_rmdir;
	ops->rename = on_rename;
	ops->readlink = on_readlink;
	ops->readdir = ops->readdirplus = on_readdir;
}
