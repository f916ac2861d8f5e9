/* The changes that go into one commit, in memory and in one journal file, which also stages the bytes
 * that were written. Reference-counted. It changes under the workspace's lock until it is sealed. */
#pragma once

#include "workspace/change.h"
#include "workspace/entry.h"

struct afs_generation {
	struct afs_changes changes;
	struct afs_lineage lineage; /* of the commit that it will make */
	struct afs_lineage parent;  /* of what it applies to */
	uint64_t parent_size;       /* of the parent's file, which shows whether that is whole */
	uint64_t epoch;
	int dir_fd;    /* borrowed */
	int fd;        /* -1 until the first change */
	uint64_t size; /* of its whole records; 0 until the first */
	uint64_t salt;
	int64_t first_change_ms;
	/* The kernel reports a lost write once, to one caller, and replay would stop there for good. */
	GMutex flush_lock;
	int flush_error;      /* flush_lock */
	bool name_is_durable; /* flush_lock */
};

/* The first of a new journal, over commit; or the one after `previous`. */
struct afs_generation *afs_generation_first(int dir_fd, uint64_t epoch, const struct afs_entry *commit);
struct afs_generation *afs_generation_next(const struct afs_generation *previous);
struct afs_generation *afs_generation_ref(struct afs_generation *generation);
void afs_generation_unref(struct afs_generation *generation);
AFS_DEFINE_AUTO(afs_generation, afs_generation_unref)

/* Journals the change and then applies it, or does neither. Returns a negative errno. */
int afs_generation_append(struct afs_generation *generation, struct afs_bytes change,
			  struct afs_bytes payload);
/* Makes what has been appended survive a power cut. Needs no lock. After a failure it always fails. */
int afs_generation_flush(struct afs_generation *generation, struct afs_error *err);
int afs_generation_read(const struct afs_generation *generation, uint64_t position, void *buffer, size_t size,
			struct afs_error *err);
/* Removes the file, which stays readable until the last reference goes. */
void afs_generation_discard(const struct afs_generation *generation);
size_t afs_generation_memory(const struct afs_generation *generation);

#define AFS_JOURNAL_SUFFIX ".journal"
#define AFS_JOURNAL_HEADER_SIZE 80

/* Reads a journal file back, up to its first bad record. -EBADMSG: not even its header is whole. */
int afs_generation_load(int dir_fd, const char *name, struct afs_generation **ret, struct afs_error *err);
