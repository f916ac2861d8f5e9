/* The commits that a session retains, as JSON. */
#pragma once

#include "host/host.h"

/* *ret has "session", "store", "forked_from" and "commits", newest first. */
int afs_session_log(const struct afs_host *host, const char *session, json_t **ret, struct afs_error *err);
