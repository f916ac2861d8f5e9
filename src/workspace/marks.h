/* Empty objects that spare the sweeper a read. None of them ever permits a deletion: the log decides. */
#pragma once

#include "store/store.h"
#include "workspace/session_id.h"

#define AFS_MARKS_PREFIX "_agentfs/marks/"

/* All but the last count only while they are newer than the session's live object. */
enum afs_mark {
	AFS_MARK_COLLECTED, /* the next two imply it */
	AFS_MARK_TIERED,
	AFS_MARK_TRIMMED, /* its automatic history has been dropped */
	AFS_MARK_KEPT,
	AFS_MARK_EXPIRED, /* its deletion was begun, and is unfinished or waits for forks */
	AFS_MARKS,
};

/* The caller frees it. */
char *afs_mark_key(const char *session, enum afs_mark mark);
/* False for a key that we did not make. */
bool afs_mark_key_parse(const char *key, char ret_session[AFS_SESSION_ID_MAX + 1], enum afs_mark *ret);
int afs_mark_set(struct afs_store *store, const char *session, enum afs_mark mark, bool present,
		 struct afs_error *err);
