/* What the S3 store reads from servers, from AWS's files and from sources of credentials. */
#include "fuzz.h"
#include "store/aws_keys.h"
#include "store/aws_profile.h"
#include "store/backend.h"
#include "store/s3_xml.h"

FUZZ_TARGET(s3_listing)
{
	AFS_AUTO(afs_s3_page) *page = NULL;
	struct afs_error err;

	if (afs_s3_parse_page(input, &page, &err) < 0)
		return;

	const struct afs_s3_entry *entries = (void *)page->entries->data;
	for (guint i = 0; i < page->entries->len; i++)
		g_assert(*entries[i].key && (i == 0 || strcmp(entries[i - 1].key, entries[i].key) <= 0));
}

FUZZ_TARGET(s3_document)
{
	AFS_AUTO(afs_xml_document) *document = afs_xml_parse(input);
	g_autoptr(GArray) rules = afs_bucket_rules_new();
	struct afs_s3_fault fault = afs_s3_parse_fault(input);
	struct afs_version version;
	struct afs_error err;

	g_assert(strlen(fault.message) < sizeof(fault.message));
	afs_s3_parse_removal(input, &fault, &err);
	if (!document)
		return;
	afs_s3_parse_rules(document, "prefix/", rules);
	g_assert(document->root && rules->len <= document->records->len);
	for (guint i = 0; i < document->records->len; i++)
		if (afs_s3_parse_version(&g_array_index(document->records, struct afs_xml_record, i),
					 &version))
			g_assert(version.id && version.info.size <= INT64_MAX);
}

FUZZ_TARGET(aws_file)
{
	g_autoptr(GHashTable) settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct afs_error err;
	int found = afs_aws_parse_section(input, "profile p", settings, &err);

	g_assert(found == -EINVAL || found == 1 || (found == 0 && g_hash_table_size(settings) == 0));
}

/* Takes *keys. Whatever is accepted must be safe in a header. */
static void check_keys(int rc, struct afs_keys **keys)
{
	g_assert(rc == 0 ? *keys != NULL : rc == -EACCES && !*keys);
	if (*keys)
		g_assert(!strpbrk((*keys)->id, " \r\n") && !strpbrk((*keys)->token ?: "", " \r\n") &&
			 (*keys)->expires_ms >= 0);
	g_clear_pointer(keys, afs_keys_unref);
}

FUZZ_TARGET(aws_keys)
{
	struct afs_keys *keys = NULL;
	struct afs_error err;

	check_keys(afs_aws_parse_json_keys(input, true, "a process", &keys, &err), &keys);
	check_keys(afs_aws_parse_json_keys(input, false, "a service", &keys, &err), &keys);
	check_keys(afs_aws_parse_sts_keys(input, "a role", &keys, &err), &keys);
}
