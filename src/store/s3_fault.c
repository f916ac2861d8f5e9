#include "store/s3.h"

/* The first rule that matches decides. */
static const struct rule {
	const char *code; /* NULL: any */
	long status;      /* 0: any */
	int error;
	const char *advice; /* NULL: the server's own message says it best */
} rules[] = {
	{ "NoSuchKey", 0, ENOENT, "no such object" },
	{ "NoSuchUpload", 0, ENOENT, "no such upload" },
	{ "NoSuchLifecycleConfiguration", 0, ENOENT, "no lifecycle rules" },
	{ "NoSuchLifecycle", 0, ENOENT, "no lifecycle rules" },
	{ "PreconditionFailed", 0, ESTALE, "the object has changed" },
	{ "NoSuchBucket", 0, ENXIO,
	  "the bucket does not exist; create it, or check its name and the endpoint" },
	{ "InvalidBucketName", 0, ENXIO, "the server does not allow this bucket name; check it" },
	{ "InvalidAccessKeyId", 0, EACCES, "the access key id is unknown there; check it and the endpoint" },
	{ "SignatureDoesNotMatch", 0, EACCES, "the secret key is wrong for this access key id; check it" },
	{ "ExpiredToken", 0, EACCES, "the session token has expired; renew the credentials" },
	{ "TokenRefreshRequired", 0, EACCES, "the session token has expired; renew the credentials" },
	{ "InvalidToken", 0, EACCES, "the session token is wrong; renew the credentials" },
	{ "InvalidTokenId", 0, EACCES, "the session token is wrong; renew the credentials" },
	/* The next attempt is signed by the clock that came with this answer. */
	{ "RequestTimeTooSkewed", 0, EAGAIN, "this host's clock is far from the server's; set it" },
	{ "InvalidObjectState", 0, EIO, "the object is archived; restore it" },
	{ "InvalidStorageClass", 0, EINVAL, "the server does not have this storage class; choose another" },
	{ "KeyTooLongError", 0, ENAMETOOLONG, NULL },
	{ "EntityTooLarge", 0, EFBIG, NULL },
	{ "AccessDenied", 0, EACCES, NULL },
	{ "BadDigest", 0, EAGAIN, "the data was damaged on its way" },
	{ "XAmzContentSHA256Mismatch", 0, EAGAIN, "the data was damaged on its way" },
	{ "XAmzContentChecksumMismatch", 0, EAGAIN, "the data was damaged on its way" },
	{ "IncompleteBody", 0, EAGAIN, NULL },
	{ "RequestTimeout", 0, EAGAIN, NULL },
	{ "ConditionalRequestConflict", 0, EAGAIN, NULL },
	{ "OperationAborted", 0, EAGAIN, NULL },
	{ "InternalError", 0, EAGAIN, NULL },
	{ "ServiceUnavailable", 0, EAGAIN, NULL },
	{ "SlowDown", 0, EAGAIN, NULL },
	{ NULL, 401, EACCES, NULL },
	{ NULL, 403, EACCES, NULL },
	/* Any web server says 404. Only S3's own NoSuchKey proves that an object is missing. */
	{ NULL, 404, ENXIO, "no S3 bucket answers there; check the bucket's name and the endpoint" },
	{ NULL, 405, ENOTSUP, NULL },
	{ NULL, 408, EAGAIN, NULL },
	{ NULL, 412, ESTALE, "the object has changed" },
	{ NULL, 416, ERANGE, "the object ends before the offset" },
	{ NULL, 429, EAGAIN, NULL },
	{ NULL, 501, ENOTSUP, NULL },
	{ NULL, 507, ENOSPC, "the server is out of space" },
};

static struct rule find_rule(long status, const char *code)
{
	for (const struct rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++)
		if (rule->code ? g_str_equal(rule->code, code) : rule->status == status)
			return *rule;
	return (struct rule){ .error = status >= 500 ? EAGAIN : EPROTO };
}

bool afs_s3_is_wrong_region(long status, const struct afs_s3_fault *fault)
{
	return *fault->region &&
	       (status / 100 == 3 || g_str_equal(fault->code, "AuthorizationHeaderMalformed") ||
		g_str_equal(fault->code, "IllegalLocationConstraintException"));
}

static const char *general_advice(int error)
{
	switch (error) {
	case EACCES:
		return "; check the credentials and their permissions on the bucket";
	case EAGAIN:
		return "; the server is busy or failing, so try later";
	case EPROTO:
		return "; check the endpoint and the region";
	default:
		return "";
	}
}

void afs_s3_explain(long status, const struct afs_s3_fault *fault, const char *keys_origin,
		    struct afs_error *err)
{
	struct rule rule = find_rule(status, fault->code);
	g_autoptr(GString) text = g_string_new(rule.advice);

	if (afs_s3_is_wrong_region(status, fault))
		g_string_printf(text, "the bucket is in another region; set the region to %s", fault->region);
	else if (!rule.advice)
		g_string_printf(text, "%s%s", *fault->message ? fault->message : "the request failed",
				general_advice(rule.error));
	g_string_append_printf(text, " (HTTP %ld%s%s", status, *fault->code ? " " : "", fault->code);
	if (rule.error == EACCES && keys_origin)
		g_string_append_printf(text, ", with the credentials from %s", keys_origin);
	afs_error_set(err, rule.error, 0, "%s)", text->str);
}
