#include "store/s3_address.h"

#include "store/aws_profile.h"
#include "store/backend.h"
#include "store/http.h"

#define LOWER_AND_DIGITS G_CSET_a_2_z G_CSET_DIGITS
#define ALPHANUMERIC G_CSET_A_2_Z LOWER_AND_DIGITS
#define MAX_BUCKET_LENGTH 255
#define MAX_DNS_LABEL_LENGTH 63
/* Leaves room under the prefix for any key of a session. */
#define MAX_PREFIX_LENGTH 512

static bool consists_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

/* The segments of path that are not empty, each followed by '/'. */
static char *folder_of(const char *path)
{
	g_auto(GStrv) segments = g_strsplit(path, "/", -1);
	GString *folder = g_string_new(NULL);

	for (char **segment = segments; *segment; segment++)
		if (**segment)
			g_string_append_printf(folder, "%s/", *segment);
	return g_string_free(folder, FALSE);
}

static int parse_url(const char *url, struct afs_s3_address *address, struct afs_error *err)
{
	const char *rest = url + strlen(AFS_S3_SCHEME);

	address->bucket = g_strndup(rest, strcspn(rest, "/"));
	address->prefix = folder_of(rest + strlen(address->bucket));

	/* The URL is not quoted, since people put keys in it. */
	if (!consists_of(address->bucket, ALPHANUMERIC "-._") || !g_ascii_isalnum(*address->bucket) ||
	    strlen(address->bucket) > MAX_BUCKET_LENGTH)
		return afs_fail(
			err, EINVAL,
			"the store must be s3://BUCKET[/PREFIX], with a bucket name of letters, digits, '-', "
			"'.' and '_'; a server's address belongs in the endpoint setting");
	if (strlen(address->prefix) > MAX_PREFIX_LENGTH || !g_utf8_validate(address->prefix, -1, NULL) ||
	    (*address->prefix && afs_store_check_key(address->prefix, err) < 0))
		return afs_fail(
			err, EINVAL,
			"the store's prefix must be at most %d bytes of UTF-8, with no . or .. segment",
			MAX_PREFIX_LENGTH);

	address->url = g_strconcat(AFS_S3_SCHEME, address->bucket, "/", address->prefix, NULL);
	address->url[strlen(address->url) - 1] = '\0';
	return 0;
}

/* The domain that all of AWS's regions share, since they share bucket names too; or NULL. */
static const char *aws_domain(const char *host)
{
	bool is_s3 = g_str_has_prefix(host, "s3.") || g_str_has_prefix(host, "s3-");
	const char *domain = g_strrstr(host, ".amazonaws.com");

	return is_s3 && domain &&
			       (g_str_has_suffix(host, ".amazonaws.com") ||
				g_str_has_suffix(host, ".amazonaws.com.cn"))
		       ? domain + 1
		       : NULL;
}

/* Returns whether the bucket goes in the host's name. */
static int choose_virtual(const char *style, const char *host, const char *bucket, struct afs_error *err)
{
	if (g_ascii_strcasecmp(style, "path") == 0)
		return false;
	if (g_ascii_strcasecmp(style, "virtual") == 0) {
		if (g_hostname_is_ip_address(host) || !consists_of(bucket, LOWER_AND_DIGITS "-."))
			return afs_fail(err, EINVAL, "%s.%s is not a host name: use path addressing", bucket,
					host);
		return true;
	}
	if (g_ascii_strcasecmp(style, "auto") != 0)
		return afs_fail(err, EINVAL, "addressing must be path, virtual or auto");

	/* A dot in the bucket's name would not match the provider's wildcard certificate. */
	return consists_of(bucket, LOWER_AND_DIGITS "-") && strlen(bucket) <= MAX_DNS_LABEL_LENGTH &&
	       (aws_domain(host) || g_str_has_suffix(host, ".aliyuncs.com") ||
		g_str_has_suffix(host, ".myqcloud.com"));
}

static const char *forbid_overwrite_header(const char *provider, const char *host)
{
	if (provider ? g_str_equal(provider, "oss") : g_str_has_suffix(host, ".aliyuncs.com"))
		return "x-oss-forbid-overwrite";
	if (provider ? g_str_equal(provider, "cos") : g_str_has_suffix(host, ".myqcloud.com"))
		return "x-cos-forbid-overwrite";
	return NULL;
}

static int locate(struct afs_s3_address *address, const char *provider, struct afs_error *err)
{
	if (!consists_of(address->region, ALPHANUMERIC "-_"))
		return afs_fail(err, EINVAL,
				"the region must be a name such as us-east-1, with no quotes or spaces");

	g_autofree char *endpoint =
		address->endpoint ? g_strdup(address->endpoint) : afs_aws_own_endpoint("s3", address->region);
	g_autoptr(GUri) uri = g_uri_parse(endpoint, G_URI_FLAGS_NONE, NULL);
	if (!afs_is_endpoint(uri))
		return afs_fail(err, EINVAL,
				"the S3 endpoint must be https://HOST[:PORT] or http://HOST[:PORT], "
				"with no user, password or query");

	g_autofree char *host = g_ascii_strdown(g_uri_get_host(uri), -1);
	int is_virtual = choose_virtual(address->style, host, address->bucket, err);
	if (is_virtual < 0)
		return is_virtual;

	const char *scheme = g_uri_get_scheme(uri);
	int port =
		g_uri_get_port(uri) == (g_str_equal(scheme, "https") ? 443 : 80) ? -1 : g_uri_get_port(uri);
	g_autofree char *name = is_virtual ? g_strjoin(".", address->bucket, host, NULL) : g_strdup(host);
	g_autofree char *base = folder_of(g_uri_get_path(uri));
	g_autofree char *path = g_strconcat("/", base, address->bucket, "/", NULL);
	g_autofree char *server = g_uri_join(0, "s3", NULL, aws_domain(host) ?: host, port, "", NULL, NULL);

	address->origin = g_uri_join(0, scheme, NULL, name, port, "", NULL, NULL);
	address->host = address->origin + strlen(scheme) + strlen("://");
	address->bucket_path = is_virtual ? g_strconcat("/", base, NULL) : g_strdup(path);
	address->identity = g_strconcat(server, path, address->prefix, NULL);
	address->is_loopback = afs_host_is_loopback(host);
	address->forbid_overwrite = forbid_overwrite_header(provider, host);
	return 0;
}

int afs_s3_address_resolve(const struct afs_store_config *config, char **env, struct afs_s3_address **ret,
			   struct afs_error *err)
{
	AFS_AUTO(afs_s3_address) *address = g_new0(struct afs_s3_address, 1);
	g_autoptr(GHashTable) profile = NULL;

	if (parse_url(config->url, address, err) < 0 ||
	    afs_aws_profile_load(env, config->profile, &profile, err) < 0)
		return afs_error_result(err);

	const char *region = config->region ?: afs_aws_getenv(env, "AWS_REGION") ?: afs_aws_getenv(env, "AWS_DEFAULT_REGION");
	address->region = g_strstrip(g_strdup(region ?: g_hash_table_lookup(profile, "region") ?: "us-east-1"));

	address->ca_bundle =
		g_strdup(config->ca_bundle ?: afs_aws_getenv(env, "AWS_CA_BUNDLE") ?: g_hash_table_lookup(profile, "ca_bundle"));
	if (address->ca_bundle) {
		/* A daemon leaves its working directory. */
		g_autofree char *given = address->ca_bundle;

		address->ca_bundle = g_canonicalize_filename(given, NULL);
	}

	const char *endpoint = config->endpoint ?: afs_aws_configured_endpoint(env, profile, "s3");
	address->endpoint = endpoint ? g_strstrip(g_strdup(endpoint)) : NULL;
	address->style = g_strdup(config->addressing ?: g_hash_table_lookup(profile, "s3.addressing_style") ?: "auto");
	if (locate(address, config->provider, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&address);
	return 0;
}

int afs_s3_address_move(const struct afs_s3_address *from, const char *region, struct afs_s3_address **ret,
			struct afs_error *err)
{
	AFS_AUTO(afs_s3_address) *address = g_new0(struct afs_s3_address, 1);

	address->region = g_strdup(region);
	address->endpoint = g_strdup(from->endpoint);
	address->style = g_strdup(from->style);
	address->ca_bundle = g_strdup(from->ca_bundle);
	if (parse_url(from->url, address, err) < 0 || locate(address, NULL, err) < 0)
		return afs_error_result(err);
	if (!g_str_equal(address->identity, from->identity))
		return afs_fail(err, EINVAL, "%s is in another part of AWS", region);
	address->forbid_overwrite = from->forbid_overwrite;
	*ret = g_steal_pointer(&address);
	return 0;
}

void afs_s3_address_free(struct afs_s3_address *address)
{
	if (!address)
		return;
	g_free(address->bucket);
	g_free(address->prefix);
	g_free(address->region);
	g_free(address->origin);
	g_free(address->bucket_path);
	g_free(address->ca_bundle);
	g_free(address->endpoint);
	g_free(address->style);
	g_free(address->url);
	g_free(address->identity);
	g_free(address);
}
