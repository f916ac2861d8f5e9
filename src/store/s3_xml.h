/* The XML documents of the S3 protocol. Pure, and safe on any input. */
#pragma once

#include "store/store.h"
#include "store/xml.h"

/* Each field is empty if the server did not give it. */
struct afs_s3_fault {
	char code[64], message[200], region[64];
};

/* Reads an error document; anything else gives an empty fault. */
struct afs_s3_fault afs_s3_parse_fault(struct afs_bytes xml);

/* Whether XML can carry key unchanged. */
bool afs_s3_fits_xml(const char *key);
/* The body of a DeleteObjects request. The caller frees it. */
char *afs_s3_format_removal(const char *prefix, const char *const *keys, size_t count);
/* Reads the answer to DeleteObjects. *ret is the first key's failure, or empty. -EAGAIN: it is damaged. */
int afs_s3_parse_removal(struct afs_bytes xml, struct afs_s3_fault *ret, struct afs_error *err);

struct afs_s3_entry {
	char *key; /* decoded, with the store's prefix */
	bool is_folded;
	struct afs_object_info info;
};

struct afs_s3_page {
	GArray *entries;  /* of struct afs_s3_entry, in bytewise order */
	char *next_token; /* NULL on the last page */
};

/* Reads the answer to ListObjectsV2. -EAGAIN: it is damaged. -EPROTO: it is some other document. */
int afs_s3_parse_page(struct afs_bytes xml, struct afs_s3_page **ret, struct afs_error *err);
/* Moves the entries of next into page, and its token too. */
void afs_s3_page_append(struct afs_s3_page *page, struct afs_s3_page *next);
void afs_s3_page_sort(struct afs_s3_page *page);
void afs_s3_page_free(struct afs_s3_page *page);
AFS_DEFINE_AUTO(afs_s3_page, afs_s3_page_free)

/* Undoes encoding-type=url. NULL if it is malformed; the caller frees it. */
char *afs_s3_decode_key(const char *encoded);

/* Adds to rules those of a LifecycleConfiguration that can match keys under prefix. */
void afs_s3_parse_rules(const struct afs_xml_document *document, const char *prefix, GArray *rules);
/* Reads a Version or DeleteMarker, but for its key. *ret borrows from record. False if it is damaged. */
bool afs_s3_parse_version(const struct afs_xml_record *record, struct afs_version *ret);

/* These two also read headers. They return false on a value that is NULL or does not fit. */
bool afs_s3_parse_etag(const char *text, struct afs_object_info *info);
bool afs_s3_parse_size(const char *text, uint64_t *ret);
