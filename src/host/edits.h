/* Commands that change a session. Each runs where the session is open: in its mount's daemon if it has one on
 * this host, and otherwise in the process that asks. A request is a JSON object whose "edit" names one. */
#pragma once

#include "control/control.h"
#include "transfer/plain.h"
#include "workspace/commits.h"

/* A daemon's answer when it is not, or is no more, the writer of the session that a request is for. */
#define AFS_NOT_THE_WRITER EREMOTE

struct afs_edit {
	struct afs_workspace *ws;
	struct afs_plain *plain; /* attached to ws */
	struct afs_store *store;
	const char *session;
	const struct afs_observer
		*observer; /* must hear of each change to files; NULL if nothing caches them */
	struct afs_call call;
};

/* A row of edits.c: applies the item stream that the request's descriptor carries. */
int afs_edit_import(struct afs_edit *edit, json_t *request, json_t *reply);

/* Then publishes output/. Adds its results and "commit" to reply, and "output_error", which is null unless
 * something stays unpublished. */
int afs_edit_run(struct afs_edit *edit, const json_t *request, json_t *reply, struct afs_error *err);

/* The version of the tool-call protocol that the session is pinned to, or NULL. The caller frees it. */
int afs_protocol_note_get(struct afs_workspace *ws, struct afs_call *call, char **ret);

/* What afs_plain_check() says, as text or null. */
json_t *afs_plain_error_json(struct afs_plain *plain, enum afs_plain_side side);
