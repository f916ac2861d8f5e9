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
