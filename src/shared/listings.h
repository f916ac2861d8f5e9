/* What is under a shared mount's prefix, as listed a short while ago. Kept in SQLite, where the user's other
 * mounts of the bucket, and the next mount, find it.
 *
 * A path is a key relative to the store's prefix, without a slash at either end; the root is "".
 * Where `a` is beside `a/b` the directory has the name, and the object is hidden. So are keys with a segment
 * that is empty, ".", "..", not UTF-8 or longer than NAME_MAX, and everything in a folder called _agentfs.
 *
 * Threads: all calls but afs_listings_free() may overlap. Those that take a call may give -EWOULDBLOCK,
 * -EINTR, or -EACCES and -EIO with call->err set. */
#pragma once

#include "base/call.h"
#include "store/store.h"

struct afs_listings;

struct afs_listed {
	bool is_directory;
	struct afs_object_info info; /* zero for a directory */
	int64_t fresh_ms;            /* how much longer the answer holds, for the kernel's caches */
};

struct afs_listings_config {
	struct afs_store *store; /* opened at the mount's prefix; borrowed */
	const char *cache_dir;
	int64_t ttl_ms;      /* 0: every call asks the store */
	int64_t deadline_ms; /* the longest that a call waits without progress */
};

/* Makes no request. Has threads and SQLite connections, so it cannot be used across fork(). */
int afs_listings_open(const struct afs_listings_config *config, struct afs_listings **ret,
		      struct afs_error *err);
void afs_listings_free(struct afs_listings *listings);
AFS_DEFINE_AUTO(afs_listings, afs_listings_free)

/* Whether a file or directory of that name can be shown. */
bool afs_listings_shows_name(const char *name);

/* -ENOENT: nothing has that name, and then too ret->fresh_ms is set. The root always exists. */
int afs_listings_lookup(struct afs_listings *listings, struct afs_call *call, const char *path,
			struct afs_listed *ret);

/* Returns false to stop. It must not call the listings. */
typedef bool afs_listed_visitor(void *arg, const char *name, const struct afs_listed *entry);

/* Visits the next entries of a directory: some, not all, so call it again until it visits none. The order is
 * that of keys, in which a directory's name ends in '/'. cursor starts empty, and is moved past each entry
 * for which visit returns true. Returns how many those were. A missing directory is empty. */
int afs_listings_read(struct afs_listings *listings, struct afs_call *call, const char *path, GString *cursor,
		      afs_listed_visitor *visit, void *arg);

/* Visits, by their paths, up to count of the files that follow path in the order of keys, in any directory.
 * It makes no request and may leave some out, so it serves only for guesses. */
void afs_listings_peek(struct afs_listings *listings, const char *path, unsigned count,
		       afs_listed_visitor *visit, void *arg);

/* These record what the store has just confirmed, and make no request. A listing that was under way
 * does not undo them. key is a path, or a path and '/' for a directory's marker. */
void afs_listings_note_put(struct afs_listings *listings, const char *key,
			   const struct afs_object_info *info);
/* The directories above key stay, even if empty, until they are listed again. For a marker's key, the
 * directory goes with all that was in it, whether or not it had a marker. */
void afs_listings_note_removal(struct afs_listings *listings, const char *key);

/* Forgets path and all that is under it, for every mount of this host. */
void afs_listings_drop(struct afs_listings *listings, const char *path);
