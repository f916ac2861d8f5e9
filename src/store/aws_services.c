/* The services that hand out keys over HTTP: STS, a container's agent, and EC2's instance metadata. */
#include <curl/curl.h>
#include <fcntl.h>

#include "store/aws_keys.h"
#include "store/aws_profile.h"
#include "store/http.h"
#include "store/s3_xml.h"

#define MAX_ANSWER_SIZE (64 * AFS_KIB)
#define NEARBY_STALL_MS 2000
#define STS_STALL_MS 10000
#define MAX_SKEW_MS 60000
#define INSTANCE_ENDPOINT "http://169.254.169.254"
#define INSTANCE_ENDPOINT_IPV6 "http://[fd00:ec2::254]"
#define INSTANCE_ROLES "/latest/meta-data/iam/security-credentials/"

/* Token files rotate, so each use reads one afresh. */
static char *read_token(const struct afs_key_query *query, const char *path, struct afs_error *err)
{
	g_autofree char *absolute = g_canonicalize_filename(path, query->directory);
	g_autofree char *token = g_malloc0(MAX_ANSWER_SIZE + 1);
	AFS_AUTO_FD int fd = open(absolute, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, token, MAX_ANSWER_SIZE);

	if (size < 0)
		afs_error_set(err, EACCES, 0, "read the token in %s: %s", absolute, g_strerror(errno));
	else if (size == MAX_ANSWER_SIZE || !*g_strstrip(token))
		afs_error_set(err, EACCES, 0, "%s is empty or over 64 KiB, so it is not a token", absolute);
	else
		return g_strdup(afs_skip_bom(token));
	return NULL;
}

/* Of a refusal only the code is shown: its message may repeat a token. */
static int call(const struct afs_key_query *query, struct afs_http_request request, bool is_nearby,
		const char *origin, struct afs_http_reply *reply, struct afs_error *err)
{
	struct afs_http *http = afs_http_new(query->ca_bundle, is_nearby);

	request.max_reply_size = MAX_ANSWER_SIZE;
	request.stall_ms = request.stall_ms ?: NEARBY_STALL_MS;
	request.aborted = query->aborted;
	afs_http_reply_clear(reply);
	reply->status = 0;

	int rc = afs_http_send(http, &request, reply, err);
	afs_http_free(http);
	if (rc < 0)
		return afs_wrap(err, "get credentials from %s", origin);
	if (afs_http_is_success(reply->status))
		return 0;

	struct afs_s3_fault fault = afs_s3_parse_fault(afs_bytes_of(reply->body));
	bool is_passing = reply->status >= 500 || reply->status == 429 ||
			  g_str_equal(fault.code, "Throttling") ||
			  g_str_equal(fault.code, "IDPCommunicationError");
	return afs_fail(err, is_passing ? EAGAIN : EACCES, "get credentials from %s: %s (HTTP %ld%s%s)",
			origin, is_passing ? "the service is busy or failing" : "the request was refused",
			reply->status, *fault.code ? " " : "", fault.code);
}

static char *role_form(const struct afs_aws_role *role, const char *token)
{
	g_autoptr(GArray) form = afs_fields_new();

	afs_fields_add(form, "Action", token ? "AssumeRoleWithWebIdentity" : "AssumeRole");
	afs_fields_add(form, "Version", "2011-06-15");
	afs_fields_add(form, "RoleArn", role->arn);
	afs_fields_add(form, "RoleSessionName", role->session_name ?: PACKAGE_NAME);
	afs_fields_add(form, "DurationSeconds", role->duration_s);
	afs_fields_add(form, "ExternalId", token ? NULL : role->external_id);
	afs_fields_add(form, "WebIdentityToken", token);
	return afs_sigv4_encode_query(form);
}

static int post_form(const struct afs_key_query *query, GUri *uri, const char *form,
		     const struct afs_keys *keys, int64_t now_ms, const char *origin,
		     struct afs_http_reply *reply, struct afs_error *err)
{
	const char *path = *g_uri_get_path(uri) ? g_uri_get_path(uri) : "/";
	g_autofree char *server = g_uri_join(0, g_uri_get_scheme(uri), NULL, g_uri_get_host(uri),
					     g_uri_get_port(uri), "", NULL, NULL);
	g_autofree char *url = g_strconcat(server, path, NULL);
	g_autoptr(GArray) headers = afs_fields_new();

	afs_fields_add(headers, "Content-Type", "application/x-www-form-urlencoded");
	afs_fields_add(headers, "Host", strstr(server, "://") + strlen("://"));
	if (keys) {
		g_autofree char *timestamp = afs_sigv4_timestamp(now_ms);
		g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, form, -1);
		const struct afs_sigv4_request signing = { "POST",    path,          "",   headers, hash,
							   timestamp, query->region, "sts" };

		afs_fields_add(headers, "x-amz-date", timestamp);
		afs_fields_add(headers, "x-amz-security-token", keys->token);

		g_autofree char *authorization = afs_sigv4_authorization(&signing, keys->id, keys->secret);
		afs_fields_add(headers, "Authorization", authorization);
	}

	const struct afs_http_request request = { .method = "POST",
						  .url = url,
						  .headers = headers,
						  .body = afs_bytes_of_text(form),
						  .stall_ms = STS_STALL_MS };
	return call(query, request, afs_host_is_loopback(g_uri_get_host(uri)), origin, reply, err);
}

int afs_aws_assume_role(const struct afs_key_query *query, const struct afs_aws_role *role,
			struct afs_keys **ret, struct afs_error *err)
{
	g_autofree char *endpoint = role->endpoint ? g_strstrip(g_strdup(role->endpoint))
						   : afs_aws_own_endpoint("sts", query->region);
	g_autoptr(GUri) uri = g_uri_parse(endpoint, G_URI_FLAGS_ENCODED, NULL);
	g_autofree char *token = role->token_file ? read_token(query, role->token_file, err) : NULL;

	if (role->token_file && !token)
		return afs_error_result(err);
	if (!afs_is_endpoint(uri))
		return afs_fail(err, EACCES,
				"the STS endpoint must be https://HOST[:PORT] or http://HOST[:PORT]");

	g_autofree char *origin = g_strconcat("role ", role->arn, NULL);
	g_autofree char *form = role_form(role, token);
	int64_t now_ms = afs_key_query_now_ms(query);
	AFS_AUTO_REPLY reply = { 0 };
	int rc = post_form(query, uri, form, role->keys, now_ms, origin, &reply, err);

	/* This comes before the first request to the store, so nothing has corrected our clock yet. */
	int64_t date_ms =
		reply.status ? (int64_t)curl_getdate(afs_http_header(&reply, "date") ?: "", NULL) * 1000 : 0;
	if (rc == -EACCES && role->keys && date_ms > 0 && ABS(date_ms - now_ms) > MAX_SKEW_MS)
		rc = post_form(query, uri, form, role->keys, date_ms, origin, &reply, err);
	return rc ?: afs_aws_parse_sts_keys(afs_bytes_of(reply.body), origin, ret, err) ?: 1;
}

int afs_aws_ask_container(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	static const char origin[] = "the container's credential service";
	const char *token_file = afs_aws_getenv(query->env, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	g_autofree char *url = NULL;
	int rc = afs_aws_container_url(query->env, &url, err);

	if (rc < 0 || !url)
		return rc;

	g_autofree char *token =
		token_file ? read_token(query, token_file, err)
			   : g_strdup(afs_aws_getenv(query->env, "AWS_CONTAINER_AUTHORIZATION_TOKEN"));
	g_autoptr(GArray) headers = afs_fields_new();
	AFS_AUTO_REPLY reply = { 0 };

	if (token_file && !token)
		return afs_error_result(err);
	afs_fields_add(headers, "Authorization", token ? g_strstrip(token) : NULL);

	const struct afs_http_request request = { .method = "GET", .url = url, .headers = headers };
	if (call(query, request, g_str_equal(g_uri_peek_scheme(url), "http"), origin, &reply, err) < 0)
		return afs_error_result(err);
	return afs_aws_parse_json_keys(afs_bytes_of(reply.body), false, origin, ret, err) ?: 1;
}

static const char instance_origin[] = "the instance metadata service";

/* The answer's text, or NULL. */
static char *ask_instance(const struct afs_key_query *query, const char *method, const char *path,
			  const char *header, const char *value, struct afs_error *err)
{
	const char *mode = afs_aws_getenv(query->env, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE") ?: "";
	const char *own = g_ascii_strcasecmp(mode, "IPv6") == 0 ? INSTANCE_ENDPOINT_IPV6 : INSTANCE_ENDPOINT;
	g_autofree char *url = g_build_path(
		"/", afs_aws_getenv(query->env, "AWS_EC2_METADATA_SERVICE_ENDPOINT") ?: own, path, NULL);
	g_autoptr(GArray) headers = afs_fields_new();
	AFS_AUTO_REPLY reply = { 0 };

	afs_fields_add(headers, header, value);
	if (call(query, (struct afs_http_request){ .method = method, .url = url, .headers = headers }, true,
		 instance_origin, &reply, err) < 0)
		return NULL;

	struct afs_bytes body = afs_bytes_of(reply.body);
	return g_strstrip(g_strndup(body.size ? (const char *)body.data : "", body.size));
}

int afs_aws_ask_instance(const struct afs_key_query *query, struct afs_keys **ret, struct afs_error *err)
{
	static const char header[] = "x-aws-ec2-metadata-token";

	if (afs_aws_is_true(afs_aws_getenv(query->env, "AWS_EC2_METADATA_DISABLED")))
		return afs_fail(err, EACCES, "AWS_EC2_METADATA_DISABLED forbids asking %s", instance_origin);

	g_autofree char *token = ask_instance(query, "PUT", "/latest/api/token",
					      "x-aws-ec2-metadata-token-ttl-seconds", "60", err);
	g_autofree char *role = token ? ask_instance(query, "GET", INSTANCE_ROLES, header, token, err) : NULL;
	if (!role)
		return afs_error_result(err);

	g_autofree char *escaped = g_uri_escape_string(role, "+=,@", FALSE);
	g_autofree char *path = g_strconcat(INSTANCE_ROLES, escaped, NULL);
	g_autofree char *json = ask_instance(query, "GET", path, header, token, err);
	if (!json)
		return afs_error_result(err);
	return afs_aws_parse_json_keys(afs_bytes_of_text(json), false, instance_origin, ret, err) ?: 1;
}
