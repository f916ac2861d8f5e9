/* The local store: one plain file an object, under a directory. Only regular files are objects. Every path is
 * opened a segment at a time with O_NOFOLLOW, so no key or link leads outside. */
#pragma once

#include <sys/stat.h>

#include "store/backend.h"

/* Objects are written here, then moved into place. It holds no keys. */
#define AFS_LOCAL_SCRATCH "_agentfs/tmp/"

struct afs_local_store {
	struct afs_store store;
	int root_fd;
};

/* Opens the folder that holds path's last segment; like open(2), returns a descriptor, or -1 with errno. */
int afs_local_open_parent(const struct afs_local_store *local, const char *path, bool create);
/* Whether an errno from opening a path means that no object is there. */
bool afs_local_is_absent(int code);
/* -ENXIO if the directory has been deleted, which must not pass for an empty store. */
int afs_local_check_root(const struct afs_local_store *local, struct afs_error *err);
struct afs_object_info afs_local_describe(const struct stat *st);
/* Reports code, a positive errno, as the outcome of doing verb to key. */
void afs_local_set_error(const struct afs_local_store *local, int code, const char *verb, const char *key,
			 struct afs_error *err);
#define afs_local_fail(local, code, verb, key, err)                                                          \
	(afs_local_set_error((local), (code), (verb), (key), (err)), afs_error_result(err))

int afs_local_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err);
