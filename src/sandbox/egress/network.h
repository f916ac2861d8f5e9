/* A sandbox's network: what the operator asked for, resolved once into JSON that a spec can hold.
 *
 *   {"allow": [RULE...], "deny": [RULE...], "deny_addresses": [RANGE...], "env": {NAME: VALUE}, "upstream":
 * URL}
 *
 * Any member may be missing, and NULL or {} allows nothing. Presets are already expanded. */
#pragma once

#include <jansson.h>

#include "base/settings.h"

/* Where the proxy appears on a sandbox's own 127.0.0.1. */
#define AFS_PROXY_PORT 3128

struct afs_network_request {
	const struct afs_settings *settings; /* complete; gives presets and those of AFS_SCOPE_NETWORK */
	const GPtrArray *allow, *deny;       /* texts of rules and presets, split at commas; may be NULL */
	const char *store_endpoint;          /* the origin of the workspace's store, or NULL */
};

/* The caller owns *ret. -EINVAL, naming the rule at fault. */
int afs_network_resolve(const struct afs_network_request *request, json_t **ret, struct afs_error *err);

/* A copy to show to people, without the upstream proxy's password or the variables' values. */
json_t *afs_network_describe(const json_t *network);

/* Adds the variables that lead programs to the proxy at 127.0.0.1:port, and those of the presets. Takes and
 * returns an environment as g_environ_setenv() does. */
char **afs_network_environment(const json_t *network, uint16_t port, char **env);
