/* Tells whose content a file or a plain object has. ETags cannot: they are opaque. */
#include <openssl/evp.h>

#include "transfer/plain_internal.h"

#define FILE_CHUNK_BYTES (256 * AFS_KIB)
#define OBJECT_CHUNK_BYTES (2 * AFS_MIB)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static EVP_MD_CTX *digest_new(void)
{
	EVP_MD_CTX *digest = EVP_MD_CTX_new();

	if (!digest || !EVP_DigestInit_ex(digest, EVP_sha256(), NULL))
		g_error("OpenSSL has no SHA-256");
	return digest;
}

int afs_plain_check_wanted(struct afs_call *call)
{
	return call->abandoned && call->abandoned(call->arg) ? afs_fail(&call->err, EINTR, "interrupted") : 0;
}

int afs_plain_find(struct afs_workspace *ws, struct afs_call *call, const char *path, struct stat *ret,
		   uint64_t *ret_stamp)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	struct stat st = { .st_ino = AFS_ROOT_INO };
	int rc = 0;

	for (char **name = names; rc == 0 && *name; name++)
		rc = afs_lookup(ws, call, st.st_ino, *name, &st);
	if (rc == 0)
		rc = afs_getstamp(ws, call, st.st_ino, ret, ret_stamp);
	/* It was deleted under us. */
	return rc == -ESTALE && !call->err.code ? -ENOENT : rc;
}

int afs_plain_is_inherited(struct afs_plain *plain, struct afs_call *call, const char *path, uint64_t stamp)
{
	uint64_t inherited = 0;
	struct stat st = { 0 };

	if (!plain->origin_known && afs_workspace_origin(plain->ws, &plain->origin, &call->err) < 0)
		return afs_wrap(&call->err, "read what the session was forked from");
	plain->origin_known = true;

	int rc = plain->origin ? afs_plain_find(plain->origin, call, path, &st, &inherited) : -ENOENT;

	if (rc < 0)
		return rc == -ENOENT || rc == -ENOTDIR ? 0 : rc;
	return S_ISREG(st.st_mode) && inherited == stamp;
}

int afs_plain_digest_file(struct afs_workspace *ws, struct afs_call *call, const char *path,
			  const struct stat *st, struct afs_plain_content *content)
{
	struct afs_file_stream stream = { .ws = ws, .path = path, .st = *st };
	g_autofree void *buffer = g_malloc(FILE_CHUNK_BYTES);
	g_autoptr(EVP_MD_CTX) digest = digest_new();
	ssize_t size;

	while ((size = afs_file_stream_read(&stream, buffer, FILE_CHUNK_BYTES, &call->err)) > 0) {
		if (afs_plain_check_wanted(call) < 0)
			return afs_error_result(&call->err);
		EVP_DigestUpdate(digest, buffer, (size_t)size);
	}
	EVP_DigestFinal_ex(digest, content->sha256, NULL);
	content->size = (uint64_t)st->st_size;
	return (int)size;
}

static int digest_object(struct afs_store *store, struct afs_call *call, const char *key,
			 const struct afs_object_info *info, uint8_t *sha256)
{
	g_autoptr(EVP_MD_CTX) digest = digest_new();

	for (uint64_t offset = 0; offset < info->size; offset += OBJECT_CHUNK_BYTES) {
		struct afs_get get = { offset, OBJECT_CHUNK_BYTES, info->etag };
		g_autoptr(GBytes) chunk = NULL;

		if (afs_plain_check_wanted(call) < 0 ||
		    afs_store_get(store, key, &get, &chunk, NULL, &call->err) < 0)
			return afs_error_result(&call->err);
		EVP_DigestUpdate(digest, g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));
	}
	EVP_DigestFinal_ex(digest, sha256, NULL);
	return 0;
}

int afs_plain_recognise(struct afs_plain *plain, struct afs_call *call, const char *path,
			struct afs_plain_record *record)
{
	g_autofree char *key = g_strconcat(plain->prefix, path, NULL);
	uint8_t sha256[AFS_PLAIN_DIGEST_SIZE];
	struct afs_object_info info;
	struct afs_error err;
	bool digested = false;
	int rc = afs_store_head(plain->store, key, &info, &err);

	if (rc == -ENOENT)
		*record->etag = '\0';
	else if (rc < 0)
		return afs_fail(&call->err, -rc, "%s", err.msg);
	if (rc == -ENOENT || g_str_equal(info.etag, record->etag))
		return 1;
	for (unsigned i = record->upload_count; i-- > 0;) {
		const struct afs_plain_content *upload = &record->uploads[i];

		if (upload->size != info.size)
			continue;
		if (!digested && digest_object(plain->store, call, key, &info, sha256) < 0)
			return afs_error_result(&call->err);
		digested = true;
		if (memcmp(sha256, upload->sha256, sizeof(sha256)) == 0) {
			*record = afs_plain_record_of(info.etag, upload->stamp);
			return 1;
		}
	}
	return 0;
}
