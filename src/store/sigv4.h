/* AWS Signature Version 4, as S3 uses it. Pure: no clock, no environment, no network. */
#pragma once

#include "base/bytes.h"

/* A header or a query parameter, not encoded. */
struct afs_field {
	char *name, *value;
};

/* An array of struct afs_field, which owns their text. */
GArray *afs_fields_new(void);
/* Adds nothing if value is NULL. */
void afs_fields_add(GArray *fields, const char *name, const char *value);
/* more may be NULL. */
void afs_fields_add_all(GArray *fields, const GArray *more);

/* The forms that are both signed and sent. The caller frees them. query may be NULL. */
char *afs_sigv4_encode_path(const char *path);
char *afs_sigv4_encode_query(const GArray *query);

struct afs_sigv4_request {
	const char *method;
	const char *path, *query; /* encoded */
	const GArray *headers;    /* all are signed; host and x-amz-date must be among them */
	const char *payload_hash;
	const char *timestamp; /* YYYYMMDDTHHMMSSZ */
	const char *region, *service;
};

/* The caller frees these. The second is the value of the Authorization header. */
char *afs_sigv4_canonical_request(const struct afs_sigv4_request *request);
char *afs_sigv4_authorization(const struct afs_sigv4_request *request, const char *key_id,
			      const char *secret);
/* The same for a timestamp. */
char *afs_sigv4_timestamp(int64_t time_ms);
