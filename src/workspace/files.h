/* File operations on a workspace, by inode number, with Linux's errors. Each is atomic.
 * Permissions are the caller's business. A name is any bytes but '/' and NUL, and not "." or "..".
 * Inode numbers are never reused and stay below AFS_INO_LIMIT; a freed one gives -ESTALE.
 * What these calls take and put in st_ino is a handle: the number, and above it a version. That is 0 until a
 * rollback replaces the content of a file that is held. Its old handle then gives -ESTALE. */
#pragma once

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "workspace/workspace.h"

#define AFS_ROOT_INO 1
#define AFS_INO_LIMIT ((uint64_t)1 << 44)
#define AFS_FILE_SIZE_MAX ((uint64_t)INT64_MAX)

static inline uint64_t afs_handle_ino(uint64_t handle)
{
	return handle % AFS_INO_LIMIT;
}

int afs_getattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, struct stat *ret);
/* The same, with a number that changes whenever the content does, and that forks and rollbacks preserve. */
int afs_getstamp(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, struct stat *ret,
		 uint64_t *ret_stamp);
int afs_lookup(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name,
	       struct stat *ret);
/* Drops holds. An inode with no name lives until its last hold goes. Never waits. */
void afs_forget(struct afs_workspace *ws, uint64_t ino, uint64_t holds);
int afs_statfs(struct afs_workspace *ws, struct statvfs *ret);

enum afs_set {
	AFS_SET_MODE = 1 << 0,
	AFS_SET_UID = 1 << 1,
	AFS_SET_GID = 1 << 2,
	AFS_SET_SIZE = 1 << 3,  /* also stamps mtime, unless AFS_SET_MTIME is given */
	AFS_SET_ATIME = 1 << 4, /* tv_nsec may be UTIME_NOW */
	AFS_SET_MTIME = 1 << 5,
	AFS_SET_DROP_SETID = 1 << 6, /* clear setuid, and setgid if the group may execute */
};

/* Takes the fields named by `which` from values, and stamps ctime. */
int afs_setattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, unsigned which,
		const struct stat *values, struct stat *ret);

struct afs_new_inode {
	uint32_t mode;     /* with the type */
	uint32_t uid, gid; /* a setgid directory overrides gid */
	uint64_t rdev;
	const char *target; /* of a symbolic link */
	/* For making a whole file in one step: */
	struct afs_bytes data;        /* of a regular file; at most AFS_WRITE_MAX */
	const struct timespec *mtime; /* NULL for now */
	bool replace;                 /* take the name from whatever has it, but a directory (-EISDIR) */
};

/* Makes any type of inode. A NULL name makes a file with no link, as O_TMPFILE does; it needs call->hold. */
int afs_create(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name,
	       const struct afs_new_inode *inode, struct stat *ret);
int afs_link(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t dir, const char *name,
	     struct stat *ret);
/* The same, but takes the name as `replace` does. */
int afs_link_over(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t dir,
		  const char *name, struct stat *ret);
int afs_unlink(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name);
int afs_rmdir(struct afs_workspace *ws, struct afs_call *call, uint64_t dir, const char *name);
/* flags: 0, RENAME_NOREPLACE or RENAME_EXCHANGE. */
int afs_rename(struct afs_workspace *ws, struct afs_call *call, uint64_t from_dir, const char *from_name,
	       uint64_t to_dir, const char *to_name, unsigned flags);
/* The caller frees *ret. */
int afs_readlink(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, char **ret);

struct afs_readdir {
	uint64_t cookie; /* 0, or an entry's next_cookie, which stays valid whatever changes */
	bool attributes; /* without it st has only st_ino and the type, and nothing gains a hold */
	/* False: no room, and the entry is not taken. Runs under the workspace's lock. "." and ".." come
	 * first, never with attributes or holds. */
	bool (*visit)(void *arg, const char *name, const struct stat *st, uint64_t next_cookie);
	void *arg;
};

/* May stop early; only a call that visits nothing marks the end. On failure nothing was visited. */
int afs_readdir(struct afs_workspace *ws, struct afs_call *call, uint64_t dir,
		const struct afs_readdir *request);

/* Short only at the end of the file. */
int afs_read(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t offset, void *buffer,
	     size_t size, size_t *ret_size);

#define AFS_FETCH_FILE_BYTES (4 * AFS_MIB)

/* Says that these files will be read soon. Starts to fetch that much of each, in few requests, as far as
 * memory allows and until the files add up to max_bytes. Numbers that name no regular file are passed over.
 * It may wait for the tree, but not for the data. Returns the size of those parts as they are stored. */
uint64_t afs_fetch_files(struct afs_workspace *ws, struct afs_call *call, const uint64_t *inos, size_t count,
			 uint64_t max_bytes);

enum afs_write_flags {
	AFS_WRITE_DROP_SETID = 1 << 0,
	AFS_WRITE_MAPPED = 1 << 1, /* the kernel writing back a page: never extends the file */
};

#define AFS_WRITE_MAX (4 * AFS_MIB)

/* Writes all of data, which is at most AFS_WRITE_MAX, or nothing. */
int afs_write(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t offset,
	      struct afs_bytes data, unsigned flags);
/* mode: FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE and FALLOC_FL_ZERO_RANGE; else -EOPNOTSUPP. */
int afs_fallocate(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, int mode, uint64_t offset,
		  uint64_t length);
/* May copy less than asked, as copy_file_range does. Holes stay holes. */
int afs_copy_range(struct afs_workspace *ws, struct afs_call *call, uint64_t from_ino, uint64_t from_offset,
		   uint64_t to_ino, uint64_t to_offset, uint64_t length, uint64_t *ret_length);
/* whence: SEEK_DATA or SEEK_HOLE. */
int afs_seek(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, uint64_t offset, int whence,
	     uint64_t *ret);

int afs_getxattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, const char *name,
		 GBytes **ret);
/* The names, each ended by NUL. */
int afs_listxattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, GBytes **ret);
/* flags: 0, XATTR_CREATE or XATTR_REPLACE. */
int afs_setxattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, const char *name,
		 struct afs_bytes value, int flags);
int afs_removexattr(struct afs_workspace *ws, struct afs_call *call, uint64_t ino, const char *name);
