/* What a bucket holds besides its objects: open uploads, old versions, and settings. */
#include "store/s3.h"

#define MAX_PAGES 100000

/* Uploads and versions are listed alike: by pages that continue from a key and an id. */
struct inventory {
	struct afs_s3_store *s3;
	const char *resource, *root, *id_marker, *next_id_marker;
	int (*on_record)(const struct inventory *inventory, const struct afs_xml_record *record,
			 const char *key, struct afs_error *err);
	afs_upload_visitor *visit_upload;
	afs_version_visitor *visit_version;
	void *arg;
	const char *prefix; /* with the store's */
	bool saw_any, is_minio;
	bool is_encoded; /* the page in hand */
};

static char *decode(const struct inventory *inventory, const char *key)
{
	return inventory->is_encoded ? afs_s3_decode_key(key) : g_strdup(key);
}

static int fail_damaged(struct afs_error *err)
{
	return afs_fail(err, EPROTO, "the listing is damaged; check that the endpoint is an S3 server");
}

static int visit_page(struct inventory *inventory, const struct afs_xml_document *page, struct afs_error *err)
{
	for (guint i = 0; i < page->records->len; i++) {
		const struct afs_xml_record *record = &g_array_index(page->records, struct afs_xml_record, i);

		if (!afs_xml_field(record, "Key"))
			continue;

		g_autofree char *key = decode(inventory, afs_xml_field(record, "Key"));
		if (!key)
			return fail_damaged(err);
		inventory->saw_any = true;
		if (g_str_has_prefix(key, inventory->prefix) &&
		    inventory->on_record(inventory, record, key + strlen(inventory->s3->address->prefix),
					 err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static int walk(struct inventory *inventory, const char *asked_prefix, struct afs_error *err)
{
	g_autoptr(GString) key_marker = g_string_new(NULL);
	g_autoptr(GString) id_marker = g_string_new(NULL);

	for (int pages = 0; pages < MAX_PAGES; pages++) {
		g_autoptr(GArray) query = afs_fields_new();
		const struct afs_s3_request request = {
			.method = "GET", .query = query, .bill.lists = 1, .root = inventory->root
		};
		AFS_AUTO_REPLY reply = { 0 };

		afs_fields_add(query, inventory->resource, "");
		afs_fields_add(query, "encoding-type", "url");
		afs_fields_add(query, "prefix", asked_prefix);
		afs_fields_add(query, "key-marker", key_marker->len ? key_marker->str : NULL);
		afs_fields_add(query, inventory->id_marker, id_marker->len ? id_marker->str : NULL);
		if (afs_s3_send_patiently(inventory->s3, &request, &reply, err) < 0)
			return afs_error_result(err);
		inventory->is_minio = afs_s3_server_is(&reply, "MinIO");

		AFS_AUTO(afs_xml_document) *page = afs_xml_parse(afs_bytes_of(reply.body));
		if (!page)
			return fail_damaged(err);

		/* SeaweedFS says that it has encoded the keys of uploads, and has not. */
		inventory->is_encoded = g_strcmp0(afs_xml_text(page, "EncodingType"), "url") == 0 &&
					!(inventory->visit_upload && afs_s3_server_is(&reply, "SeaweedFS"));

		int rc = visit_page(inventory, page, err);
		if (rc < 0 || g_strcmp0(afs_xml_text(page, "IsTruncated"), "true") != 0)
			return rc;

		g_autofree char *next_key = decode(inventory, afs_xml_text(page, "NextKeyMarker") ?: "");
		const char *next_id = afs_xml_text(page, inventory->next_id_marker) ?: "";
		if (!next_key ||
		    (g_str_equal(next_key, key_marker->str) && g_str_equal(next_id, id_marker->str)))
			break;
		g_string_assign(key_marker, next_key);
		g_string_assign(id_marker, next_id);
	}
	return afs_fail(err, EPROTO, "the server's listing does not come to an end");
}

static int on_upload(const struct inventory *inventory, const struct afs_xml_record *record, const char *key,
		     struct afs_error *err)
{
	struct afs_open_upload upload = { .key = key, .id = afs_xml_field(record, "UploadId") };

	if (!upload.id)
		return fail_damaged(err);
	/* SeaweedFS gives no time. An upload of unknown age must not look abandoned. */
	upload.is_undated = !afs_parse_iso_time(afs_xml_field(record, "Initiated"), &upload.started_ms) ||
			    upload.started_ms <= 0;
	if (upload.is_undated)
		upload.started_ms = afs_store_now_ms(inventory->s3->attempts.front);
	return inventory->visit_upload(inventory->arg, &upload, err);
}

int afs_s3_list_uploads(struct afs_store *store, const char *prefix, afs_upload_visitor *visit, void *arg,
			struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	g_autofree char *whole = g_strconcat(s3->address->prefix, prefix, NULL);
	struct inventory inventory = {
		.s3 = s3,
		.resource = "uploads",
		.root = "ListMultipartUploadsResult",
		.id_marker = "upload-id-marker",
		.next_id_marker = "NextUploadIdMarker",
		.on_record = on_upload,
		.visit_upload = visit,
		.arg = arg,
		.prefix = whole,
	};
	int rc = walk(&inventory, whole, err);

	/* MinIO takes a prefix for one whole key, but can list the whole bucket. */
	if (rc == 0 && inventory.is_minio && !inventory.saw_any && *whole)
		rc = walk(&inventory, "", err);
	return rc < 0 ? afs_s3_wrap(s3, "list the uploads in", prefix ?: "", err) : 0;
}

static int on_version(const struct inventory *inventory, const struct afs_xml_record *record, const char *key,
		      struct afs_error *err)
{
	struct afs_version version;

	if (!afs_s3_parse_version(record, &version))
		return fail_damaged(err);
	version.key = key;
	return inventory->visit_version(inventory->arg, &version, err);
}

int afs_s3_list_versions(struct afs_store *store, const char *prefix, afs_version_visitor *visit, void *arg,
			 struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	g_autofree char *whole = g_strconcat(s3->address->prefix, prefix, NULL);
	struct inventory inventory = {
		.s3 = s3,
		.resource = "versions",
		.root = "ListVersionsResult",
		.id_marker = "version-id-marker",
		.next_id_marker = "NextVersionIdMarker",
		.on_record = on_version,
		.visit_version = visit,
		.arg = arg,
		.prefix = whole,
	};

	return walk(&inventory, whole, err) < 0 ? afs_s3_wrap(s3, "list the versions in", prefix ?: "", err)
						: 0;
}

/* NULL on failure. */
static struct afs_xml_document *read_setting(struct afs_s3_store *s3, const char *resource, const char *root,
					     struct afs_error *err)
{
	g_autoptr(GArray) query = afs_fields_new();
	const struct afs_s3_request request = {
		.method = "GET", .query = query, .bill.gets = 1, .root = root
	};
	AFS_AUTO_REPLY reply = { 0 };

	afs_fields_add(query, resource, "");
	if (afs_s3_send(s3, &request, &reply, err) < 0)
		return NULL;
	afs_error_set(err, ENOMEM, 0, "the answer does not fit in memory"); /* it has parsed once already */
	return afs_xml_parse(afs_bytes_of(reply.body));
}

int afs_s3_is_versioned(struct afs_store *store, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	AFS_AUTO(afs_xml_document) *document = read_setting(s3, "versioning", "VersioningConfiguration", err);

	if (!document)
		return afs_s3_wrap(s3, "read the versioning of", "", err);

	const char *status = afs_xml_text(document, "Status") ?: "";
	return g_str_equal(status, "Enabled") || g_str_equal(status, "Suspended");
}

int afs_s3_read_rules(struct afs_store *store, GArray *rules, struct afs_error *err)
{
	struct afs_s3_store *s3 = (struct afs_s3_store *)store;
	AFS_AUTO(afs_xml_document) *document = read_setting(s3, "lifecycle", "LifecycleConfiguration", err);

	if (!document)
		return err->code == ENOENT ? 0 : afs_s3_wrap(s3, "read the lifecycle rules of", "", err);
	afs_s3_parse_rules(document, s3->address->prefix, rules);
	return 0;
}
