/* Reading a workspace by path. Paths are relative to its root, which is "". Every call may wait for the
 * store, and describes every failure in err. */
#pragma once

#include "workspace/files.h"

/* Without the NUL. It also bounds depth. */
#define AFS_PATH_MAX 4095

/* Turns the result of a call of files.h into an error that names path. 0 and above pass through. */
int afs_path_result(int rc, const struct afs_call *call, const char *path, struct afs_error *err);
/* dir/name, where dir may be "". The caller frees it. */
char *afs_path_join(const char *dir, const char *name);

/* Finds what a person means by path, which may have ".", ".." and extra slashes. Links on the way are
 * followed inside the workspace; one at the end only with `follow`. ret_path, which may be NULL, gets the
 * path with none of those, for the caller to free. -EXDEV: it leads outside. -ENOENT, -ENOTDIR, -ELOOP. */
int afs_resolve(struct afs_workspace *ws, const char *path, bool follow, struct stat *ret, char **ret_path,
		struct afs_error *err);

struct afs_walk_entry {
	const char *path, *name; /* good during the visit */
	unsigned depth;          /* 0 for those directly in the walk's directory */
	struct stat st;
};

enum {
	AFS_WALK_SKIP = 1, /* from a visit: do not enter this directory */
};

/* Returns 0, AFS_WALK_SKIP, or an error that ends the walk. It may call the workspace. */
typedef int afs_walk_visitor(void *arg, const struct afs_walk_entry *entry, struct afs_error *err);

/* Visits all that is below dir, whose path is given: each directory just before its content, and names in
 * bytewise order. Follows no link. -ELOOP: a directory has two names. -ENAMETOOLONG: past AFS_PATH_MAX. */
int afs_walk(struct afs_workspace *ws, uint64_t dir, const char *path, afs_walk_visitor *visit, void *arg,
	     struct afs_error *err);

/* A regular file, read from start to end. Fill in the first three, and zero the rest. */
struct afs_file_stream {
	struct afs_workspace *ws;
	const char *path; /* for messages */
	struct stat st;
	uint64_t offset, data_end;
};

/* Moves offset past any hole, and sets data_end to the start of the next. 1, or 0 if only a hole is left.
 * To list a file's runs of data, set offset to data_end and call again. */
int afs_file_stream_find_data(struct afs_file_stream *stream, struct afs_error *err);
/* Reads the next bytes that are not a hole, which end at stream->offset. Returns how many; 0 at the end. */
ssize_t afs_file_stream_read_data(struct afs_file_stream *stream, void *buffer, size_t size,
				  struct afs_error *err);
/* Reads the next bytes, with zeros for holes. It fits struct afs_source, with the stream as arg. */
ssize_t afs_file_stream_read(void *arg, void *buffer, size_t size, struct afs_error *err);

/* A file's size less its holes, to within a block. */
static inline uint64_t afs_data_bytes(const struct stat *st)
{
	return MIN((uint64_t)st->st_size, (uint64_t)st->st_blocks * 512);
}
