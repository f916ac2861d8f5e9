/* Session ids become keys and paths, so they have a strict form. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define AFS_SESSION_ID_MAX 200
/* What people may choose for a new session; the rest is room for a rescue's suffix. */
#define AFS_SESSION_ID_CHOSEN_MAX 128

bool afs_session_id_is_valid(const char *id);
/* -EINVAL, with the rule that id breaks. */
int afs_session_id_check(const char *id, struct afs_error *err);
/* The same, for a session that is about to be made at someone's wish. */
int afs_session_id_check_new(const char *id, struct afs_error *err);

/* SESSION or SESSION@NAME, as people name a commit. */
struct afs_ref_name {
	char session[AFS_SESSION_ID_MAX + 1];
	const char *at; /* within the text; NULL for the newest */
};

int afs_ref_name_parse(const char *text, struct afs_ref_name *ret, struct afs_error *err);
