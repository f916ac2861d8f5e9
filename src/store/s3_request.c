#include "store/s3.h"

#include <curl/curl.h>
#include <libdeflate.h>
#include <openssl/evp.h>

#include "base/log.h"
#include "base/system.h"

#define MIN_STALL_MS 1000
#define USUAL_STALL_MS 3000
#define MAX_STALL_MS 20000
#define SLOW_REQUEST_FACTOR 5
#define MAX_REGIONS 8
#define MAX_SHOWN_KEY 120
#define SHA256_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* Ample patience is split, so that a dead connection leaves time to try a new one. */
static int64_t stall_ms(int64_t patience_ms)
{
	if (patience_ms < USUAL_STALL_MS)
		return MAX(patience_ms, MIN_STALL_MS);
	return CLAMP(patience_ms / 2, USUAL_STALL_MS, MAX_STALL_MS);
}

/* Date is in whole seconds, and was read at some time during the exchange. Our clock is moved only as far as
 * it takes to agree with that. */
static void follow_clock(struct afs_s3_store *s3, const struct afs_http_reply *reply, int64_t sent_ms)
{
	int64_t date_ms = (int64_t)curl_getdate(afs_http_header(reply, "date") ?: "", NULL) * 1000;
	int64_t least_ms = date_ms - afs_wall_ms();
	int64_t most_ms = date_ms + 999 - sent_ms;

	if (date_ms > 0)
		s3->clock_offset_ms = CLAMP(0, least_ms, most_ms);
}

/* Returns the payload hash to sign. Every provider checks a body against Content-MD5, which the signature
 * covers; SeaweedFS ignores a wrong SHA-256. */
static const char *add_checksum(GArray *headers, struct afs_bytes body, enum afs_s3_checksum checksum)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	size_t size = 0;

	if (!body.size)
		return SHA256_OF_NOTHING;
	if (checksum != AFS_CHECKSUM_CRC32) {
		EVP_Q_digest(NULL, "MD5", "-fips", body.data, body.size, digest, &size);

		g_autofree char *encoded = g_base64_encode(digest, size);
		afs_fields_add(headers, "Content-MD5", encoded);
	}
	if (checksum != AFS_CHECKSUM_MD5) {
		uint32_t crc = GUINT32_TO_BE(libdeflate_crc32(0, body.data, body.size));
		g_autofree char *encoded = g_base64_encode((const uint8_t *)&crc, sizeof(crc));

		afs_fields_add(headers, AFS_S3_CRC32_HEADER, encoded);
	}
	return "UNSIGNED-PAYLOAD";
}

/* path and query are encoded. */
static GArray *signed_headers(const struct afs_s3_store *s3, const struct afs_s3_address *address,
			      const struct afs_s3_request *request, const char *path, const char *query,
			      const struct afs_keys *keys)
{
	GArray *headers = afs_fields_new();
	g_autofree char *timestamp = afs_sigv4_timestamp(afs_wall_ms() + s3->clock_offset_ms);
	const struct afs_sigv4_request signing = {
		.method = request->method,
		.path = path,
		.query = query,
		.headers = headers,
		.payload_hash = add_checksum(headers, request->body, request->checksum),
		.timestamp = timestamp,
		.region = address->region,
		.service = "s3",
	};

	afs_fields_add_all(headers, request->headers);
	afs_fields_add(headers, "Host", address->host);
	afs_fields_add(headers, "x-amz-date", timestamp);
	afs_fields_add(headers, "x-amz-content-sha256", signing.payload_hash);
	afs_fields_add(headers, "x-amz-security-token", keys->token);

	g_autofree char *authorization = afs_sigv4_authorization(&signing, keys->id, keys->secret);
	afs_fields_add(headers, "Authorization", authorization);
	return headers;
}

static enum afs_verb verb_of(const struct afs_store_stats *bill)
{
	return bill->gets    ? AFS_VERB_GET
	       : bill->heads ? AFS_VERB_HEAD
	       : bill->puts  ? AFS_VERB_PUT
	       : bill->lists ? AFS_VERB_LIST
			     : AFS_VERB_DELETE;
}

static int exchange(struct afs_s3_store *s3, const struct afs_s3_address *address,
		    const struct afs_s3_request *request, const struct afs_keys *keys,
		    struct afs_http_reply *reply, struct afs_error *err)
{
	struct afs_store *front = s3->attempts.front;
	g_autofree char *raw_path =
		g_strconcat(address->bucket_path, request->key ? address->prefix : NULL, request->key, NULL);
	g_autofree char *path = afs_sigv4_encode_path(raw_path);
	g_autofree char *query = afs_sigv4_encode_query(request->query);
	g_autofree char *url = g_strconcat(address->origin, path, *query ? "?" : "", query, NULL);
	g_autoptr(GArray) headers = signed_headers(s3, address, request, path, query, keys);
	const struct afs_http_request http = {
		.method = request->method,
		.url = url,
		.headers = headers,
		.body = request->body,
		.max_reply_size = request->max_reply_size ?: AFS_S3_MAX_XML_SIZE,
		.stall_ms = stall_ms(front->patience_ms) * (request->is_slow ? SLOW_REQUEST_FACTOR : 1),
		.aborted = &front->aborted,
	};
	int64_t sent_ms = afs_wall_ms();
	AFS_TIMED(front, verb_of(&request->bill));

	afs_store_count(front, request->bill);
	if (afs_http_send(s3->http, &http, reply, err) < 0)
		return afs_error_result(err);
	follow_clock(s3, reply, sent_ms);
	return 0;
}

static bool has_root(const struct afs_http_reply *reply, const char *root)
{
	AFS_AUTO(afs_xml_document) *document = afs_xml_parse(afs_bytes_of(reply->body));

	return document && g_str_equal(document->root, root);
}

static int judge(struct afs_s3_store *s3, const struct afs_s3_request *request,
		 const struct afs_http_reply *reply, const struct afs_keys *keys, struct afs_s3_fault *fault,
		 struct afs_error *err)
{
	bool is_success = afs_http_is_success(reply->status);

	if (is_success && (!request->root || has_root(reply, request->root))) {
		s3->bucket_seen = true;
		return 0;
	}

	*fault = afs_s3_parse_fault(afs_bytes_of(reply->body));
	if (is_success && !*fault->code)
		return afs_fail(err, EAGAIN, "the answer is not a whole %s", request->root);
	if (!*fault->region)
		g_strlcpy(fault->region, afs_http_header(reply, "x-amz-bucket-region") ?: "",
			  sizeof(fault->region));
	afs_s3_explain(reply->status, fault, keys->origin, err);
	if (*fault->code && (err->code == ENOENT || err->code == ENXIO))
		s3->bucket_seen = err->code == ENOENT;
	return afs_error_result(err);
}

/* True if requests now go to the region that a refusal names. A redirect from a configured endpoint would
 * need another host, which only the user may choose. */
static bool follow_region(struct afs_s3_store *s3, const struct afs_s3_address *used, long status,
			  const struct afs_s3_fault *fault)
{
	if (!afs_s3_is_wrong_region(status, fault) || g_str_equal(fault->region, used->region) ||
	    (used->endpoint && status / 100 == 3))
		return false;

	AFS_LOCKED(&s3->moves_lock);
	struct afs_s3_address *moved = NULL;
	struct afs_error ignored;

	if (s3->route != used)
		return true;
	if (g_slist_length(s3->moves) == MAX_REGIONS ||
	    afs_s3_address_move(used, fault->region, &moved, &ignored) < 0)
		return false;
	s3->moves = g_slist_prepend(s3->moves, moved);
	s3->route = moved;
	return true;
}

int afs_s3_send(struct afs_s3_store *s3, const struct afs_s3_request *request, struct afs_http_reply *reply,
		struct afs_error *err)
{
	if (request->key && afs_store_check_key(request->key, err) < 0)
		return afs_error_result(err);

	for (bool reloaded = false, moved = false;;) {
		const struct afs_s3_address *route = s3->route;
		AFS_AUTO(afs_keys) *keys = NULL;
		struct afs_s3_fault fault = { 0 };

		afs_http_reply_clear(reply);
		reply->status = 0;
		if (afs_store_check_running(s3->attempts.front, err) < 0 ||
		    afs_credentials_get(s3->credentials, &keys, err) < 0 ||
		    exchange(s3, route, request, keys, reply, err) < 0)
			return afs_error_result(err);

		int rc = judge(s3, request, reply, keys, &fault, err);
		if (!moved && follow_region(s3, route, reply->status, &fault))
			moved = true;
		else if (rc == -EACCES && !reloaded && afs_credentials_reload(s3->credentials, keys))
			reloaded = true;
		else
			return rc;
	}
}

int afs_s3_send_patiently(struct afs_s3_store *s3, const struct afs_s3_request *request,
			  struct afs_http_reply *reply, struct afs_error *err)
{
	AFS_RETURN_RETRIED(s3->attempts.front, afs_s3_send(s3, request, reply, err), err);
}

void afs_s3_add_context(const struct afs_s3_store *s3, const char *verb, const char *key,
			struct afs_error *err)
{
	/* A long key must not push the cause out of the message. */
	afs_error_prefix(err, "%s %.*s/%.*s at %s", verb, MAX_SHOWN_KEY, s3->address->url, MAX_SHOWN_KEY, key,
			 s3->route->origin);

	g_autofree char *printable = afs_printable(err->msg);
	g_strlcpy(err->msg, printable, sizeof(err->msg));
}
