#include "protocol/uri.h"

#include <limits.h>

#include "store/store.h"
#include "workspace/layout.h"

#define SCHEME "s3://"

void afs_uri_clear(struct afs_uri *uri)
{
	g_free(uri->text);
	g_free(uri->bucket_url);
	g_free(uri->key);
	g_free(uri->path);
	*uri = (struct afs_uri){ 0 };
}

/* With one slash at its end, so that whatever starts with it does so at a segment's boundary. */
static char *as_folder(const char *url)
{
	return g_build_path("/", url, "/", NULL);
}

static bool starts_in_any_case(const char *text, const char *prefix)
{
	return g_ascii_strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Whatever some server or proxy would take for another key is refused. */
static int check_key(const char *key, struct afs_error *err)
{
	if (strlen(key) > AFS_KEY_MAX)
		return afs_fail(err, EINVAL, "a key has at most %d bytes", AFS_KEY_MAX);
	for (const char *at = key; *at; at++)
		if (g_ascii_iscntrl(*at) || *at == '\\')
			return afs_fail(err, EINVAL, "a key may hold no control character or backslash");
	for (size_t length = 0; *key; key += length + (key[length] == '/')) {
		length = strcspn(key, "/");
		if (length <= 2 && strspn(key, ".") == length)
			return afs_fail(err, EINVAL, "a key may have no empty segment, '.' or '..'");
		if (length > NAME_MAX)
			return afs_fail(err, EINVAL, "a segment of a key has at most %d bytes", NAME_MAX);
		if (starts_in_any_case(key, AFS_OWN_PREFIX))
			return afs_fail(err, EPERM, AFS_OWN_PREFIX " is agentfs's own: name another folder");
	}
	return 0;
}

static int place_in_session(const struct afs_uri_scope *scope, const char *own, const char *path,
			    struct afs_uri *ret, struct afs_error *err)
{
	g_autofree char *key = g_strconcat(scope->session, "/", path, NULL);

	if (check_key(key, err) < 0)
		return afs_error_result(err);
	*ret = (struct afs_uri){ .text = g_strconcat(own, path, NULL), .path = g_strdup(path) };
	ret->is_folder = g_str_has_suffix(key, "/");
	ret->key = g_steal_pointer(&key);
	return 0;
}

static bool is_allowed(const struct afs_uri_scope *scope, const char *url)
{
	for (char *const *prefix = scope->prefixes; *prefix; prefix++) {
		g_autofree char *folder = as_folder(*prefix);

		if (strlen(folder) > strlen(SCHEME) && g_str_has_prefix(url, folder))
			return true;
	}
	return false;
}

static int refuse_scope(const struct afs_uri_scope *scope, const char *own, const char *why,
			struct afs_error *err)
{
	g_autofree char *others = g_strjoinv(", ", (char **)scope->prefixes);

	return afs_fail(err, EPERM, "%s: name an object under %s%s%s", why,
			g_str_has_prefix(own, SCHEME) ? own : "the session, by a relative key",
			*others ? ", or under " : "", others);
}

int afs_uri_judge(const struct afs_uri_scope *scope, const char *text, struct afs_uri *ret,
		  struct afs_error *err)
{
	g_autofree char *sessions = as_folder(scope->store_url);
	g_autofree char *own = g_strconcat(sessions, scope->session, "/", NULL);

	if (*text && *text != '/' && !g_uri_peek_scheme(text))
		return place_in_session(scope, own, text, ret, err);

	const char *bucket = starts_in_any_case(text, SCHEME) ? text + strlen(SCHEME) : "";
	size_t length = strspn(bucket, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");

	if (!g_ascii_isalnum(*bucket) || bucket[length] != '/')
		return afs_fail(err, EINVAL,
				"give " SCHEME "BUCKET/KEY, or a key within the session such as input.csv");

	g_autofree char *url = g_strconcat(SCHEME, bucket, NULL);
	const char *key = bucket + length + 1;

	if (check_key(key, err) < 0)
		return afs_error_result(err);
	if (g_str_has_prefix(url, own))
		return place_in_session(scope, own, url + strlen(own), ret, err);
	/* Some servers ignore the case of a bucket's name, and those on some disks that of a key. */
	if (starts_in_any_case(url, sessions))
		return refuse_scope(scope, own, "that is where other sessions are kept", err);
	if (!is_allowed(scope, url))
		return refuse_scope(scope, own, "the operator has not allowed that prefix", err);
	*ret = (struct afs_uri){ .text = g_strdup(url),
				 .bucket_url = g_strndup(url, strlen(SCHEME) + length),
				 .key = g_strdup(key),
				 .is_folder = g_str_has_suffix(url, "/") };
	return 0;
}
