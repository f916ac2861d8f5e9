/* A shared mount's callbacks that find, remove and move names. */
#include <stdio.h>

#include "fs/shared/fs.h"

static void reply_entry(struct afs_shared_op *op, const char *path, const struct afs_found *found)
{
	struct fuse_entry_param entry = afs_nodes_enter(op->fs, path, found);

	if (fuse_reply_entry(op->req, &entry) != 0)
		afs_nodes_forget(op->fs, entry.ino, 1);
}

/* The kernel does not repeat the open of a name that has gone. */
static void end_retry(const struct afs_shared_op *op)
{
	AFS_LOCKED(&op->fs->lock);
	g_hash_table_remove(op->fs->retrying, afs_shared_thread(op));
}

static void on_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
	struct afs_shared_op op = afs_shared_op(req);
	g_autofree char *path = afs_shared_child_path(op.fs, dir, name);
	struct afs_found found = { 0 };
	int rc = strlen(name) > NAME_MAX ? -ENAMETOOLONG : afs_shared_find(op.fs, &op.call, path, &found);

	if (rc == -ENOENT && !op.call.err.code) {
		struct fuse_entry_param miss = afs_nodes_enter_miss(op.fs, path, &found);

		end_retry(&op);
		fuse_reply_entry(req, &miss);
	} else if (!afs_shared_failed(&op, rc)) {
		reply_entry(&op, path, &found);
	}
}

static void on_forget(fuse_req_t req, fuse_ino_t ino, uint64_t lookups)
{
	afs_nodes_forget(fuse_req_userdata(req), ino, lookups);
	fuse_reply_none(req);
}

int afs_shared_new_path(struct afs_shared_op *op, fuse_ino_t dir, const char *name, char **ret)
{
	int rc = afs_shared_begin_change(op);

	if (rc < 0)
		return rc;
	if (!g_utf8_validate(name, -1, NULL))
		return -EILSEQ;
	if (!afs_listings_shows_name(name))
		return -EPERM;
	*ret = afs_shared_child_path(op->fs, dir, name);
	return strlen(*ret) < AFS_KEY_MAX ? 0 : -ENAMETOOLONG;
}

static void on_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, G_GNUC_UNUSED mode_t mode)
{
	struct afs_shared_op op = afs_shared_op(req);
	g_autofree char *path = NULL;
	struct afs_found made = { .listed = { .is_directory = true,
					      .fresh_ms = op.fs->settings->stat_cache_ttl_ms } };

	int rc =
		afs_shared_new_path(&op, dir, name, &path) ?: afs_drafts_mkdir(op.fs->drafts, path, &op.call);

	if (!afs_shared_failed(&op, rc))
		reply_entry(&op, path, &made);
	/* Older kernels go on believing that the name is free. */
	if (rc == -EEXIST)
		afs_shared_invalidate(op.fs, path);
}

static void on_remove(fuse_req_t req, fuse_ino_t dir, const char *name)
{
	struct afs_shared_op op = afs_shared_op(req);
	g_autofree char *path = afs_shared_child_path(op.fs, dir, name);
	int rc = afs_shared_begin_change(&op);

	if (rc == 0)
		rc = (afs_request_opcode() == FUSE_RMDIR ? afs_drafts_rmdir
							 : afs_drafts_unlink)(op.fs->drafts, path, &op.call);
	if (rc == 0)
		afs_nodes_remove(op.fs, path);
	afs_shared_reply_status(&op, rc);
}

static int move(struct afs_shared_op *op, const char *from, const char *to, unsigned flags, bool *copied)
{
	struct afs_found found;

	if (flags & ~(unsigned)RENAME_NOREPLACE)
		return -EINVAL;

	int rc = afs_shared_find(op->fs, &op->call, from, &found);

	if (rc < 0)
		return rc;
	/* It cannot be atomic. At this error mv and shutil.move() copy and remove. */
	if (found.listed.is_directory)
		return -EXDEV;
	rc = afs_drafts_rename(op->fs->drafts, from, to, flags & RENAME_NOREPLACE, copied, &op->call);
	if (rc == 0)
		afs_nodes_move(op->fs, from, to,
			       afs_shared_find(op->fs, &op->call, to, &found) == 0 ? &found : NULL);
	else if (*copied)
		afs_nodes_remove(op->fs, to);
	return rc;
}

static void on_rename(fuse_req_t req, fuse_ino_t from_dir, const char *from_name, fuse_ino_t to_dir,
		      const char *to_name, unsigned flags)
{
	struct afs_shared_op op = afs_shared_op(req);
	g_autofree char *from = afs_shared_child_path(op.fs, from_dir, from_name);
	g_autofree char *to = NULL;
	bool copied = false;
	int rc = afs_shared_new_path(&op, to_dir, to_name, &to) ?: move(&op, from, to, flags, &copied);

	afs_shared_reply_status(&op, rc);
	/* Not sooner: the kernel holds the directory until it has the reply. */
	if (rc < 0 && copied)
		afs_shared_invalidate(op.fs, to);
}

/* EPERM is what FAT gives for these three, so programs know it. */
static void on_link(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino, G_GNUC_UNUSED fuse_ino_t dir,
		    G_GNUC_UNUSED const char *name)
{
	fuse_reply_err(req, EPERM);
}

static void on_symlink(fuse_req_t req, G_GNUC_UNUSED const char *target, G_GNUC_UNUSED fuse_ino_t dir,
		       G_GNUC_UNUSED const char *name)
{
	fuse_reply_err(req, EPERM);
}

static void on_mknod(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t dir, G_GNUC_UNUSED const char *name,
		     G_GNUC_UNUSED mode_t mode, G_GNUC_UNUSED dev_t rdev)
{
	fuse_reply_err(req, EPERM);
}

/* A bucket has no size, and programs refuse to write where there seems to be no room. */
static void on_statfs(fuse_req_t req, G_GNUC_UNUSED fuse_ino_t ino)
{
	const uint64_t plenty = UINT64_C(1) << 38;

	fuse_reply_statfs(req, &(struct statvfs){ .f_bsize = 4096,
						  .f_frsize = 4096,
						  .f_blocks = plenty,
						  .f_bfree = plenty,
						  .f_bavail = plenty,
						  .f_files = plenty,
						  .f_ffree = plenty,
						  .f_namemax = NAME_MAX });
}

void afs_add_shared_name_ops(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = on_lookup;
	ops->forget = on_forget;
	ops->mkdir = on_mkdir;
	ops->unlink = ops->rmdir = on_remove;
	ops->rename = on_rename;
	ops->link = on_link;
	ops->symlink = on_symlink;
	ops->mknod = on_mknod;
	ops->statfs = on_statfs;
}
