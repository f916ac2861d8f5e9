#include "store/s3_xml.h"

#include "store/xml.h"

#define MAX_PAGE_ENTRIES 10000

static bool on_fault_element(void *arg, const char *path, const char *text)
{
	struct afs_s3_fault *fault = arg;

	if (g_str_has_suffix(path, "/Error/Code"))
		g_strlcpy(fault->code, text, sizeof(fault->code));
	else if (g_str_has_suffix(path, "/Error/Message"))
		g_strlcpy(fault->message, text, sizeof(fault->message));
	else if (g_str_has_suffix(path, "/Error/Region"))
		g_strlcpy(fault->region, text, sizeof(fault->region));
	return true;
}

struct afs_s3_fault afs_s3_parse_fault(struct afs_bytes xml)
{
	struct afs_s3_fault fault = { 0 };

	afs_xml_read(xml, on_fault_element, &fault);
	return fault;
}

bool afs_s3_fits_xml(const char *key)
{
	if (!g_utf8_validate(key, -1, NULL))
		return false;
	for (const char *c = key; *c; c = g_utf8_next_char(c))
		if (!g_unichar_isprint(g_utf8_get_char(c)))
			return false;
	return true;
}

char *afs_s3_format_removal(const char *prefix, const char *const *keys, size_t count)
{
	GString *xml = g_string_new("<Delete><Quiet>true</Quiet>");

	for (size_t i = 0; i < count; i++) {
		g_autofree char *object =
			g_markup_printf_escaped("<Object><Key>%s%s</Key></Object>", prefix, keys[i]);

		g_string_append(xml, object);
	}
	return g_string_free(g_string_append(xml, "</Delete>"), FALSE);
}

struct removal {
	struct afs_s3_fault current, first;
	bool is_result;
};

static bool on_removal_element(void *arg, const char *path, const char *text)
{
	struct removal *removal = arg;

	removal->is_result = g_str_equal(path, "/DeleteResult");
	if (!g_str_has_suffix(path, "/Error"))
		return on_fault_element(&removal->current, path, text);
	if (!*removal->current.code)
		return false;
	if (!*removal->first.code && !g_str_equal(removal->current.code, "NoSuchKey"))
		removal->first = removal->current;
	removal->current = (struct afs_s3_fault){ 0 };
	return true;
}

int afs_s3_parse_removal(struct afs_bytes xml, struct afs_s3_fault *ret, struct afs_error *err)
{
	struct removal removal = { 0 };

	if (!afs_xml_read(xml, on_removal_element, &removal) || (!removal.is_result && !*removal.first.code))
		return afs_fail(err, EAGAIN, "the answer to a removal is damaged");
	*ret = removal.first;
	return 0;
}

bool afs_s3_parse_etag(const char *text, struct afs_object_info *info)
{
	if (!text)
		return false;

	g_autofree char *bare =
		g_strstrip(g_strdelimit(g_strdup(text + (g_str_has_prefix(text, "W/") ? 2 : 0)), "\"", ' '));
	return g_strlcpy(info->etag, bare, sizeof(info->etag)) < sizeof(info->etag);
}

bool afs_s3_parse_size(const char *text, uint64_t *ret)
{
	return text && g_ascii_string_to_unsigned(text, 10, 0, INT64_MAX, ret, NULL);
}

struct page_reader {
	struct afs_s3_page *page;
	struct afs_s3_entry entry;
	bool has_size, has_time;
	bool is_listing, is_last, is_truncated, is_encoded;
};

static bool finish_entry(struct page_reader *reader, bool is_folded)
{
	/* An object that seems to date from 1970 would be swept. */
	if (!reader->entry.key || (!is_folded && !(reader->has_size && reader->has_time)))
		return false;
	reader->entry.is_folded = is_folded;
	g_array_append_val(reader->page->entries, reader->entry);
	reader->entry = (struct afs_s3_entry){ 0 };
	reader->has_size = reader->has_time = false;
	return reader->page->entries->len <= MAX_PAGE_ENTRIES;
}

static bool set_once(char **field, const char *text)
{
	if (*field)
		return false;
	*field = *text ? g_strdup(text) : NULL;
	return true;
}

static bool on_page_element(void *arg, const char *path, const char *text)
{
	struct page_reader *reader = arg;
	struct afs_object_info *info = &reader->entry.info;

	if (!g_str_has_prefix(path, "/ListBucketResult"))
		return true;
	reader->is_listing = true;
	path += strlen("/ListBucketResult");

	if (g_str_equal(path, "/Contents/Key") || g_str_equal(path, "/CommonPrefixes/Prefix"))
		return set_once(&reader->entry.key, text);
	if (g_str_equal(path, "/Contents/Size"))
		return reader->has_size = afs_s3_parse_size(text, &info->size);
	if (g_str_equal(path, "/Contents/LastModified"))
		return reader->has_time = afs_parse_iso_time(text, &info->modified_ms);
	if (g_str_equal(path, "/Contents/ETag"))
		return afs_s3_parse_etag(text, info);
	if (g_str_equal(path, "/Contents") || g_str_equal(path, "/CommonPrefixes"))
		return finish_entry(reader, g_str_equal(path, "/CommonPrefixes"));
	if (g_str_equal(path, "/NextContinuationToken"))
		return set_once(&reader->page->next_token, text);

	if (g_str_equal(path, "/Contents/StorageClass")) {
		g_strlcpy(info->storage_class, text, sizeof(info->storage_class));
	} else if (g_str_equal(path, "/EncodingType")) {
		reader->is_encoded = g_str_equal(text, "url");
	} else if (g_str_equal(path, "/IsTruncated")) {
		reader->is_truncated = g_str_equal(text, "true");
		reader->is_last = g_str_equal(text, "false");
	}
	return true;
}

char *afs_s3_decode_key(const char *encoded)
{
	g_autofree char *spaced = g_strdelimit(g_strdup(encoded), "+", ' ');

	return g_uri_unescape_string(spaced, NULL);
}

static bool decode_keys(GArray *entries)
{
	for (guint i = 0; i < entries->len; i++) {
		struct afs_s3_entry *entry = &g_array_index(entries, struct afs_s3_entry, i);
		g_autofree char *encoded = entry->key;

		entry->key = afs_s3_decode_key(encoded);
		if (!entry->key)
			return false;
	}
	return true;
}

static void entry_clear(void *entry)
{
	g_free(((struct afs_s3_entry *)entry)->key);
}

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct afs_s3_entry *)a)->key, ((const struct afs_s3_entry *)b)->key);
}

int afs_s3_parse_page(struct afs_bytes xml, struct afs_s3_page **ret, struct afs_error *err)
{
	AFS_AUTO(afs_s3_page) *page = g_new0(struct afs_s3_page, 1);
	struct page_reader reader = { .page = page };

	page->entries = g_array_new(FALSE, FALSE, sizeof(struct afs_s3_entry));
	g_array_set_clear_func(page->entries, entry_clear);

	bool is_whole = afs_xml_read(xml, on_page_element, &reader);
	entry_clear(&reader.entry);
	if (is_whole && !reader.is_listing)
		return afs_fail(
			err, EPROTO,
			"the answer is not a bucket's listing; check the endpoint and the addressing");
	if (!is_whole || (!reader.is_last && !(reader.is_truncated && page->next_token)) ||
	    (reader.is_encoded && !decode_keys(page->entries)))
		return afs_fail(err, EAGAIN,
				"the listing is damaged; check that the endpoint is an S3 server");

	if (reader.is_last)
		g_clear_pointer(&page->next_token, g_free);
	afs_s3_page_sort(page); /* folded names come after the keys */
	*ret = g_steal_pointer(&page);
	return 0;
}

void afs_s3_page_append(struct afs_s3_page *page, struct afs_s3_page *next)
{
	size_t count = 0;
	g_autofree void *entries = g_array_steal(next->entries, &count);

	g_array_append_vals(page->entries, entries, (guint)count);
	g_free(page->next_token);
	page->next_token = g_steal_pointer(&next->next_token);
}

void afs_s3_page_sort(struct afs_s3_page *page)
{
	g_array_sort(page->entries, compare_entries);
}

void afs_s3_page_free(struct afs_s3_page *page)
{
	if (!page)
		return;
	g_array_unref(page->entries);
	g_free(page->next_token);
	g_free(page);
}

void afs_s3_parse_rules(const struct afs_xml_document *document, const char *prefix, GArray *rules)
{
	for (guint i = 0; i < document->records->len; i++) {
		const struct afs_xml_record *record =
			&g_array_index(document->records, struct afs_xml_record, i);
		const char *const places[] = { "Filter/And/Prefix", "Filter/Prefix", "Prefix" };
		const char *own = "";

		for (size_t place = 0; place < G_N_ELEMENTS(places) && !*own; place++)
			own = afs_xml_field(record, places[place]) ?: "";
		if (g_strcmp0(afs_xml_field(record, "Status"), "Enabled") != 0 ||
		    !(g_str_has_prefix(own, prefix) || g_str_has_prefix(prefix, own)))
			continue;

		struct afs_bucket_rule rule = {
			.id = g_strdup(afs_xml_field(record, "ID") ?: ""),
			.prefix = g_strdup(own + MIN(strlen(own), strlen(prefix))),
			.needs_tag = *(afs_xml_field(record, "Filter/Tag/Key") ?: "") ||
				     *(afs_xml_field(record, "Filter/And/Tag/Key") ?: ""),
			.expires_objects = afs_xml_field(record, "Expiration/Days") ||
					   afs_xml_field(record, "Expiration/Date"),
			.expires_old_versions =
				afs_xml_field(record, "NoncurrentVersionExpiration/NoncurrentDays") != NULL,
			.classes =
				g_strsplit(afs_xml_field(record, "Transition/StorageClass") ?: "", "\n", -1),
		};
		g_array_append_val(rules, rule);
	}
}

bool afs_s3_parse_version(const struct afs_xml_record *record, struct afs_version *ret)
{
	*ret = (struct afs_version){
		.id = afs_xml_field(record, "VersionId") ?: "null",
		.is_current = g_strcmp0(afs_xml_field(record, "IsLatest"), "true") == 0,
		.is_delete_marker = g_str_equal(record->name, "DeleteMarker"),
	};
	if (!afs_parse_iso_time(afs_xml_field(record, "LastModified"), &ret->info.modified_ms))
		return false;
	if (ret->is_delete_marker)
		return true;
	g_strlcpy(ret->info.storage_class, afs_xml_field(record, "StorageClass") ?: "STANDARD",
		  sizeof(ret->info.storage_class));
	return afs_s3_parse_size(afs_xml_field(record, "Size"), &ret->info.size) &&
	       afs_s3_parse_etag(afs_xml_field(record, "ETag") ?: "", &ret->info);
}
