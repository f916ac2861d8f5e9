#include "store/backend.h"

#define INITIAL_PATIENCE_MS 3000

void afs_store_init(struct afs_store *store, const struct afs_store_ops *ops, char *url, char *identity)
{
	store->ops = ops;
	store->url = url;
	store->identity = identity;
	store->settings = g_string_new(NULL);
	store->patience_ms = INITIAL_PATIENCE_MS;
	g_mutex_init(&store->stats_lock);
}

int afs_store_open(const struct afs_store_config *config, struct afs_store **ret, struct afs_error *err)
{
	if (!config->url || !*config->url)
		return afs_fail(err, EINVAL, "no store is set: give s3://BUCKET[/PREFIX] or a directory");

	if (g_ascii_strncasecmp(config->url, AFS_S3_SCHEME, strlen(AFS_S3_SCHEME)) == 0)
		return afs_s3_store_open(config, ret, err);

	/* A mistyped URL must not quietly become a directory on this host. It is not quoted, since people put
	 * keys in URLs. */
	if (g_uri_peek_scheme(config->url) || strstr(config->url, "://"))
		return afs_fail(err, EINVAL,
				"the store must be s3://BUCKET[/PREFIX] or a directory's path; "
				"a server's address belongs in the endpoint setting");
	return afs_local_store_open(config->url, ret, err);
}

void afs_store_free(struct afs_store *store)
{
	if (!store)
		return;
	g_free(store->url);
	g_free(store->identity);
	g_free(store->origin);
	g_string_free(store->settings, TRUE);
	g_mutex_clear(&store->stats_lock);
	store->ops->free(store);
}

void afs_store_note_setting(struct afs_store *store, const char *name, const char *value)
{
	if (!value)
		return;
	g_string_append_printf(store->settings, "%s=%s", name, value);
	g_string_append_c(store->settings, '\0');
}

void afs_store_abort(struct afs_store *store)
{
	store->aborted = true;
}

int afs_store_check_running(const struct afs_store *store, struct afs_error *err)
{
	return store->aborted ? afs_fail(err, ECANCELED, "%s: stopped on request", store->url) : 0;
}

int afs_store_check_key(const char *key, struct afs_error *err)
{
	if (strlen(key) > AFS_KEY_MAX)
		return afs_fail(err, ENAMETOOLONG, "a key may be at most %d bytes long", AFS_KEY_MAX);

	g_autofree char *fenced = g_strconcat("/", key, "/", NULL);
	if (!*key || strstr(fenced, "/./") || strstr(fenced, "/../"))
		return afs_fail(err, EINVAL, "a key may not be empty, or have . or .. as a segment");
	return 0;
}

void afs_store_stats_add(struct afs_store_stats *total, struct afs_store_stats more)
{
	total->gets += more.gets;
	total->heads += more.heads;
	total->puts += more.puts;
	total->lists += more.lists;
	total->deletes += more.deletes;
	total->retries += more.retries;
	total->bytes_read += more.bytes_read;
	total->bytes_written += more.bytes_written;
}

void afs_store_count(struct afs_store *store, struct afs_store_stats more)
{
	AFS_LOCKED(&store->stats_lock);

	afs_store_stats_add(&store->stats, more);
}

struct afs_store_stats afs_store_read_stats(struct afs_store *store)
{
	AFS_LOCKED(&store->stats_lock);

	return store->stats;
}

json_t *afs_json_requests(const struct afs_store_stats *stats)
{
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", "get", (json_int_t)stats->gets, "head",
			 (json_int_t)stats->heads, "put", (json_int_t)stats->puts, "list",
			 (json_int_t)stats->lists, "delete", (json_int_t)stats->deletes);
}
