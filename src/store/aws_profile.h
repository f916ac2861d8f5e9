/* AWS's environment variables, and its config and credentials files. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/error.h"

/* A variable of env (as from g_get_environ()), or NULL if it is unset or empty. */
const char *afs_aws_getenv(char **env, const char *name);

/* Adds the settings of one section of text to a table of strings, with names in lower case. An indented
 * sub-setting is named PARENT.NAME. Returns whether the section exists, or -EINVAL. No message quotes text.
 */
int afs_aws_parse_section(struct afs_bytes text, const char *section, GHashTable *settings,
			  struct afs_error *err);

/* The chosen profile's name: explicit, which may be NULL, then AWS_PROFILE, then "default". */
const char *afs_aws_profile_name(char **env, const char *explicit);

/* The chosen profile's settings: those of its services section and of the config file, overridden by the
 * credentials file. Only the default profile may be missing. The caller unrefs *ret. */
int afs_aws_profile_load(char **env, const char *explicit, GHashTable **ret, struct afs_error *err);

/* Whether text, which may be NULL, is AWS's way to say yes. */
bool afs_aws_is_true(const char *text);
/* The endpoint that env or profile sets for a service such as "s3", or NULL. */
const char *afs_aws_configured_endpoint(char **env, GHashTable *profile, const char *service);
/* The caller frees it. */
char *afs_aws_own_endpoint(const char *service, const char *region);

/* Where AWS's two files would be. The caller frees each. */
char *afs_aws_config_path(char **env);
char *afs_aws_credentials_path(char **env);
