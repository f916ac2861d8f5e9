/* One session's folder in the state directory. It holds the journal, and only one process has it. */
#pragma once

#include "workspace/contention.h"
#include "workspace/workspace.h"
#include "workspace/writer.h"

#define AFS_STAGING_FOLDER "journals"

struct afs_staging {
	char *path;
	int fd;                /* locked for as long as this process may save the session */
	int serving_fd;        /* locked while it also takes new work; holds the claim */
	bool claimed;          /* by this process or an earlier one */
	struct afs_claim last; /* of the process that had the folder before, which is dead; or zeros */
};

/* Waits for a process that is only saving. -EBUSY: one is serving. */
int afs_staging_open(const char *state_dir, const struct afs_store *store, const char *session,
		     const struct afs_contention *contention, struct afs_staging **ret,
		     struct afs_error *err);
/* Only to save what is there, so a new mount waits for it. -EBUSY: a live process has the folder. */
int afs_staging_adopt(const char *state_dir, const struct afs_store *store, const char *session,
		      struct afs_staging **ret, struct afs_error *err);
void afs_staging_free(struct afs_staging *staging);
AFS_DEFINE_AUTO(afs_staging, afs_staging_free)

enum afs_staging_use {
	AFS_STAGING_ABANDONED,
	AFS_STAGING_SAVING,
	AFS_STAGING_SERVED,
};

/* STATE_DIR/journals/SESSION.DIGEST, where the digest is of the store. The caller frees it. */
char *afs_staging_path(const char *state_dir, const struct afs_store *store, const char *session);
enum afs_staging_use afs_staging_use_of(const char *folder);
/* The lines of its store's `settings`, if any were recorded. The caller frees them with g_strfreev(). */
char **afs_staging_read_store(const char *folder);

int afs_staging_note_claim(struct afs_staging *staging, struct afs_claim claim, struct afs_error *err);
void afs_staging_stop_serving(struct afs_staging *staging);
/* For when nothing is unsaved and the session is closed. False: it has more in it, and stays. */
bool afs_staging_remove(struct afs_staging *staging);

/* Makes the folder's own name survive a power cut. */
int afs_staging_flush(const struct afs_staging *staging, struct afs_error *err);

/* A file that holds some disk space back, so that deleting still works when the disk is full. */
bool afs_staging_fill_reserve(struct afs_staging *staging);
/* False if it has been released already. */
bool afs_staging_release_reserve(struct afs_staging *staging);

/* NAME.STORE, since one state directory serves many stores, whose ids may clash. The caller frees it. */
char *afs_name_in_store(const char *name, const struct afs_store *store);
