/* Small named values that a session keeps about the world outside its files. They are journalled and
 * committed in order with file operations. A rollback leaves them as they are, and a fork starts with
 * only those whose names start with AFS_NOTE_INHERITED.
 */
#pragma once

#include "workspace/workspace.h"

#define AFS_NOTE_INHERITED "*"
#define AFS_NOTE_NAME_MAX 1016
#define AFS_NOTE_VALUE_MAX 4096

/* -ENODATA: there is none. */
int afs_note_get(struct afs_workspace *ws, struct afs_call *call, const char *name, GBytes **ret);
/* A NULL value removes it. */
int afs_note_set(struct afs_workspace *ws, struct afs_call *call, const char *name,
		 const struct afs_bytes *value);
/* Adds the setting of a note to a change that is made outside any transaction. */
void afs_change_note(GByteArray *change, const struct afs_workspace *ws, const char *name,
		     struct afs_bytes value);
/* The notes whose names start with prefix, as a table from name to GBytes. */
int afs_notes_list(struct afs_workspace *ws, struct afs_call *call, const char *prefix, GHashTable **ret);
