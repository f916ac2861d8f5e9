/* What a session should hold, kept in the simplest way. Any difference fails the running cmocka test. */
#pragma once

#include "workspace_support.h"

#define MODEL_NAMES 8
#define MODEL_XATTRS 3

struct model_inode {
	uint32_t mode; /* 0 once it is freed */
	uint32_t nlink, holds;
	uint64_t parent;                /* of a directory */
	uint64_t children[MODEL_NAMES]; /* by the index of their names; 0 where there is none */
	struct timespec atime;
	GByteArray *data;    /* of a file, or a link's text */
	GByteArray *written; /* 1 for each byte of a file that is not in a hole */
	GBytes *xattrs[MODEL_XATTRS];
};

struct model {
	GPtrArray *inodes; /* by number */
};

/* Of ws, which must be a new session. */
struct model *model_new(struct afs_workspace *ws);
struct model *model_copy(const struct model *model);
void model_free(struct model *model);
AFS_DEFINE_AUTO(model, model_free)

/* Makes one random operation on both, and compares the results. */
void model_step(struct model *model, struct afs_workspace *ws, GRand *random);
/* As when the workspace is closed or crashes. It frees its own orphans with its next commit. */
void model_drop_holds(struct model *model);
/* Compares every live inode. */
void model_check(const struct model *model, struct afs_workspace *ws);
void model_check_usage(const struct model *model, struct afs_workspace *ws);

/* For model_step(). */
extern const char *const model_names[MODEL_NAMES];
extern const char *const model_xattr_names[MODEL_XATTRS];
struct model_inode *model_add(struct model *model, const struct stat *st);
void model_free_if_unused(struct model_inode *inode);

static inline struct model_inode *model_inode(const struct model *model, uint64_t ino)
{
	return model->inodes->pdata[ino];
}
