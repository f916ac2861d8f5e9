/* The protocol versions that a server speaks. Each is a document like agent-protocol.json. Threads: they do
 * not change once loaded. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "base/settings.h"

struct afs_protocol {
	json_t *document; /* owns the rest */
	const char *name;
	const json_t *tools, *limits;
	const json_t
		*handled_tools; /* the built-in version's, which handlers count on: calls must fit both */
	size_t request_bytes_max;
};

struct afs_versions {
	GPtrArray *all;                       /* of struct afs_protocol; the built-in one is first */
	const struct afs_protocol *preferred; /* for when neither a call nor its session names one */
	size_t request_bytes_max;             /* of any */
};

/* The built-in version and those in the settings' protocol_dir. -EINVAL, naming the file at fault. */
int afs_versions_load(const struct afs_settings *settings, struct afs_versions **ret, struct afs_error *err);
void afs_versions_free(struct afs_versions *versions);
AFS_DEFINE_AUTO(afs_versions, afs_versions_free)

/* A NULL name is the preferred one. -EPROTONOSUPPORT, listing those there are. */
int afs_versions_find(const struct afs_versions *versions, const char *name, const struct afs_protocol **ret,
		      struct afs_error *err);

/* Checks a call of request_bytes, and completes args as afs_schema_apply() does. -ENOSYS: no such tool.
 * -E2BIG. -EINVAL. */
int afs_protocol_check(const struct afs_protocol *version, const char *tool, json_t *args,
		       size_t request_bytes, struct afs_error *err);
