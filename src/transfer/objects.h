/* Reads the plain objects under a prefix: many requests at once, in bounded memory, delivered in order. */
#pragma once

#include "store/store.h"

/* Each callback runs on the caller's thread, and ends the fetch by failing. path is the key without the
 * prefix, and is untrusted. A directory's marker ends in '/'. Nothing in an _agentfs/ folder is seen. */
struct afs_objects {
	struct afs_store *store;
	const char *prefix; /* empty, or ends in '/' */
	/* Sees the listing, some way ahead of take. Returns 1 to fetch the object, or 0. */
	int (*want)(void *arg, const char *path, const struct afs_object_info *info, struct afs_error *err);
	/* Gets one object after another, each from its start, and all of one version. An object is whole when
	 * offset + data.size is info->size; an empty one gets one call. */
	int (*take)(void *arg, const char *path, const struct afs_object_info *info, uint64_t offset,
		    struct afs_bytes data, struct afs_error *err);
	/* An object that was replaced or deleted since it was listed gets no more calls. Without this, it
	 * fails the fetch with -ESTALE. */
	bool skip_changed;
	void *arg;
};

/* An object has neither modes nor a file's time, so these stand in. */
#define AFS_OBJECT_FILE_MODE 0644
#define AFS_OBJECT_DIRECTORY_MODE 0755

static inline struct timespec afs_object_mtime(const struct afs_object_info *info)
{
	return (struct timespec){ info->modified_ms / 1000, info->modified_ms % 1000 * 1000000 };
}

int afs_objects_fetch(const struct afs_objects *objects, struct afs_error *err);
