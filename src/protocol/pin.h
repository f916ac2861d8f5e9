/* Which protocol version a session keeps to. It is stored with the session, and forks inherit it. The caller
 * frees *ret. */
#pragma once

#include "host/host.h"

/* *ret is NULL if it has none. is_running says that its sandbox runs on this host. -ENOENT: no such session.
 */
int afs_pin_get(const struct afs_host *host, const char *session, bool is_running, char **ret,
		struct afs_error *err);
/* Pins a session that has no pin. *ret is the one that holds. */
int afs_pin_offer(const struct afs_host *host, const char *session, const char *version, char **ret,
		  struct afs_error *err);
/* Replaces the pin. It changes the time of the sandbox's directory, which tells servers to ask again. */
int afs_pin_move(const struct afs_host *host, const char *session, const char *version,
		 struct afs_error *err);
