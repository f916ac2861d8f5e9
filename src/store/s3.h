/* The S3 store. Each call is one attempt: store/retry.h supplies the rest. */
#pragma once

#include "store/backend.h"
#include "store/credentials.h"
#include "store/http.h"
#include "store/retry.h"
#include "store/s3_address.h"
#include "store/s3_xml.h"

#define AFS_S3_MAX_XML_SIZE (8 * AFS_MIB)
#define AFS_S3_CRC32_HEADER "x-amz-checksum-crc32"
#define AFS_S3_MAX_BODY_SIZE (5 * AFS_GIB)

/* What protects a body on its way. */
enum afs_s3_checksum {
	AFS_CHECKSUM_MD5,
	AFS_CHECKSUM_BOTH,
	AFS_CHECKSUM_CRC32
};

struct afs_s3_store {
	struct afs_attempt_store attempts;
	struct afs_s3_address *address;               /* as configured */
	_Atomic(const struct afs_s3_address *) route; /* address, or one of moves */
	GMutex moves_lock;
	GSList *moves;   /* moves_lock; kept to the end, since requests may be using any of them */
	const char *sse; /* the header's value, or NULL */
	char *sse_kms_key;
	_Atomic enum afs_s3_checksum
		large_checksum; /* both, until the server shows whether it knows CRC-32 */
	_Atomic enum {
		AFS_ETAGS_UNTRIED,
		AFS_ETAGS_QUOTED,
		AFS_ETAGS_BARE
	} etag_form;                       /* that writes need */
	_Atomic uint64_t extra_part_bytes; /* held by parallel uploads, beyond one part each */
	struct afs_credentials *credentials;
	struct afs_http *http;
	_Atomic int64_t clock_offset_ms; /* the server's clock less ours */
	_Atomic bool bucket_seen; /* the last answer that told either way said that the bucket exists */
};

struct afs_s3_request {
	const char *method;
	const char *key;               /* NULL: the bucket itself */
	const GArray *query, *headers; /* of struct afs_field, or NULL */
	struct afs_bytes body;
	enum afs_s3_checksum checksum;
	uint64_t max_reply_size; /* 0: AFS_S3_MAX_XML_SIZE */
	bool is_slow;            /* the server may work for long before it answers */
	struct afs_store_stats bill;
	/* If set, success needs a document with this root, since a 200 may carry an error. */
	const char *root;
};

/* Signs, sends and counts a request. A reply that is not 2xx is an error; its code is as in store.h.
 * reply->status is set whenever one came, and the caller clears reply either way. */
int afs_s3_send(struct afs_s3_store *s3, const struct afs_s3_request *request, struct afs_http_reply *reply,
		struct afs_error *err);

/* The same, for as long as the store's patience lasts. */
int afs_s3_send_patiently(struct afs_s3_store *s3, const struct afs_s3_request *request,
			  struct afs_http_reply *reply, struct afs_error *err);
/* One attempt at a request that makes an object appear, under put's conditions. Errors are as for a put. */
int afs_s3_send_write(struct afs_s3_store *s3, const struct afs_s3_request *request,
		      const struct afs_put *put, struct afs_http_reply *reply, struct afs_error *err);
/* The headers that describe a new object: its type, class and encryption. */
GArray *afs_s3_object_headers(const struct afs_s3_store *s3, const struct afs_put *put);
/* Reads an object's headers. ret may be NULL. */
int afs_s3_describe(const struct afs_http_reply *reply, uint64_t size, struct afs_object_info *ret,
		    struct afs_error *err);
/* For the faults of one product, whose name starts its Server header. */
bool afs_s3_server_is(const struct afs_http_reply *reply, const char *product);
/* Adds nothing if etag is NULL. */
void afs_s3_add_etag(GArray *headers, const char *name, const char *etag);

/* Puts the operation and the object before err's message, and makes the whole safe to print. */
void afs_s3_add_context(const struct afs_s3_store *s3, const char *verb, const char *key,
			struct afs_error *err);
#define afs_s3_wrap(s3, verb, key, err)                                                                      \
	(afs_s3_add_context((s3), (verb), (key), (err)), afs_error_result(err))

/* Turns a server's refusal into a code and a message. keys_origin says where the keys came from. Pure. */
void afs_s3_explain(long status, const struct afs_s3_fault *fault, const char *keys_origin,
		    struct afs_error *err);
bool afs_s3_is_wrong_region(long status, const struct afs_s3_fault *fault);

/* The operations that are not in s3.c. */
int afs_s3_put(struct afs_store *store, const char *key, struct afs_bytes body, const struct afs_put *put,
	       struct afs_object_info *ret_info, struct afs_error *err);
int afs_s3_set_class(struct afs_store *store, const char *key, const char *storage_class,
		     struct afs_error *err);
int afs_s3_upload(struct afs_store *store, const char *key, const struct afs_source *source,
		  const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err);
int afs_s3_abort_upload(struct afs_store *store, const struct afs_open_upload *upload, struct afs_error *err);
int afs_s3_list_uploads(struct afs_store *store, const char *prefix, afs_upload_visitor *visit, void *arg,
			struct afs_error *err);
int afs_s3_list_versions(struct afs_store *store, const char *prefix, afs_version_visitor *visit, void *arg,
			 struct afs_error *err);
int afs_s3_is_versioned(struct afs_store *store, struct afs_error *err);
int afs_s3_read_rules(struct afs_store *store, GArray *rules, struct afs_error *err);
int afs_s3_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err);
