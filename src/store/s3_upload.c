/* Multipart uploads. */
#include "store/s3.h"

#include <inttypes.h>

#include "base/system.h"

#define MAX_PARTS 10000
#define MAX_UPLOAD_SIZE (5120 * AFS_GIB)
/* Lets an upload recognise its object after the answer to its completion was lost. */
#define MARK_HEADER "x-amz-meta-agentfs-upload"

struct upload {
	struct afs_s3_store *s3;
	const char *key;
	const struct afs_put *put;
	char mark[17];
	char *id;
	GString *completion; /* the XML that lists the parts so far */
	unsigned parts;
	uint64_t size;
};

static GArray *query_for(const char *upload_id)
{
	GArray *query = afs_fields_new();

	afs_fields_add(query, "uploadId", upload_id);
	return query;
}

static int begin(struct upload *upload, struct afs_error *err)
{
	g_autoptr(GArray) headers = afs_s3_object_headers(upload->s3, upload->put);
	g_autoptr(GArray) query = afs_fields_new();
	const struct afs_s3_request request = {
		.method = "POST",
		.key = upload->key,
		.query = query,
		.headers = headers,
		.bill.puts = 1,
		.root = "InitiateMultipartUploadResult",
	};
	AFS_AUTO_REPLY reply = { 0 };
	uint64_t nonce;

	afs_system.random(&nonce, sizeof(nonce));
	g_snprintf(upload->mark, sizeof(upload->mark), "%016" PRIx64, nonce);
	afs_fields_add(headers, MARK_HEADER, upload->mark);
	afs_fields_add(query, "uploads", "");
	if (afs_s3_send_patiently(upload->s3, &request, &reply, err) < 0)
		return afs_error_result(err);

	AFS_AUTO(afs_xml_document) *document = afs_xml_parse(afs_bytes_of(reply.body));
	const char *id = document ? afs_xml_text(document, "UploadId") : NULL;
	if (!id || !*id)
		return afs_fail(err, EPROTO, "the server gave the upload no id");
	upload->id = g_strdup(id);
	return 0;
}

static int send_part(struct upload *upload, struct afs_bytes body, struct afs_error *err)
{
	if (upload->parts == MAX_PARTS)
		return afs_fail(err, EFBIG, "the object needs more than %d parts", MAX_PARTS);

	g_autofree char *number = g_strdup_printf("%u", ++upload->parts);
	g_autoptr(GArray) query = query_for(upload->id);
	const struct afs_s3_request request = {
		.method = "PUT",
		.key = upload->key,
		.query = query,
		.body = body,
		.bill = { .puts = 1, .bytes_written = body.size },
	};
	AFS_AUTO_REPLY reply = { 0 };
	struct afs_object_info info;

	afs_fields_add(query, "partNumber", number);

	int rc = afs_s3_send_patiently(upload->s3, &request, &reply, err);
	if (rc == -ENOENT)
		return afs_fail(err, EAGAIN, "someone aborted the upload");
	if (rc < 0 || afs_s3_describe(&reply, body.size, &info, err) < 0)
		return afs_error_result(err);

	g_autofree char *part = g_markup_printf_escaped(
		"<Part><PartNumber>%s</PartNumber><ETag>\"%s\"</ETag></Part>", number, info.etag);
	g_string_append(upload->completion, part);
	upload->size += body.size;
	return 0;
}

/* Returns whether the object under the key is this upload's. */
static bool has_landed(const struct upload *upload, struct afs_object_info *ret_info)
{
	const struct afs_s3_request request = { .method = "HEAD", .key = upload->key, .bill.heads = 1 };
	AFS_AUTO_REPLY reply = { 0 };
	struct afs_error ignored;

	return afs_s3_send_patiently(upload->s3, &request, &reply, &ignored) == 0 &&
	       g_strcmp0(afs_http_header(&reply, MARK_HEADER), upload->mark) == 0 &&
	       afs_s3_describe(&reply, upload->size, ret_info, &ignored) == 0;
}

static int try_to_complete(const struct upload *upload, struct afs_object_info *info, struct afs_error *err)
{
	g_autoptr(GArray) query = query_for(upload->id);
	g_autoptr(GArray) headers = afs_fields_new();
	const struct afs_s3_request request = {
		.method = "POST",
		.key = upload->key,
		.query = query,
		.headers = headers,
		.body = afs_bytes_of_text(upload->completion->str),
		.is_slow = true,
		.bill.puts = 1,
		.root = "CompleteMultipartUploadResult",
	};
	AFS_AUTO_REPLY reply = { 0 };

	afs_fields_add(headers, "Content-Type", "application/xml");
	if (afs_s3_send_write(upload->s3, &request, upload->put, &reply, err) < 0)
		return reply.status && has_landed(upload, info) ? 0 : afs_error_result(err);

	AFS_AUTO(afs_xml_document) *document = afs_xml_parse(afs_bytes_of(reply.body));
	*info = (struct afs_object_info){ .size = upload->size,
					  .modified_ms = afs_store_now_ms(upload->s3->attempts.front) };
	g_strlcpy(info->storage_class, upload->put->storage_class ?: "STANDARD", sizeof(info->storage_class));
	if (!document || !afs_s3_parse_etag(afs_xml_text(document, "ETag"), info))
		return afs_fail(err, EPROTO, "the answer has no ETag");
	return 0;
}

static int complete(const struct upload *upload, struct afs_object_info *info, struct afs_error *err)
{
	g_string_append(upload->completion, "</CompleteMultipartUpload>");
	AFS_RETURN_RETRIED(upload->s3->attempts.front, try_to_complete(upload, info, err), err);
}

/* buffer holds the first part, and is full. */
static int send_all(struct upload *upload, const struct afs_source *source, void *buffer, size_t part_size,
		    struct afs_object_info *info, struct afs_error *err)
{
	if (begin(upload, err) < 0)
		return afs_error_result(err);
	for (ssize_t size = (ssize_t)part_size; size != 0;) {
		if (size < 0 || send_part(upload, afs_bytes_at(buffer, (size_t)size), err) < 0)
			return afs_error_result(err);
		size = (size_t)size < part_size ? 0 : afs_source_fill(source, buffer, part_size, err);
	}
	return complete(upload, info, err);
}

int afs_s3_upload(struct afs_store *store, const char *key, const struct afs_source *source,
		  const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;

	/* An empty put gives the refusal without a request, and before any part is sent. */
	if (put->if_match && s3->address->forbid_overwrite)
		return afs_s3_put(store, key, (struct afs_bytes){ 0 }, put, NULL, err);
	if (source->expected_size > MAX_UPLOAD_SIZE) {
		afs_error_set(err, EFBIG, 0, "an object may be at most 5 TiB");
		return afs_s3_wrap(s3, "write", key, err);
	}

	/* R2 wants all parts but the last to be of one size. */
	size_t part_size = MAX(AFS_PART_SIZE, source->expected_size / MAX_PARTS + 1);
	g_autofree void *buffer = g_malloc(part_size);
	ssize_t size = afs_source_fill(source, buffer, part_size, err);
	if (size < 0)
		return afs_error_result(err);
	if ((size_t)size < part_size)
		return afs_store_put(s3->attempts.front, key, afs_bytes_at(buffer, (size_t)size), put,
				     ret_info, err);

	g_autoptr(GString) completion = g_string_new("<CompleteMultipartUpload>");
	struct upload upload = { .s3 = s3, .key = key, .put = put, .completion = completion };
	struct afs_object_info info;
	struct afs_error ignored;
	int rc = send_all(&upload, source, buffer, part_size, ret_info ?: &info, err);

	/* In an outage one try is enough: what stays behind can be listed and aborted later. */
	if (rc < 0 && upload.id)
		afs_store_abort_upload(rc == -EAGAIN ? store : s3->attempts.front,
				       &(struct afs_open_upload){ .key = key, .id = upload.id }, &ignored);
	g_free(upload.id);
	return rc < 0 ? afs_s3_wrap(s3, "write", key, err) : 0;
}

int afs_s3_abort_upload(struct afs_store *store, const struct afs_open_upload *upload, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	g_autoptr(GArray) query = query_for(upload->id);
	const struct afs_s3_request request = {
		.method = "DELETE", .key = upload->key, .query = query, .bill.deletes = 1
	};
	AFS_AUTO_REPLY reply = { 0 };

	/* Without an id, the request would delete the object. */
	if (!upload->id || !*upload->id)
		return afs_fail(err, EINVAL, "an upload needs an id");
	if (afs_s3_send(s3, &request, &reply, err) < 0 && err->code != ENOENT)
		return afs_s3_wrap(s3, "abort an upload of", upload->key, err);
	return 0;
}
