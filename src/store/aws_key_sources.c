#include "store/aws_keys.h"
#include "store/aws_profile.h"

#define MAX_ROLE_CHAIN 8

static int offer(const char *id, const char *secret, const char *token, const char *origin,
		 struct afs_keys **ret, struct afs_error *err)
{
	const struct afs_keys parts = { (char *)id, (char *)secret, (char *)token, (char *)origin, 0 };

	if (!id && !secret)
		return 0;
	return afs_keys_new(&parts, ret, err) < 0 ? afs_error_result(err) : 1;
}

static int offer_variables(char **env, struct afs_keys **ret, struct afs_error *err)
{
	return offer(afs_aws_getenv(env, "AWS_ACCESS_KEY_ID"), afs_aws_getenv(env, "AWS_SECRET_ACCESS_KEY"),
		     afs_aws_getenv(env, "AWS_SESSION_TOKEN"), "the environment", ret, err);
}

static int from_environment(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	/* A profile named in an option beats the environment; one named by AWS_PROFILE does not. */
	return query->profile ? 0 : offer_variables(query->env, ret, err);
}

static int from_named_profile(const struct afs_key_query *query, const char *name, int depth,
			      struct afs_keys **ret, struct afs_error *err);

static int find_role_source(const struct afs_key_query *query, GHashTable *profile, int depth,
			    struct afs_keys **ret, struct afs_error *err)
{
	const char *name = g_hash_table_lookup(profile, "source_profile");
	const char *source = g_hash_table_lookup(profile, "credential_source");

	if (!name == !source)
		return afs_fail(err, EACCES,
				"role_arn needs one of source_profile, credential_source and "
				"web_identity_token_file");
	if (g_hash_table_contains(profile, "mfa_serial"))
		return afs_fail(
			err, EACCES,
			"a mount cannot ask for the code that mfa_serial needs; use credential_process");
	if (depth == MAX_ROLE_CHAIN)
		return afs_fail(err, EACCES,
				"source_profile goes round in a circle, or through more than %d roles",
				MAX_ROLE_CHAIN);
	if (name)
		return from_named_profile(query, name, depth + 1, ret, err);
	if (g_ascii_strcasecmp(source, "Environment") == 0)
		return offer_variables(query->env, ret, err);
	if (g_ascii_strcasecmp(source, "EcsContainer") == 0)
		return afs_aws_ask_container(query, ret, err);
	if (g_ascii_strcasecmp(source, "Ec2InstanceMetadata") == 0)
		return afs_aws_ask_instance(query, ret, err);
	return afs_fail(err, EACCES,
			"credential_source must be Environment, EcsContainer or Ec2InstanceMetadata");
}

/* Returns 0 if neither the profile nor the environment names a role. */
static int from_role(const struct afs_key_query *query, GHashTable *profile, int depth, struct afs_keys **ret,
		     struct afs_error *err)
{
	bool has_source = g_hash_table_contains(profile, "source_profile") ||
			  g_hash_table_contains(profile, "credential_source");
	AFS_AUTO(afs_keys) *source = NULL;
	struct afs_aws_role role = {
		.arn = g_hash_table_lookup(profile, "role_arn"),
		.session_name = g_hash_table_lookup(profile, "role_session_name"),
		.external_id = g_hash_table_lookup(profile, "external_id"),
		.duration_s = g_hash_table_lookup(profile, "duration_seconds"),
		.token_file = g_hash_table_lookup(profile, "web_identity_token_file"),
		.endpoint = afs_aws_configured_endpoint(query->env, profile, "sts"),
	};

	if (!query->profile && depth == 0 && !(role.arn && has_source)) {
		role.token_file =
			afs_aws_getenv(query->env, "AWS_WEB_IDENTITY_TOKEN_FILE") ?: role.token_file;
		if (role.token_file) {
			role.arn = afs_aws_getenv(query->env, "AWS_ROLE_ARN") ?: role.arn;
			role.session_name =
				afs_aws_getenv(query->env, "AWS_ROLE_SESSION_NAME") ?: role.session_name;
		}
	}
	if (!role.arn)
		return role.token_file
			       ? afs_fail(err, EACCES, "a web identity needs AWS_ROLE_ARN or role_arn")
			       : 0;
	if (!role.token_file) {
		int found = find_role_source(query, profile, depth, &source, err);

		if (found <= 0)
			return found
				       ?: afs_fail(err, EACCES, "the source for role %s has no credentials",
						   role.arn);
		role.keys = source;
	}
	return afs_aws_assume_role(query, &role, ret, err);
}

/* depth counts the roles that these keys are wanted for. */
static int from_named_profile(const struct afs_key_query *query, const char *name, int depth,
			      struct afs_keys **ret, struct afs_error *err)
{
	g_autofree char *origin = g_strconcat("profile ", name, NULL);
	g_autoptr(GHashTable) profile = NULL;

	if (afs_aws_profile_load(query->env, name, &profile, err) < 0)
		return afs_error_result(err);

	/* As a source, a profile's keys beat its role, so that it can be its own source. */
	const char *id = g_hash_table_lookup(profile, "aws_access_key_id");
	int found = depth > 0 && id ? 0 : from_role(query, profile, depth, ret, err);
	if (found)
		return found;

	/* AWS would prefer it to the profile's keys, so using the keys would act as someone else. */
	if (g_hash_table_contains(profile, "sso_session") || g_hash_table_contains(profile, "sso_start_url"))
		return afs_fail(err, EACCES,
				"%s uses single sign-on: use another profile, with `credential_process = aws "
				"configure "
				"export-credentials --profile %s`",
				origin, name);

	const char *command = g_hash_table_lookup(profile, "credential_process");
	if (command) {
		g_autofree char *process = g_strconcat("the credential_process of ", origin, NULL);

		return afs_aws_run_process(query, command, process, ret, err);
	}
	return offer(id, g_hash_table_lookup(profile, "aws_secret_access_key"),
		     g_hash_table_lookup(profile, "aws_session_token"), origin, ret, err);
}

static int from_profile(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	return from_named_profile(query, afs_aws_profile_name(query->env, query->profile), 0, ret, err);
}

static int from_instance(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	return query->instance_metadata ? afs_aws_ask_instance(query, ret, err) : 0;
}

afs_key_source *const afs_aws_key_sources[] = { from_environment, from_profile, afs_aws_ask_container,
						from_instance, NULL };
