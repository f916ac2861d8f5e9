/* Multipart uploads. */
#include "store/s3.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/parallel.h"
#include "base/system.h"

#define MAX_PARTS 10000
#define MAX_UPLOAD_SIZE (5120 * AFS_GIB)
/* Lets an upload recognise its object after the answer to its completion was lost. */
#define MARK_HEADER "x-amz-meta-agentfs-upload"

struct upload {
	struct afs_s3_store *s3;
	const char *key;
	const struct afs_put *put;
	const struct afs_source *source;
	size_t part_size;
	void *first_part;
	char mark[17];
	char *id;

	GMutex lock;      /* for the rest and the source, while parts are being sent */
	GPtrArray *etags; /* of each part that has been read; NULL until it is stored */
	uint64_t size;
	bool has_ended; /* the source has, or a part has failed */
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

static int send_part(struct upload *upload, unsigned index, struct afs_bytes body, struct afs_error *err)
{
	if (index >= MAX_PARTS)
		return afs_fail(err, EFBIG, "the object needs more than %d parts", MAX_PARTS);

	g_autofree char *number = g_strdup_printf("%u", index + 1);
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

	AFS_LOCKED(&upload->lock);

	upload->etags->pdata[index] = g_strdup(info.etag);
	return 0;
}

/* Returns the size of the next part, or 0 if there is none. */
static ssize_t read_part(struct upload *upload, void *buffer, unsigned *ret_index, struct afs_error *err)
{
	AFS_LOCKED(&upload->lock);
	ssize_t size =
		upload->has_ended ? 0 : afs_source_fill(upload->source, buffer, upload->part_size, err);

	upload->has_ended = size < (ssize_t)upload->part_size;
	if (size > 0) {
		*ret_index = upload->etags->len;
		g_ptr_array_add(upload->etags, NULL);
		upload->size += (uint64_t)size;
	}
	return size;
}

/* Sends one part after another. Sender 0 begins with the first, which has been read. */
static int send_parts(void *arg, size_t sender, struct afs_error *err)
{
	struct upload *upload = arg;
	g_autofree void *own = sender ? g_malloc(upload->part_size) : NULL;
	void *buffer = own ?: upload->first_part;
	unsigned index = 0;
	ssize_t size = own ? read_part(upload, buffer, &index, err) : (ssize_t)upload->part_size;

	while (size > 0)
		size = send_part(upload, index, afs_bytes_at(buffer, (size_t)size), err)
			       ?: read_part(upload, buffer, &index, err);

	AFS_LOCKED(&upload->lock);

	upload->has_ended = true;
	return (int)size;
}

/* Counts the extra senders' buffers against the source's allowance. */
static unsigned reserve_extra_senders(const struct upload *upload)
{
	uint64_t wanted = upload->source->expected_size / upload->part_size;
	_Atomic uint64_t *held = &upload->s3->extra_part_bytes;
	unsigned count = 0;

	for (; count < wanted; count++)
		if (atomic_fetch_add(held, upload->part_size) + upload->part_size >
		    upload->source->extra_bytes) {
			*held -= upload->part_size;
			break;
		}
	return count;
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

static int try_to_complete(const struct upload *upload, const char *xml, struct afs_object_info *info,
			   struct afs_error *err)
{
	g_autoptr(GArray) query = query_for(upload->id);
	g_autoptr(GArray) headers = afs_fields_new();
	const struct afs_s3_request request = {
		.method = "POST",
		.key = upload->key,
		.query = query,
		.headers = headers,
		.body = afs_bytes_of_text(xml),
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
	g_autoptr(GString) xml = g_string_new("<CompleteMultipartUpload>");

	for (guint i = 0; i < upload->etags->len; i++) {
		g_autofree char *part =
			g_markup_printf_escaped("<Part><PartNumber>%u</PartNumber><ETag>\"%s\"</ETag></Part>",
						i + 1, (char *)upload->etags->pdata[i]);

		g_string_append(xml, part);
	}
	g_string_append(xml, "</CompleteMultipartUpload>");
	AFS_RETURN_RETRIED(upload->s3->attempts.front, try_to_complete(upload, xml->str, info, err), err);
}

static int send_all(struct upload *upload, struct afs_object_info *info, struct afs_error *err)
{
	const struct afs_source *source = upload->source;

	if (begin(upload, err) < 0)
		return afs_error_result(err);

	unsigned extra = reserve_extra_senders(upload);
	int rc = afs_parallel(1 + extra, 1 + extra, send_parts, upload, err);

	upload->s3->extra_part_bytes -= extra * upload->part_size;
	if (rc < 0 || (source->extra_bytes && source->read(source->arg, upload->first_part, 1, err) < 0))
		return afs_error_result(err);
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

	g_autoptr(GPtrArray) etags = g_ptr_array_new_with_free_func(g_free);
	struct upload upload = { .s3 = s3,
				 .key = key,
				 .put = put,
				 .source = source,
				 .part_size = part_size,
				 .first_part = buffer,
				 .etags = etags,
				 .size = part_size };
	struct afs_object_info info;
	struct afs_error ignored;

	g_ptr_array_add(etags, NULL);

	int rc = send_all(&upload, ret_info ?: &info, err);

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
