/* Where an S3 store's requests go, worked out from the settings without any network. */
#pragma once

#include "store/store.h"

struct afs_s3_address {
	char *bucket;
	char *prefix; /* empty, or ends in '/' */
	char *region;
	char *origin;      /* SCHEME://HOST[:PORT], with the bucket in HOST in virtual-host style */
	const char *host;  /* the part of origin after the scheme */
	char *bucket_path; /* not encoded; ends in '/', and a full key follows it */
	char *ca_bundle;   /* NULL: the system's */
	bool is_loopback;
	char *endpoint; /* NULL: Amazon S3 in the region */
	char *style;
	const char *forbid_overwrite; /* the provider's own header, if it has no If-None-Match or If-Match */
	char *url, *identity;         /* as in struct afs_store */
};

/* config->url starts with s3://. env is as from g_get_environ(). */
int afs_s3_address_resolve(const struct afs_store_config *config, char **env, struct afs_s3_address **ret,
			   struct afs_error *err);
/* The same bucket in another region, whose name may have come from a server. The host changes only for
 * Amazon S3, so no answer can send credentials elsewhere. */
int afs_s3_address_move(const struct afs_s3_address *from, const char *region, struct afs_s3_address **ret,
			struct afs_error *err);
void afs_s3_address_free(struct afs_s3_address *address);
AFS_DEFINE_AUTO(afs_s3_address, afs_s3_address_free)
