/* A draft in the state directory: its bytes, locked while a process has them, and a record of where they
 * belong while they are unsaved. One that no process has is a leftover. */
#pragma once

#include "shared/upload.h"

struct afs_draft_file {
	char *data_path, *record_path;
	int fd;
};

int afs_draft_file_create(const char *state_dir, struct afs_draft_file **ret, struct afs_error *err);
/* Says that the bytes are owed to upload's path. is_whole: their writer closed or synced them, so they may
 * replace the object later. That is flushed to the disk. */
int afs_draft_file_record(struct afs_draft_file *file, const struct afs_store *store,
			  const struct afs_upload *upload, bool is_whole, struct afs_error *err);
void afs_draft_file_forget(struct afs_draft_file *file);
/* The bytes stay if they have a record. */
void afs_draft_file_free(struct afs_draft_file *file);
AFS_DEFINE_AUTO(afs_draft_file, afs_draft_file_free)

struct afs_leftover {
	char *data_path;
	char *path, *etag; /* path is NULL if the record is damaged */
	char *identity;    /* of its store */
	char **settings;   /* NAME=VALUE, to open that store again; never NULL */
	bool is_whole;
	uint64_t size;
	int64_t modified_ms;
};

/* The caller unrefs the result, of struct afs_leftover *. Clears away dead drafts that had no changes. */
GPtrArray *afs_leftovers_list(const char *state_dir);
/* Uploads it and removes it. One that is not whole never replaces the object.
 * -EALREADY: another process has it or has saved it. -EBUSY: the object is locked. */
int afs_leftover_drain(const struct afs_leftover *leftover, struct afs_locks *locks,
		       enum afs_lock_patience patience, struct afs_call *call, struct afs_uploaded *ret);
