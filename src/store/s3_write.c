/* Writing an object in one request, and the conditions and headers that every kind of write shares. */
#include "store/s3.h"

#define LARGE_BODY_SIZE (256 * AFS_KIB)

GArray *afs_s3_object_headers(const struct afs_s3_store *s3, const struct afs_put *put)
{
	GArray *headers = afs_fields_new();

	afs_fields_add(headers, "Content-Type", put->content_type ?: "application/octet-stream");
	afs_fields_add(headers, "x-amz-storage-class", put->storage_class);
	afs_fields_add(headers, "x-amz-server-side-encryption", s3->sse);
	afs_fields_add(headers, "x-amz-server-side-encryption-aws-kms-key-id", s3->sse_kms_key);
	return headers;
}

static int send_with_conditions(struct afs_s3_store *s3, struct afs_s3_request request,
				const struct afs_put *put, bool bare, struct afs_http_reply *reply,
				struct afs_error *err)
{
	const char *forbid = s3->address->forbid_overwrite;
	g_autoptr(GArray) headers = afs_fields_new();

	afs_fields_add_all(headers, request.headers);
	if (put->create_only)
		afs_fields_add(headers, forbid ?: "If-None-Match", forbid ? "true" : "*");
	(bare ? afs_fields_add : afs_s3_add_etag)(headers, "If-Match", put->if_match);
	request.headers = headers;

	int rc = afs_s3_send(s3, &request, reply, err);
	if (rc == 0 && put->if_match)
		s3->etag_form = bare ? AFS_ETAGS_BARE : AFS_ETAGS_QUOTED;
	return rc;
}

static bool has_etag(struct afs_s3_store *s3, const char *key, const char *etag)
{
	struct afs_object_info info;
	struct afs_error ignored;

	return afs_store_head(s3->attempts.front, key, &info, &ignored) == 0 && g_str_equal(info.etag, etag);
}

int afs_s3_send_write(struct afs_s3_store *s3, const struct afs_s3_request *request,
		      const struct afs_put *put, struct afs_http_reply *reply, struct afs_error *err)
{
	const char *forbid = s3->address->forbid_overwrite;
	int form = s3->etag_form;

	if (forbid && put->if_match)
		return afs_fail(err, EOPNOTSUPP, "this provider has no If-Match on writes");

	int rc = send_with_conditions(s3, *request, put, form == AFS_ETAGS_BARE, reply, err);

	/* Older Ceph refuses the right ETag in quotes. A bare one is not valid HTTP and might be ignored, so
	 * it goes only to a server that has just refused a true condition. */
	if (rc == -ESTALE && put->if_match && form == AFS_ETAGS_UNTRIED &&
	    has_etag(s3, request->key, put->if_match))
		rc = send_with_conditions(s3, *request, put, true, reply, err);

	if (put->create_only && (rc == -ESTALE || (forbid && rc == -EPROTO && reply->status == 409)))
		return afs_fail(err, EEXIST, "the object exists");
	if (rc == -ENOENT)
		return afs_fail(err, put->if_match ? ESTALE : EAGAIN, "the object has been removed");
	return rc;
}

/* MD5 takes over a CPU-second a GiB and CRC-32 next to nothing, but not every server checks it. One that
 * does, echoes it. */
static int send_with_cheapest_checksum(struct afs_s3_store *s3, struct afs_s3_request request,
				       const struct afs_put *put, struct afs_http_reply *reply,
				       struct afs_error *err)
{
	if (request.body.size < LARGE_BODY_SIZE)
		return afs_s3_send_write(s3, &request, put, reply, err);
	request.checksum = s3->large_checksum;

	int rc = afs_s3_send_write(s3, &request, put, reply, err);
	if (request.checksum != AFS_CHECKSUM_MD5 && (rc == -EPROTO || rc == -EOPNOTSUPP) &&
	    reply->status >= 400) {
		request.checksum = AFS_CHECKSUM_MD5;
		rc = afs_s3_send_write(s3, &request, put, reply, err);
	}
	if (rc == 0)
		s3->large_checksum =
			request.checksum != AFS_CHECKSUM_MD5 && afs_http_header(reply, AFS_S3_CRC32_HEADER)
				? AFS_CHECKSUM_CRC32
				: AFS_CHECKSUM_MD5;
	return rc;
}

int afs_s3_put(struct afs_store *store, const char *key, struct afs_bytes body, const struct afs_put *put,
	       struct afs_object_info *ret_info, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	g_autoptr(GArray) headers = afs_s3_object_headers(s3, put);
	const struct afs_s3_request request = {
		.method = "PUT",
		.key = key,
		.headers = headers,
		.body = body,
		.bill = { .puts = 1, .bytes_written = body.size },
	};
	AFS_AUTO_REPLY reply = { 0 };
	int rc = body.size > AFS_S3_MAX_BODY_SIZE
			 ? afs_fail(err, EFBIG, "an object may be at most 5 GiB")
			 : send_with_cheapest_checksum(s3, request, put, &reply, err);

	if (rc < 0 || afs_s3_describe(&reply, body.size, ret_info, err) < 0)
		return afs_s3_wrap(s3, "write", key, err);
	if (ret_info && put->storage_class)
		g_strlcpy(ret_info->storage_class, put->storage_class, sizeof(ret_info->storage_class));
	return 0;
}

/* Without a setting of ours the copy keeps its encryption too, rather than fall to the bucket's default. */
static void carry_over_metadata(const struct afs_s3_store *s3, const struct afs_http_reply *original,
				GArray *headers)
{
	static const char *const described[] = { "cache-control",    "content-disposition",
						 "content-encoding", "content-language",
						 "expires",          NULL };
	GHashTableIter iter;
	void *name, *value;

	for (g_hash_table_iter_init(&iter, original->headers); g_hash_table_iter_next(&iter, &name, &value);)
		if (*(char *)value &&
		    (g_strv_contains(described, name) || g_str_has_prefix(name, "x-amz-meta-") ||
		     (!s3->sse && g_str_has_prefix(name, "x-amz-server-side-encryption"))))
			afs_fields_add(headers, name, value);
}

static int copy_in_place(struct afs_s3_store *s3, const char *key, const char *storage_class,
			 struct afs_error *err)
{
	AFS_AUTO_REPLY original = { 0 };
	AFS_AUTO_REPLY reply = { 0 };
	struct afs_object_info info;
	int rc = afs_s3_send(s3, &(struct afs_s3_request){ .method = "HEAD", .key = key, .bill.heads = 1 },
			     &original, err);

	/* An answer to HEAD does not say what is wrong. The store's own head finds out. */
	if (rc < 0 && rc != -EAGAIN)
		return afs_store_head(&s3->attempts.store, key, &info, err)
			       ?: afs_fail(err, EAGAIN, "the object has changed");
	if (rc < 0 || afs_s3_describe(&original, 0, &info, err) < 0)
		return afs_error_result(err);
	if (g_str_equal(info.storage_class, storage_class))
		return 0;

	const struct afs_put put = { .content_type = afs_http_header(&original, "content-type"),
				     .storage_class = storage_class };
	g_autoptr(GArray) headers = afs_s3_object_headers(s3, &put);
	g_autofree char *path = g_strconcat("/", s3->address->bucket, "/", s3->address->prefix, key, NULL);
	g_autofree char *source = afs_sigv4_encode_path(path);
	const struct afs_s3_request request = {
		.method = "PUT",
		.key = key,
		.headers = headers,
		.is_slow = true,
		.bill.puts = 1,
		.root = "CopyObjectResult",
	};

	afs_fields_add(headers, "x-amz-copy-source", source);
	afs_s3_add_etag(headers, "x-amz-copy-source-if-match", info.etag);
	/* SeaweedFS refuses a copy that changes only the class. */
	afs_fields_add(headers, "x-amz-metadata-directive", "REPLACE");
	carry_over_metadata(s3, &original, headers);
	return afs_s3_send(s3, &request, &reply, err);
}

int afs_s3_set_class(struct afs_store *store, const char *key, const char *storage_class,
		     struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;

	return copy_in_place(s3, key, storage_class, err) < 0
		       ? afs_s3_wrap(s3, "change the class of", key, err)
		       : 0;
}
