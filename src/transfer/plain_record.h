/* What a session knows of one plain object. It is kept in a note, which docs/format.md describes. */
#pragma once

#include "workspace/notes.h"

#define AFS_PLAIN_NOTE "plain/"
#define AFS_PLAIN_PATH_MAX (AFS_NOTE_NAME_MAX - (sizeof(AFS_PLAIN_NOTE) - 1))
#define AFS_PLAIN_UPLOADS_MAX 8
#define AFS_PLAIN_DIGEST_SIZE 32

struct afs_plain_content {
	uint64_t stamp, size;
	uint8_t sha256[AFS_PLAIN_DIGEST_SIZE];
};

/* All zero for an object that was never seen. */
struct afs_plain_record {
	char etag[sizeof(((struct afs_object_info *)0)->etag)]; /* empty: there is no object */
	bool has_stamp; /* the object was a copy of the file at its path, when that had this stamp */
	uint64_t stamp;
	/* Uploads that were begun on top of etag, oldest first. One of them may have arrived. */
	unsigned upload_count;
	struct afs_plain_content uploads[AFS_PLAIN_UPLOADS_MAX];
};

/* The object with this ETag has the content with this stamp. */
struct afs_plain_record afs_plain_record_of(const char *etag, uint64_t stamp);
/* Drops the oldest upload if there is no room. */
void afs_plain_record_add_upload(struct afs_plain_record *record, const struct afs_plain_content *content);

int afs_plain_record_get(struct afs_workspace *ws, struct afs_call *call, const char *path,
			 struct afs_plain_record *ret);
/* NULL removes it. It changes nothing if the note says so already. */
int afs_plain_record_set(struct afs_workspace *ws, struct afs_call *call, const char *path,
			 const struct afs_plain_record *record);
/* The paths that start with prefix and have a record, as a set. */
int afs_plain_record_paths(struct afs_workspace *ws, struct afs_call *call, const char *prefix,
			   GHashTable **ret);
