/* The one way from a call to its tool: find the version, check, run, audit. Threads: calls may overlap unless
 * they name the same sandbox. */
#pragma once

#include "protocol/patch_windows.h"
#include "protocol/tool.h"
#include "protocol/versions.h"

/* Everything is borrowed. */
struct afs_request {
	const char *tool;
	json_t *args;            /* an object, which gains the defaults */
	const char *version;     /* or NULL */
	const char *traceparent; /* or NULL */
	size_t bytes;
};

struct afs_dispatcher {
	const struct afs_host *host;
	const struct afs_ceiling *ceiling;
	const struct afs_versions *versions;
	struct afs_patch_windows patches;

	GMutex lock;       /* for known */
	GHashTable *known; /* by id, what was learned of running sandboxes that no call is using */
};

/* Borrows all three. */
struct afs_dispatcher *afs_dispatcher_new(const struct afs_host *host, const struct afs_ceiling *ceiling,
					  const struct afs_versions *versions);
void afs_dispatcher_free(struct afs_dispatcher *dispatcher);
AFS_DEFINE_AUTO(afs_dispatcher, afs_dispatcher_free)

/* The valid sandbox id that it names, or NULL. */
const char *afs_request_sandbox(const struct afs_request *request);

/* Blocks. The caller owns *ret. */
int afs_dispatch(struct afs_dispatcher *dispatcher, const struct afs_request *request, int cancel_fd,
		 json_t **ret, struct afs_error *err);

/* A new {"code": WORD, "message": TEXT}. */
json_t *afs_refusal_json(const struct afs_error *err);
