/* A file, link or directory tree as a stream of bytes, for copying into and out of a sandbox. Both ends walk
 * by descriptor and follow no link, and the receiver believes nothing. This uses only libc, because init
 * does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct afs_copy {
	FILE *stream;
	/* The receiver leaves out links that lead out of what is copied, and lets no other user write. */
	bool cautious;
	uint64_t bytes_max; /* that the receiver writes; 0 for no limit */
	/* The receiver leaves out the names, and the links to paths, that this is true of. May be NULL. */
	bool (*is_git)(const char *path);

	uint64_t files, bytes; /* so far */
	uint64_t skipped;      /* links as above, and FIFOs, sockets and devices */
	uint64_t skipped_git;
};

/* A link at path itself is sent as a link. */
int afs_copy_send(struct afs_copy *copy, const char *path, struct afs_error *err);
/* As cp -r does: the copy is called name in the directory at path if there is one, and otherwise path. Files
 * are replaced and directories merged. The name "." stands for that directory itself. */
int afs_copy_receive(struct afs_copy *copy, const char *path, const char *name, struct afs_error *err);

/* Init's builtins "cp-out PATH" and "cp-in PATH NAME", on the standard streams. Returns the exit status. */
int afs_copy_builtin(char *const *argv);
