/* Changes as a patch for git apply. It needs libgit2. */
#pragma once

#include "transfer/changes.h"

enum afs_patch_line {
	AFS_PATCH_HEADER,
	AFS_PATCH_HUNK,
	AFS_PATCH_ADDED,
	AFS_PATCH_DELETED,
	AFS_PATCH_OTHER,
};

struct afs_line_counts {
	uint64_t added, deleted;
	bool binary;
};

struct afs_patch_request {
	struct afs_workspace *before, *after;
	const struct afs_changes *changes;
	uint64_t bytes_max; /* to read, of all files together */
	/* Takes each line in turn, without its newline; false gives up. NULL only counts. */
	bool (*put)(void *arg, enum afs_patch_line kind, struct afs_bytes line);
	void *arg;
	struct afs_line_counts *counts; /* zeroed, one for each change; may be NULL */
};

/* -EFBIG, before any line: the files are larger than bytes_max. */
int afs_patch_make(const struct afs_patch_request *request, struct afs_error *err);

/* prefix and path as git writes them: in quotes, with escapes, unless all is plain ASCII. The caller frees
 * it. */
char *afs_patch_quote(const char *prefix, const char *path);
