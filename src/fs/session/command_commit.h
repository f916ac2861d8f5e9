/* The commit that ends a sandbox's command. */
#pragma once

#include "control/control.h"
#include "transfer/plain.h"

struct afs_command_commits;

/* Borrows both. What ws has committed now is what the first command is compared with. */
struct afs_command_commits *afs_command_commits_new(struct afs_workspace *ws, struct afs_plain *plain);
/* Commits under the label and publishes output/. If nothing has changed since the last call it makes no
 * request. Sets in reply "commit", "files_changed" and the first of the "files", as far as they are known.
 * Calls may overlap. */
int afs_command_commit(struct afs_command_commits *commits, struct afs_call *call, const char *label,
		       json_t *reply, struct afs_error *err);
void afs_command_commits_free(struct afs_command_commits *commits);
