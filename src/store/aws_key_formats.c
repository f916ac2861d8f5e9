#include "base/json.h"
#include "store/aws_keys.h"
#include "store/aws_profile.h"
#include "store/http.h"
#include "store/xml.h"

#define ECS_ADDRESS "169.254.170.2"

static int finish(const char *id, const char *secret, const char *token, const char *expiration,
		  const char *origin, struct afs_keys **ret, struct afs_error *err)
{
	struct afs_keys parts = { (char *)id, (char *)secret, (char *)token, (char *)origin, 0 };

	if (expiration && (!afs_parse_iso_time(expiration, &parts.expires_ms) || parts.expires_ms <= 0))
		return afs_fail(err, EACCES,
				"the Expiration from %s is not a time such as 2030-01-31T12:00:00Z", origin);
	return afs_keys_new(&parts, ret, err);
}

static const char *member(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return !value || json_is_null(value) ? NULL : json_string_value(value) ?: "";
}

int afs_aws_parse_json_keys(struct afs_bytes json, bool from_process, const char *origin,
			    struct afs_keys **ret, struct afs_error *err)
{
	size_t mark = afs_bom_size(json);
	g_autoptr(json_t) object =
		json.size ? json_loadb((const char *)json.data + mark, json.size - mark, 0, NULL) : NULL;

	if (!json_is_object(object))
		return afs_fail(err, EACCES, "%s did not give a JSON object", origin);
	if (from_process && json_integer_value(json_object_get(object, "Version")) != 1)
		return afs_fail(err, EACCES, "%s must give \"Version\": 1", origin);
	return finish(member(object, "AccessKeyId"), member(object, "SecretAccessKey"),
		      member(object, from_process ? "SessionToken" : "Token"), member(object, "Expiration"),
		      origin, ret, err);
}

int afs_aws_parse_sts_keys(struct afs_bytes xml, const char *origin, struct afs_keys **ret,
			   struct afs_error *err)
{
	AFS_AUTO(afs_xml_document) *document = afs_xml_parse(xml);

	for (guint i = 0; document && i < document->records->len; i++) {
		const struct afs_xml_record *result =
			&g_array_index(document->records, struct afs_xml_record, i);

		if (afs_xml_field(result, "Credentials"))
			return finish(afs_xml_field(result, "Credentials/AccessKeyId"),
				      afs_xml_field(result, "Credentials/SecretAccessKey"),
				      afs_xml_field(result, "Credentials/SessionToken"),
				      afs_xml_field(result, "Credentials/Expiration") ?: "", origin, ret,
				      err);
	}
	return afs_fail(err, EACCES, "the answer for %s has no credentials; check the STS endpoint", origin);
}

static bool is_container_service(const char *url)
{
	static const char *const hosts[] = { ECS_ADDRESS, "169.254.170.23", "fd00:ec2::23", NULL };
	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);

	/* Parsers disagree about which host a URL with a user in it names. */
	if (!uri || !g_uri_get_host(uri) || g_uri_get_userinfo(uri))
		return false;

	g_autofree char *host = g_ascii_strdown(g_uri_get_host(uri), -1);
	return g_str_equal(g_uri_get_scheme(uri), "https") ||
	       (g_str_equal(g_uri_get_scheme(uri), "http") &&
		(afs_host_is_loopback(host) || g_strv_contains(hosts, host)));
}

int afs_aws_container_url(char **env, char **ret, struct afs_error *err)
{
	const char *relative = afs_aws_getenv(env, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	const char *full = afs_aws_getenv(env, "AWS_CONTAINER_CREDENTIALS_FULL_URI");

	if (relative && *relative != '/')
		return afs_fail(err, EACCES, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with /");
	if (!relative && full && !is_container_service(full))
		return afs_fail(err, EACCES,
				"AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or http to a loopback "
				"address or the ECS or EKS agent");
	*ret = relative ? g_strconcat("http://" ECS_ADDRESS, relative, NULL) : g_strdup(full);
	return 0;
}
