/* The files and symbolic links in which two commits differ, at a cost that follows the difference.
 * Only what a patch can carry counts: content, a link's text, and whether the owner may execute. */
#pragma once

#include "workspace/workspace.h"

enum afs_change_kind {
	AFS_CHANGE_ADDED = 'A',
	AFS_CHANGE_DELETED = 'D',
	AFS_CHANGE_MODIFIED = 'M',
	AFS_CHANGE_RENAMED = 'R',
	AFS_CHANGE_RETYPED = 'T', /* a file became a link, or the reverse */
};

/* A file or link in one commit. All is zero where there is none. */
struct afs_file_state {
	char *path;    /* from the root, with no leading slash */
	uint32_t mode; /* as git has them: 0100644, 0100755 or 0120000 */
	uint64_t ino, size, stamp;
	char *target; /* of a link */
};

/* Why a person should look before applying a change. */
enum afs_risk {
	AFS_RISK_RUN_BY_TOOL = 1 << 0,
	AFS_RISK_EXECUTABLE = 1 << 1,
	AFS_RISK_LINK_OUTSIDE = 1 << 2,
	AFS_RISK_REPOSITORY = 1 << 3,
	AFS_RISK_CASE_COLLISION = 1 << 4,
	AFS_RISK_END = 1 << 5,
};

struct afs_change {
	enum afs_change_kind kind;
	struct afs_file_state old, new;
	bool same_content;
	unsigned risks;
};

static inline const char *afs_change_path(const struct afs_change *change)
{
	return change->new.path ?: change->old.path;
}

enum afs_omission_reason {
	AFS_OMITTED_IGNORED,
	AFS_OMITTED_GIT,
	AFS_OMITTED_SPECIAL, /* a FIFO, socket or device */
	AFS_OMITTED_EMPTY,   /* a directory that came or went with nothing in it */
	AFS_OMISSION_REASONS,
};

/* A path that was touched, but is not among the changes. A directory's ends in a slash. */
struct afs_omission {
	char *path;
	enum afs_omission_reason reason;
};

struct afs_changes {
	GArray *list;    /* of struct afs_change, by path */
	GArray *omitted; /* of struct afs_omission, by path */
};

/* For reading the changed files. A few are fetched one by one, and many by whole packs. */
static inline struct afs_call afs_changes_read_call(const GArray *list)
{
	return (struct afs_call){ .may_wait = true, .scattered = list->len <= 200 };
}

struct afs_change_filter {
	/* 1 to leave path out, with all that is below it. Asked of a directory before its content. */
	int (*ignores)(void *arg, const char *path, bool is_dir, bool existed, struct afs_error *err);
	/* Hears from several threads, before any question, of directories that some will be about. */
	void (*foresee)(void *arg, uint64_t dir);
	void *arg;
};

struct afs_changes_request {
	struct afs_workspace *before, *after; /* read-only */
	bool one_session;                     /* so an inode number means the same file in both */
	/* NULL-ended; NULL for all. Each is a path, with what is below it, or a pattern in which * matches /
	 * too. */
	const char *const *paths;
	struct afs_change_filter filter; /* may be all zero */
};

/* .git is always left out. -E2BIG: too many paths differ. -ENAMETOOLONG: one is too long. */
int afs_changes_find(const struct afs_changes_request *request, struct afs_changes **ret,
		     struct afs_error *err);
/* The same, but it reads no content, so a file that was only touched counts, and each change has only its
 * paths. */
int afs_changes_list_touched(const struct afs_changes_request *request, struct afs_changes **ret,
			     struct afs_error *err);
void afs_changes_free(struct afs_changes *changes);
AFS_DEFINE_AUTO(afs_changes, afs_changes_free)
