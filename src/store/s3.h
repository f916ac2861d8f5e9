/* The S3 store. Each call is one attempt: store/retry.h supplies the rest. */
#pragma once

#include "store/backend.h"
#include "store/credentials.h"
#include "store/http.h"
#include "store/retry.h"
#include "store/s3_address.h"
#include "store/s3_xml.h"

#define AFS_S3_MAX_XML_SIZE (8 * AFS_MIB)

struct afs_s3_store {
	struct afs_attempt_store attempts;
	struct afs_s3_address *address;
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
	uint64_t max_reply_size; /* 0: AFS_S3_MAX_XML_SIZE */
	bool is_slow;            /* the server may work for long before it answers */
	struct afs_store_stats bill;
};

/* Signs, sends and counts a request. A reply that is not 2xx is an error; its code is as in store.h.
 * reply->status is set whenever one came, and the caller clears reply either way. */
int afs_s3_send(struct afs_s3_store *s3, const struct afs_s3_request *request, struct afs_http_reply *reply,
		struct afs_error *err);

/* Puts the operation and the object before err's message, and makes the whole safe to print. */
void afs_s3_add_context(const struct afs_s3_store *s3, const char *verb, const char *key,
			struct afs_error *err);
#define afs_s3_wrap(s3, verb, key, err)                                                                      \
	(afs_s3_add_context((s3), (verb), (key), (err)), afs_error_result(err))

/* Turns a server's refusal into a code and a message. keys_origin says where the keys came from. Pure. */
void afs_s3_explain(long status, const struct afs_s3_fault *fault, const char *keys_origin,
		    struct afs_error *err);

int afs_s3_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err);
