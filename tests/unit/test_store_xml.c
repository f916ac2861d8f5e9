#include "store_support.h"

#include "store/s3_xml.h"

#define PAGE(inside) "<ListBucketResult xmlns=\"urn:s3\">" inside "</ListBucketResult>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define MORE "<IsTruncated>true</IsTruncated>"
#define TOKEN "<NextContinuationToken>t+/=</NextContinuationToken>"
#define ENCODED "<EncodingType>url</EncodingType>"
#define DATED "<LastModified>1970-01-01T00:00:01.5Z</LastModified>"
#define OBJECT(key) "<Contents><Key>" key "</Key><Size>7</Size><ETag>&quot;e&quot;</ETag>" DATED "</Contents>"
#define FOLDER(name) "<CommonPrefixes><Prefix>" name "</Prefix></CommonPrefixes>"
#define FAULT(code) "<Error><Key>k</Key><Code>" code "</Code></Error>"

struct xml_row {
	const char *name, *xml;
	int rc;
	const char *expected;
};

static const struct xml_row page_rows[] = {
	{ "folders are merged in", PAGE(OBJECT("a") OBJECT("c") FOLDER("b/") LAST TOKEN), 0,
	  "a,7,e,1500 b/ c,7,e,1500 " },
	{ "an empty page goes on", " \n<?xml version=\"1.0\"?>" PAGE(MORE TOKEN), 0, "t+/=" },
	{ "keys are decoded", PAGE(FOLDER("a+%2B/") ENCODED LAST), 0, "a +/ " },
	{ "only if the server says so", PAGE(FOLDER("a+%2B/") LAST), 0, "a+%2B/ " },
	{ "a NUL in a key", PAGE(OBJECT("a%00") ENCODED LAST), -EAGAIN, NULL },
	{ "cut short", "<ListBucketResult>" LAST OBJECT("a"), -EAGAIN, NULL },
	{ "no word on the end", PAGE(OBJECT("a")), -EAGAIN, NULL },
	{ "no way to go on", PAGE(MORE), -EAGAIN, NULL },
	{ "no date", PAGE("<Contents><Key>a</Key><Size>1</Size></Contents>" LAST), -EAGAIN, NULL },
	{ "a negative size", PAGE("<Contents><Key>a</Key><Size>-1</Size>" DATED "</Contents>" LAST), -EAGAIN,
	  NULL },
	{ "entities", "<!DOCTYPE a [<!ENTITY e \"x\">]>" PAGE(OBJECT("&e;") LAST), -EAGAIN, NULL },
	{ "another document", "<ListAllMyBucketsResult/>", -EPROTO, NULL },
};

static void test_page(void **state)
{
	const struct xml_row *row = *state;
	AFS_AUTO(afs_s3_page) *page = NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	struct afs_error err;

	expect_rc(afs_s3_parse_page(afs_bytes_of_text(row->xml), &page, &err), row->rc, &err);
	if (!page)
		return;
	for (guint i = 0; i < page->entries->len; i++) {
		const struct afs_s3_entry *entry = &g_array_index(page->entries, struct afs_s3_entry, i);

		g_string_append(text, entry->key);
		if (!entry->is_folded)
			g_string_append_printf(text, ",%d,%s,%d", (int)entry->info.size, entry->info.etag,
					       (int)entry->info.modified_ms);
		g_string_append_c(text, ' ');
	}
	assert_string_equal(g_string_append(text, page->next_token ?: "")->str, row->expected);
}

static const struct xml_row removal_rows[] = {
	{ "all removed", "<DeleteResult/>", 0, "" },
	{ "one refused",
	  "<DeleteResult>" FAULT("NoSuchKey") FAULT("AccessDenied") FAULT("NoSuchKey") "</DeleteResult>", 0,
	  "AccessDenied" },
	{ "an error with status 200", FAULT("InternalError"), 0, "InternalError" },
	{ "a web page", "<html/>", -EAGAIN, "" },
	{ "nothing", "", -EAGAIN, "" },
};

static void test_removal(void **state)
{
	const struct xml_row *row = *state;
	struct afs_s3_fault fault = { 0 };
	struct afs_error err;

	expect_rc(afs_s3_parse_removal(afs_bytes_of_text(row->xml), &fault, &err), row->rc, &err);
	assert_string_equal(fault.code, row->expected);
}

static void test_damaged_documents_give_ordered_keys_or_errors(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	int accepted = 0;

	for (int i = 0; i < 10000; i++) {
		g_autoptr(GString) text = mutated(
			rand, PAGE(OBJECT("z%41") OBJECT("y") FOLDER("b/") FAULT("c") ENCODED MORE TOKEN));
		struct afs_bytes xml = afs_bytes_at(text->str, text->len);
		struct afs_s3_fault fault = afs_s3_parse_fault(xml);
		AFS_AUTO(afs_s3_page) *page = NULL;
		struct afs_error err;

		assert_true(afs_s3_parse_removal(xml, &fault, &err) < 0 || *fault.code);
		if (afs_s3_parse_page(xml, &page, &err) < 0)
			continue;
		accepted++;

		const struct afs_s3_entry *entries = (void *)page->entries->data;
		for (guint n = 1; n < page->entries->len; n++)
			assert_true(strcmp(entries[n - 1].key, entries[n].key) <= 0);
	}
	assert_true(accepted > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		test_damaged_documents_give_ordered_keys_or_errors) };

	return RUN_ROWS(page_rows, test_page) + RUN_ROWS(removal_rows, test_removal) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
