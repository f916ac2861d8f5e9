/* How a command reaches a session by its name, whether or not it is mounted on this host. */
#pragma once

#include "base/settings.h"
#include "control/control.h"
#include "workspace/session_id.h"
#include "workspace/workspace.h"

struct afs_host {
	const struct afs_settings *settings;
	struct afs_store *store;
	struct afs_cache *cache;
};

/* Borrows settings, which are complete, and takes store even if it fails. */
int afs_host_open(const struct afs_settings *settings, struct afs_store *store, struct afs_host **ret,
		  struct afs_error *err);
void afs_host_free(struct afs_host *host);
AFS_DEFINE_AUTO(afs_host, afs_host_free)

/* Another store, reached with the same settings, which are complete. */
int afs_store_open_at(const struct afs_settings *settings, const char *url, struct afs_store **ret,
		      struct afs_error *err);

/* For when a wrong setting has had its chance to fail fast, and what follows may be long. */
void afs_host_be_patient(const struct afs_host *host);

/* Opens session for writing as the settings say, once the caller has changed what it wants to. */
struct afs_workspace_config afs_host_workspace_config(const struct afs_host *host, const char *session);

/* Gets into the store whatever this host has of the session. It makes no request if that is nothing. */
int afs_host_sync(const struct afs_host *host, const char *session, struct afs_error *err);

/* Publishes output/ of a session that nobody has open. One that has none is only read.
 * -EBADMSG: some file cannot be published. */
int afs_host_publish(const struct afs_host *host, const char *session, struct afs_error *err);

/* Opens a commit read-only. The newest includes what this host had not saved. */
int afs_host_read(const struct afs_host *host, const struct afs_ref_name *ref, struct afs_workspace **ret,
		  struct afs_error *err);
/* The same with a borrowed reader. */
int afs_host_read_through(const struct afs_host *host, struct afs_reader *reader,
			  const struct afs_ref_name *ref, struct afs_workspace **ret, struct afs_error *err);

/* Runs a request of edits.h, and returns once its effect is in the store. The reply has "session", "store"
 * and "created". Without may_create, a missing session is -ENOENT; with it, a failure leaves none. */
int afs_host_edit(const struct afs_host *host, const char *session, bool may_create, json_t *request,
		  json_t **ret, struct afs_error *err);
