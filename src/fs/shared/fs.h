/* The FUSE side of a shared mount.
 *
 * The kernel keeps a node's pages and attributes for ever, so a file's node stands for one version of its
 * object and what this mount writes on top of it. Another version gets another node. Only names expire.
 * An open that finds its node outdated gives ESTALE, at which the kernel looks the name up again and retries
 * once, unseen by the caller. */
#pragma once

#include "base/idmap.h"
#include "fs/request.h"
#include "shared/contents.h"
#include "shared/drafts.h"

struct afs_node {
	fuse_ino_t id;
	bool is_directory;

	/* The rest is under the filesystem's lock. */
	char *path;
	bool named;   /* path leads to it */
	bool removed; /* by this mount */
	/* Without an ETag, only the path's draft has the bytes. */
	struct afs_object_info version;
	struct afs_reading **reading; /* of version, in an atomic rc box; may be NULL */
	bool was_read;                /* so version has existed, and the kernel may have its pages */
	bool has_own_time;
	bool diverged;    /* an upload was refused or failed, so its pages may be of no version */
	uint64_t changed; /* the filesystem's changes when this mount last changed it */
	uint64_t checked; /* the filesystem's flocks_taken when the store last confirmed version */
	uint64_t lookups;
	unsigned handles, writers;
	unsigned idle_flockers; /* handles that use flock but do not hold it, and so rely on no version */
};

/* An open file. */
struct afs_handle {
	struct afs_node *node;
	struct afs_draft *draft; /* if it is open for writing */
	struct afs_lock *lock;   /* flock's; it outlasts flocked by the time of a request */

	/* Under the filesystem's lock. */
	char *flocked; /* the path that it holds, or NULL */
	bool is_idle_flocker;
};

struct afs_shared_fs {
	const struct afs_settings *settings;
	struct afs_idmap idmap;
	struct afs_store *store;
	struct afs_listings *listings;
	struct afs_contents *contents;
	struct afs_drafts *drafts; /* NULL if it is read-only */
	struct afs_loop **loop;
	int64_t mounted_ms;

	GMutex lock;
	GCond changed; /* a writer has come, or a flock has gone */
	GHashTable *by_id, *by_path;
	GHashTable *misses; /* paths that the kernel may remember as missing, to when it forgets them */
	int64_t misses_swept_ms;
	GHashTable *handles, *directories; /* those that are open */
	GHashTable *retrying;              /* from threads whose last open gave ESTALE to its path */
	GHashTable *flocks;                /* by path: how many share it, or -1 for one alone */
	_Atomic unsigned flock_waiters;
	fuse_ino_t last_id;
	_Atomic uint64_t changes;
	uint64_t flocks_taken;
};

/* What a path was found to be. */
struct afs_found {
	struct afs_listed listed;
	bool is_draft;
	uint64_t changes; /* the filesystem's, just before */
};

struct afs_shared_op {
	fuse_req_t req;
	struct afs_shared_fs *fs;
	struct afs_call call;
};

static inline struct afs_shared_op afs_shared_op(fuse_req_t req)
{
	return (struct afs_shared_op){ req, fuse_req_userdata(req), afs_request_call() };
}

static inline bool afs_shared_failed(struct afs_shared_op *op, int rc)
{
	return afs_request_failed(op->req, &op->call, rc);
}

static inline void afs_shared_reply_status(struct afs_shared_op *op, int rc)
{
	if (!afs_shared_failed(op, rc))
		fuse_reply_err(op->req, 0);
}

/* For a callback that changes the bucket, and so must wait. */
static inline int afs_shared_begin_change(const struct afs_shared_op *op)
{
	if (!op->fs->drafts)
		return -EROFS;
	return op->call.may_wait ? 0 : -EWOULDBLOCK;
}

/* The caller's key in `retrying`. */
static inline void *afs_shared_thread(const struct afs_shared_op *op)
{
	return GINT_TO_POINTER(fuse_req_ctx(op->req)->pid); /* NOLINT(performance-no-int-to-ptr) */
}

static inline void *afs_shared_opened(const struct fuse_file_info *file)
{
	return (void *)(uintptr_t)file->fh; /* NOLINT(performance-no-int-to-ptr) */
}

void afs_nodes_init(struct afs_shared_fs *fs);
void afs_nodes_clear(struct afs_shared_fs *fs);

/* These need the lock. */
bool afs_node_matches(const struct afs_node *node, const struct afs_found *found);
void afs_node_set_version(struct afs_node *node, const struct afs_found *found);
void afs_node_drop_reading(struct afs_node *node);
void afs_node_unname(struct afs_shared_fs *fs, struct afs_node *node);
void afs_node_free_if_unused(struct afs_shared_fs *fs, struct afs_node *node);

/* The rest take it. A node that a request names outlives the request. */
struct afs_node *afs_node_of(struct afs_shared_fs *fs, fuse_ino_t id);
char *afs_node_path(struct afs_shared_fs *fs, const struct afs_node *node);
struct stat afs_node_stat(struct afs_shared_fs *fs, const struct afs_node *node);
char *afs_shared_child_path(struct afs_shared_fs *fs, fuse_ino_t dir, const char *name);
void afs_reading_unref(struct afs_reading **reading);

/* As afs_listings_lookup(), but a draft comes first. */
int afs_shared_find(struct afs_shared_fs *fs, struct afs_call *call, const char *path, struct afs_found *ret);
/* Has the store say what the object is now, for afs_shared_find(). Returns whether there is one. */
int afs_shared_ask_store(struct afs_shared_fs *fs, struct afs_call *call, const char *path);
void afs_shared_note_object(void *fs, const char *key, const struct afs_object_info *info);
/* The name now belongs to the other client's version, whichever call made the upload. */
void afs_shared_note_conflict(void *fs, const char *path);

/* The entry counts as a lookup of its node: forget it if the kernel does not get it. */
struct fuse_entry_param afs_nodes_enter(struct afs_shared_fs *fs, const char *path,
					const struct afs_found *found);
struct fuse_entry_param afs_nodes_enter_miss(struct afs_shared_fs *fs, const char *path,
					     const struct afs_found *found);
void afs_nodes_forget(struct afs_shared_fs *fs, fuse_ino_t id, uint64_t lookups);
/* After this mount has changed the bucket. */
void afs_nodes_remove(struct afs_shared_fs *fs, const char *path);
void afs_nodes_move(struct afs_shared_fs *fs, const char *from, const char *to,
		    const struct afs_found *moved);

/* These have the limits of afs_loop_invalidate_name(). */
void afs_shared_invalidate(struct afs_shared_fs *fs, const char *path);
/* Forgets the listings, here and in the kernel. */
int afs_shared_refresh(struct afs_shared_fs *fs, struct afs_call *call);

/* The path for a new name, or why it cannot be one. */
int afs_shared_new_path(struct afs_shared_op *op, fuse_ino_t dir, const char *name, char **ret);

/* Sets *ret to the draft that has the node's bytes, which the caller closes, or to NULL. Fails only with
 * -EWOULDBLOCK. */
int afs_node_find_draft(struct afs_shared_op *op, const struct afs_node *node, struct afs_draft **ret);
/* -ESTALE: its version has gone from the bucket. */
int afs_node_read(struct afs_shared_op *op, struct afs_node *node, uint64_t offset, size_t size,
		  GBytes **ret);
/* file may be NULL. False if it has failed, and dealt with the request. */
bool afs_node_resize(struct afs_shared_op *op, struct afs_node *node, const struct fuse_file_info *file,
		     uint64_t size);

/* Lets this mount's other flocks in, short of releasing handle->lock. Needs the lock. */
void afs_handle_leave_flock(struct afs_shared_fs *fs, struct afs_handle *handle);
/* For when no RELEASE can come any more. */
void afs_shared_close_handles(struct afs_shared_fs *fs);
void afs_directory_free(void *arg);

void afs_add_shared_name_ops(struct fuse_lowlevel_ops *ops);
void afs_add_shared_directory_ops(struct fuse_lowlevel_ops *ops);
void afs_add_shared_file_ops(struct fuse_lowlevel_ops *ops);
void afs_add_shared_read_ops(struct fuse_lowlevel_ops *ops);
void afs_add_shared_attribute_ops(struct fuse_lowlevel_ops *ops);
void afs_add_shared_flock_ops(struct fuse_lowlevel_ops *ops);
