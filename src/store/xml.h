/* Reading XML from servers. Pure, and safe on any input. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/cleanup.h"

/* Called at each element's end, with its path from the root, as in "/Error/Code". False rejects the document.
 */
typedef bool afs_xml_element_fn(void *arg, const char *path, const char *text);

/* Returns whether the document is whole and was not rejected. */
bool afs_xml_read(struct afs_bytes xml, afs_xml_element_fn *on_element, void *arg);

/* A child of the root. */
struct afs_xml_record {
	char *name, *text;
	GHashTable
		*fields; /* the text at each path below it, as in "Filter/Prefix"; repeats get a line each */
};

struct afs_xml_document {
	char *root;
	GArray *records; /* of struct afs_xml_record */
};

/* NULL if it is damaged, or far larger than any that S3 sends. */
struct afs_xml_document *afs_xml_parse(struct afs_bytes xml);
void afs_xml_document_free(struct afs_xml_document *document);
AFS_DEFINE_AUTO(afs_xml_document, afs_xml_document_free)

/* Of the first record with that name, or NULL. */
const char *afs_xml_text(const struct afs_xml_document *document, const char *name);

static inline const char *afs_xml_field(const struct afs_xml_record *record, const char *path)
{
	return g_hash_table_lookup(record->fields, path);
}

/* ISO 8601, in UTC unless it says otherwise. text may be NULL. */
bool afs_parse_iso_time(const char *text, int64_t *ret_ms);
