/* Which objects a session may name. It makes no request. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct afs_uri_scope {
	const char *store_url; /* that holds the sessions: s3://BUCKET[/PREFIX], or a directory */
	const char *session;
	char *const *prefixes; /* s3://BUCKET[/PREFIX], which the operator allows too; ends with NULL */
};

/* Everything is owned. */
struct afs_uri {
	char *text;       /* in full */
	char *bucket_url; /* NULL in the session's own prefix */
	char *key;        /* in that bucket, or else in the sessions' store */
	char *path;       /* in the workspace; NULL outside the session's own prefix */
	bool is_folder;   /* it ends in '/' */
};

/* text is s3://BUCKET/KEY, or a key relative to the session's prefix, and is never percent-decoded.
 * -EINVAL: it is malformed. -EPERM: it is out of scope. */
int afs_uri_judge(const struct afs_uri_scope *scope, const char *text, struct afs_uri *ret,
		  struct afs_error *err);
void afs_uri_clear(struct afs_uri *uri);
