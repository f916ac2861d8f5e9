/* Puts files, directories and links into a writable workspace by path. No link is ever followed, and each
 * file appears whole, in one step, in place of whatever had its name. For one thread; the workspace may be in
 * use meanwhile. Every failure is described in call->err. */
#pragma once

#include "workspace/commits.h"
#include "workspace/files.h"

#define AFS_INGEST_DEPTH_MAX 256
#define AFS_INGEST_SIZE_MAX (16384 * AFS_GIB)

enum afs_item_kind {
	AFS_ITEM_FILE,
	AFS_ITEM_DIRECTORY,
	AFS_ITEM_SYMLINK,
	AFS_ITEM_HARD_LINK,
	AFS_ITEM_KINDS,
};

struct afs_item {
	enum afs_item_kind kind;
	const char *path; /* from the root */
	uint32_t mode;    /* permissions; a file loses setuid and setgid */
	struct timespec mtime;
	uint64_t size;      /* of a file, holes included */
	const char *target; /* a symbolic link's text, or the path of an earlier item for a hard link */
	bool exclusive;     /* a taken name is -EEXIST, unless both are directories */
};

struct afs_ingest_counts {
	uint64_t items[AFS_ITEM_KINDS]; /* with the directories that paths only implied */
	uint64_t bytes;                 /* without holes */
};

/* Drops "." and empty parts, so the root is "". The caller frees *ret. -EBADMSG: the path is absolute or has
 * "..". -ENAMETOOLONG: it is too long or too deep. */
int afs_item_path_clean(const char *path, char **ret, struct afs_error *err);

struct afs_ingest;

/* Borrows all three. observer may be NULL. What it makes belongs to the owner of the root. */
struct afs_ingest *afs_ingest_new(struct afs_workspace *ws, struct afs_call *call,
				  const struct afs_observer *observer);
void afs_ingest_free(struct afs_ingest *ingest);
AFS_DEFINE_AUTO(afs_ingest, afs_ingest_free)

/* Each item is a begin, for a file any writes, and an end. One that is not ended leaves only its parents,
 * which begin makes. After a failure the next item may begin. -ENOTDIR: a parent is a file or a link. */
int afs_ingest_begin(struct afs_ingest *ingest, const struct afs_item *item);
/* Any amount, within the item's size. What is never written is a hole. */
int afs_ingest_write(struct afs_ingest *ingest, uint64_t offset, struct afs_bytes data);
/* ret may be NULL. -EISDIR: only a directory can take a directory's name. -EEXIST: the name has had an item
 * of this ingest already. */
int afs_ingest_end(struct afs_ingest *ingest, struct stat *ret);
/* Gives the last directories their times. It does not sync. */
int afs_ingest_finish(struct afs_ingest *ingest);

struct afs_ingest_counts afs_ingest_counts(const struct afs_ingest *ingest);
/* The items of all kinds. */
uint64_t afs_ingest_total(const struct afs_ingest *ingest);
