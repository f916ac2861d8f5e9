/* Looking at a plain object, and reading one version of it. */
#pragma once

#include "store/store.h"

/* A HEAD for which a missing object is no failure, but zeros with an empty ETag. */
int afs_object_look(struct afs_store *store, const char *path, struct afs_object_info *ret,
		    struct afs_error *err);

/* The same, with the object's first bytes if any are wanted. */
struct afs_sighting {
	uint64_t wanted_bytes;
	struct afs_object_info info;
	GBytes *start; /* NULL if none were wanted, or there is no object */
};

int afs_object_sight(struct afs_store *store, const char *path, struct afs_sighting *sighting,
		     struct afs_error *err);
void afs_sighting_clear(struct afs_sighting *sighting);
#define AFS_AUTO_SIGHTING __attribute__((cleanup(afs_sighting_clear))) struct afs_sighting

/* The rest give -ESTALE if that version has been replaced or removed. */
int afs_object_read(struct afs_store *store, const char *path, const struct afs_object_info *version,
		    uint64_t start, uint64_t end, GBytes **ret, struct afs_error *err);
/* Writes all of it into fd. */
int afs_object_download(struct afs_store *store, const char *path, const struct afs_object_info *version,
			int fd, struct afs_error *err);
/* Also -ESTALE if fd has other bytes. */
int afs_object_compare(struct afs_store *store, const char *path, const struct afs_object_info *version,
		       int fd, struct afs_error *err);
