/* AWS's sources of temporary keys. origin names the source in messages, which quote nothing that it sent.
 * The functions that take a query return as an afs_key_source does. */
#pragma once

#include "base/bytes.h"
#include "store/credentials.h"

/* These three are pure, and safe on any input. */

/* What a credential_process prints, or else what a container's or an instance's service answers. */
int afs_aws_parse_json_keys(struct afs_bytes json, bool from_process, const char *origin,
			    struct afs_keys **ret, struct afs_error *err);
int afs_aws_parse_sts_keys(struct afs_bytes xml, const char *origin, struct afs_keys **ret,
			   struct afs_error *err);
/* The caller frees *ret, which is NULL if env names no container service. -EACCES: its token would travel in
 * the clear to a host that is not the container's own. */
int afs_aws_container_url(char **env, char **ret, struct afs_error *err);

struct afs_aws_role {
	const char *arn;
	const char *session_name, *external_id, *duration_s; /* or NULL */
	const char *token_file;                              /* a web identity, or NULL */
	const struct afs_keys *keys;                         /* who assumes the role, without one */
	const char *endpoint;                                /* NULL: AWS's own */
};

int afs_aws_assume_role(const struct afs_key_query *query, const struct afs_aws_role *role,
			struct afs_keys **ret, struct afs_error *err);
int afs_aws_run_process(const struct afs_key_query *query, const char *command, const char *origin,
			struct afs_keys **ret, struct afs_error *err);
int afs_aws_ask_container(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err);
int afs_aws_ask_instance(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err);
