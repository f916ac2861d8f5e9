#include "store/aws_profile.h"
#include "store/credentials.h"

static int offer(const char *id, const char *secret, const char *token, const char *origin,
		 struct afs_keys **ret, struct afs_error *err)
{
	const struct afs_keys parts = { (char *)id, (char *)secret, (char *)token, (char *)origin, 0 };

	if (!id && !secret)
		return 0;
	return afs_keys_new(&parts, ret, err) < 0 ? afs_error_result(err) : 1;
}

static int from_environment(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	/* A profile named in an option beats the environment; one named by AWS_PROFILE does not. */
	if (query->profile)
		return 0;
	return offer(afs_aws_getenv(query->env, "AWS_ACCESS_KEY_ID"),
		     afs_aws_getenv(query->env, "AWS_SECRET_ACCESS_KEY"),
		     afs_aws_getenv(query->env, "AWS_SESSION_TOKEN"), "the environment", ret, err);
}

static int from_profile(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	static const char *const unsupported[] = { "role_arn", "sso_session", "sso_start_url" };
	g_autofree char *origin =
		g_strconcat("profile ", afs_aws_profile_name(query->env, query->profile), NULL);
	g_autoptr(GHashTable) profile = NULL;

	if (afs_aws_profile_load(query->env, query->profile, &profile, err) < 0)
		return afs_error_result(err);

	/* AWS would prefer these to the profile's keys, so using the keys would act as someone else. */
	for (size_t i = 0; i < G_N_ELEMENTS(unsupported); i++)
		if (g_hash_table_contains(profile, unsupported[i]))
			return afs_fail(
				err, EACCES,
				"%s uses %s, which is not supported: use a profile with keys, or the "
				"variables that `aws configure export-credentials --format env` prints",
				origin, unsupported[i]);
	return offer(g_hash_table_lookup(profile, "aws_access_key_id"),
		     g_hash_table_lookup(profile, "aws_secret_access_key"),
		     g_hash_table_lookup(profile, "aws_session_token"), origin, ret, err);
}

afs_key_source *const afs_aws_key_sources[] = { from_environment, from_profile, NULL };
