#include "store/s3.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <openssl/crypto.h>

#include "base/system.h"

/* Past the end of any object, yet small enough for a server's signed arithmetic. */
#define MAX_OFFSET ((uint64_t)1 << 61)
#define MAX_REMOVE_BATCH 1000

void afs_s3_add_etag(GArray *headers, const char *name, const char *etag)
{
	g_autofree char *quoted = etag ? g_strconcat("\"", etag, "\"", NULL) : NULL;

	afs_fields_add(headers, name, quoted);
}

bool afs_s3_server_is(const struct afs_http_reply *reply, const char *product)
{
	return g_str_has_prefix(afs_http_header(reply, "server") ?: "", product);
}

int afs_s3_describe(const struct afs_http_reply *reply, uint64_t size, struct afs_object_info *ret,
		    struct afs_error *err)
{
	const char *time = afs_http_header(reply, "last-modified") ?: afs_http_header(reply, "date");
	struct afs_object_info info = { .size = size,
					.modified_ms = (int64_t)curl_getdate(time ?: "", NULL) * 1000 };

	/* This is also what keeps some other server's 200 from passing for a stored object. */
	if (!afs_s3_parse_etag(afs_http_header(reply, "etag"), &info) || info.modified_ms < 0)
		return afs_fail(err, EPROTO,
				"the answer has no ETag or date; check that the endpoint is an S3 server");
	g_strlcpy(info.storage_class, afs_http_header(reply, "x-amz-storage-class") ?: "STANDARD",
		  sizeof(info.storage_class));
	if (ret)
		*ret = info;
	return 0;
}

/* Checks that reply holds just the bytes that get asks for, and finds the size of the whole object. */
static bool is_right_range(const struct afs_http_reply *reply, const struct afs_get *get, uint64_t *ret_size)
{
	uint64_t received = g_bytes_get_size(reply->body);
	const char *range = afs_http_header(reply, "content-range");
	uint64_t announced = 0;

	if (reply->status != 206) {
		/* Without a length or chunks, a body that was cut short would look whole. */
		*ret_size = received;
		return reply->status == 200 && get->offset == 0 &&
		       (afs_s3_parse_size(afs_http_header(reply, "content-length"), &announced) ||
			afs_http_header(reply, "transfer-encoding"));
	}

	g_autofree char *start =
		g_strdup_printf("bytes %" PRIu64 "-%" PRIu64 "/", get->offset, get->offset + received - 1);
	return range && g_str_has_prefix(range, start) &&
	       afs_s3_parse_size(range + strlen(start), ret_size) && get->offset < *ret_size &&
	       received == MIN(*ret_size - get->offset, get->length ?: UINT64_MAX);
}

static int send_get(struct afs_s3_store *s3, const char *key, const struct afs_get *get, bool ranged,
		    struct afs_http_reply *reply, struct afs_error *err)
{
	uint64_t first = MIN(get->offset, MAX_OFFSET);
	uint64_t length = MIN(get->length ?: MAX_OFFSET, MAX_OFFSET);
	g_autofree char *range = g_strdup_printf("bytes=%" PRIu64 "-%" PRIu64, first, first + length - 1);
	g_autoptr(GArray) headers = afs_fields_new();

	afs_fields_add(headers, "Range", ranged ? range : NULL);
	afs_s3_add_etag(headers, "If-Match", get->if_match);

	const struct afs_s3_request request = {
		.method = "GET",
		.key = key,
		.headers = headers,
		.max_reply_size = MIN(length, AFS_S3_MAX_BODY_SIZE),
		.bill.gets = 1,
	};
	return afs_s3_send(s3, &request, reply, err);
}

static int get_object(struct afs_s3_store *s3, const char *key, const struct afs_get *get, GBytes **ret,
		      struct afs_object_info *ret_info, struct afs_error *err)
{
	AFS_AUTO_REPLY reply = { 0 };
	uint64_t size = 0;
	int rc = send_get(s3, key, get, get->offset || get->length, &reply, err);

	/* An empty object has no range at all. */
	if (rc == -ERANGE && get->offset == 0)
		rc = send_get(s3, key, get, false, &reply, err);
	if (rc < 0)
		return rc;

	/* SeaweedFS serves a folder as an empty object, and only a missing ETag tells them apart. */
	if (afs_s3_server_is(&reply, "SeaweedFS") && !g_bytes_get_size(reply.body) &&
	    g_strcmp0(afs_http_header(&reply, "etag"), "\"\"") == 0)
		return afs_fail(err, ENOENT, "no such object");

	afs_store_count(s3->attempts.front,
			(struct afs_store_stats){ .bytes_read = g_bytes_get_size(reply.body) });
	if (!is_right_range(&reply, get, &size))
		return afs_fail(err, EPROTO, "the server did not send the range that was asked for");
	if (afs_s3_describe(&reply, size, ret_info, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&reply.body);
	return 0;
}

static int s3_get(struct afs_store *store, const char *key, const struct afs_get *get, GBytes **ret,
		  struct afs_object_info *ret_info, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;

	return get_object(s3, key, get, ret, ret_info, err) < 0 ? afs_s3_wrap(s3, "read", key, err) : 0;
}

static int head_object(struct afs_s3_store *s3, const char *key, struct afs_object_info *ret,
		       struct afs_error *err)
{
	const struct afs_s3_request request = { .method = "HEAD", .key = key, .bill.heads = 1 };
	AFS_AUTO_REPLY reply = { 0 };
	uint64_t size = 0;
	int rc = afs_s3_send(s3, &request, &reply, err);

	if (rc == 0 && !afs_s3_parse_size(afs_http_header(&reply, "content-length"), &size))
		return afs_fail(err, EPROTO,
				"the answer has no length; check that the endpoint is an S3 server");
	if (rc == 0)
		return afs_s3_describe(&reply, size, ret, err);
	if (reply.status == 404 && s3->bucket_seen)
		return afs_fail(err, ENOENT, "no such object");
	if (rc == -EAGAIN || reply.status == 0)
		return rc;

	/* An answer to HEAD has no body to say what is missing or wrong, so ask in a way that has one. */
	g_autoptr(GBytes) first_byte = NULL;
	return get_object(s3, key, &(struct afs_get){ .length = 1 }, &first_byte, ret, err);
}

static int s3_head(struct afs_store *store, const char *key, struct afs_object_info *ret,
		   struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;

	return head_object(s3, key, ret, err) < 0 ? afs_s3_wrap(s3, "look up", key, err) : 0;
}

/* etag may be NULL. */
static int send_delete(struct afs_s3_store *s3, const char *key, const char *etag, struct afs_error *err)
{
	g_autoptr(GArray) headers = afs_fields_new();
	const struct afs_s3_request request = {
		.method = "DELETE", .key = key, .headers = headers, .bill.deletes = 1
	};
	AFS_AUTO_REPLY reply = { 0 };

	(s3->etag_form == AFS_ETAGS_BARE ? afs_fields_add : afs_s3_add_etag)(headers, "If-Match", etag);
	if (afs_s3_send(s3, &request, &reply, err) < 0 && err->code != ENOENT)
		return afs_s3_wrap(s3, "remove", key, err);
	return 0;
}

static int remove_singly(struct afs_s3_store *s3, const char *const *keys, size_t count,
			 struct afs_error *err)
{
	for (size_t i = 0; i < count; i++)
		if (send_delete(s3, keys[i], NULL, err) < 0)
			return afs_error_result(err);
	return 0;
}

static int s3_remove_if_match(struct afs_store *store, const char *key, const char *etag,
			      struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	int rc = send_delete(s3, key, etag, err);

	if (rc != -ESTALE && rc != -EOPNOTSUPP && rc != -EPROTO)
		return rc;
	/* A server that refuses a true condition does not understand it. */
	rc = afs_store_find_version(store, key, etag, err);
	return rc > 0 ? send_delete(s3, key, NULL, err) : rc;
}

static int remove_together(struct afs_s3_store *s3, const char *const *keys, size_t count,
			   struct afs_error *err)
{
	g_autofree char *xml = afs_s3_format_removal(s3->address->prefix, keys, count);
	g_autoptr(GArray) query = afs_fields_new();
	g_autoptr(GArray) headers = afs_fields_new();
	const struct afs_s3_request request = {
		.method = "POST",
		.query = query,
		.headers = headers,
		.body = afs_bytes_of_text(xml),
		.is_slow = true,
		.bill.deletes = 1,
	};
	AFS_AUTO_REPLY reply = { 0 };
	struct afs_s3_fault fault = { 0 };

	afs_fields_add(query, "delete", "");
	afs_fields_add(headers, "Content-Type", "application/xml");

	int rc = afs_s3_send(s3, &request, &reply, err);
	if (reply.status >= 400 && (rc == -ENOTSUP || rc == -EPROTO || rc == -ENOENT))
		return afs_fail(err, ENOTSUP, "the server has no DeleteObjects");
	if (rc < 0 || afs_s3_parse_removal(afs_bytes_of(reply.body), &fault, err) < 0)
		return afs_error_result(err);
	if (!*fault.code)
		return 0;
	afs_s3_explain(reply.status, &fault, NULL, err);
	return afs_error_result(err);
}

static int s3_remove(struct afs_store *store, const char *const *keys, size_t count, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	bool together = count > 1 && afs_s3_fits_xml(s3->address->prefix);

	for (size_t i = 0; i < count; i++) {
		if (afs_store_check_key(keys[i], err) < 0)
			return afs_s3_wrap(s3, "remove", keys[i], err);
		together = together && afs_s3_fits_xml(keys[i]);
	}

	int rc = together ? remove_together(s3, keys, count, err) : 0;
	if (rc == -ENOTSUP)
		s3->attempts.remove_batch = 1;
	else if (together)
		return rc < 0 ? afs_s3_wrap(s3, "remove", keys[0], err) : 0;
	return remove_singly(s3, keys, count, err);
}

static int64_t s3_now_ms(struct afs_store *store)
{
	return afs_wall_ms() + ((struct afs_s3_store *)store)->clock_offset_ms;
}

static int64_t s3_credentials_expiry_ms(struct afs_store *store)
{
	return afs_credentials_expiry_ms(((struct afs_s3_store *)store)->credentials);
}

static void s3_free(struct afs_store *store)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;

	afs_store_abort(s3->attempts.front); /* ends a renewal of the keys */
	afs_http_free(s3->http);
	g_slist_free_full(s3->moves, (GDestroyNotify)afs_s3_address_free);
	g_mutex_clear(&s3->moves_lock);
	g_free(s3->sse_kms_key);
	afs_credentials_free(s3->credentials);
	afs_s3_address_free(s3->address);
	g_free(s3);
}

static const struct afs_store_ops s3_ops = {
	.get = s3_get,
	.head = s3_head,
	.put = afs_s3_put,
	.remove = s3_remove,
	.list = afs_s3_list,
	.now_ms = s3_now_ms,
	.free = s3_free,
	.credentials_expiry_ms = s3_credentials_expiry_ms,
	.upload = afs_s3_upload,
	.remove_if_match = s3_remove_if_match,
	.list_uploads = afs_s3_list_uploads,
	.abort_upload = afs_s3_abort_upload,
	.set_class = afs_s3_set_class,
	.list_versions = afs_s3_list_versions,
	.is_versioned = afs_s3_is_versioned,
	.read_rules = afs_s3_read_rules,
};

int afs_s3_store_open(const struct afs_store_config *config, struct afs_store **ret, struct afs_error *err)
{
	g_auto(GStrv) env = g_get_environ();
	struct afs_s3_address *address = NULL;
	bool wants_s3_keys = g_strcmp0(config->sse, "s3") == 0;

	if (wants_s3_keys && config->sse_kms_key)
		return afs_fail(err, EINVAL, "sse_kms_key goes with sse=kms, not with sse=s3");
	if (afs_s3_address_resolve(config, env, &address, err) < 0)
		return afs_error_result(err);

	/* A thread pool's threads outlive the pool, so one may be ending while exit() takes OpenSSL apart. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);

	struct afs_s3_store *s3 = g_new0(struct afs_s3_store, 1);
	afs_store_init(&s3->attempts.store, &s3_ops, g_strdup(address->url), g_strdup(address->identity));
	s3->attempts.store.origin = g_strdup(address->origin);
	s3->attempts.remove_batch = MAX_REMOVE_BATCH;
	s3->address = address;
	s3->route = address;
	s3->large_checksum = AFS_CHECKSUM_BOTH;
	g_mutex_init(&s3->moves_lock);
	if (config->sse || config->sse_kms_key)
		s3->sse = wants_s3_keys ? "AES256" : "aws:kms";
	s3->sse_kms_key = g_strdup(config->sse_kms_key);
	s3->http = afs_http_new(address->ca_bundle, address->is_loopback);
	*ret = afs_retry_store_wrap(&s3->attempts);
	afs_store_note_setting(*ret, "endpoint", address->endpoint);
	afs_store_note_setting(*ret, "region", address->region);
	afs_store_note_setting(*ret, "ca_bundle", address->ca_bundle);
	if (!g_environ_getenv(env, "AWS_ACCESS_KEY_ID"))
		afs_store_note_setting(*ret, "profile", g_environ_getenv(env, "AWS_PROFILE"));

	const struct afs_key_query query = {
		.env = env,
		.profile = config->profile,
		.region = address->region,
		.ca_bundle = address->ca_bundle,
		.instance_metadata = config->instance_metadata,
		.aborted = &(*ret)->aborted,
		.clock_offset_ms = &s3->clock_offset_ms,
	};
	s3->credentials = afs_credentials_new(afs_aws_key_sources, &query);
	return 0;
}
