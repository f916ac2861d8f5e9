#include "store/retry.h"

#include "base/system.h"
#include "store/backend.h"

#define FIRST_BACKOFF_MS 20
/* Short enough that work goes on soon after an outage ends. */
#define MAX_BACKOFF_MS 2000
#define ABORT_POLL_MS 50

struct retry_store {
	struct afs_store store;
	struct afs_attempt_store *inner;
};

static struct afs_store *inner_of(struct afs_store *store)
{
	return &((struct retry_store *)store)->inner->store;
}

struct afs_retry afs_retry_start(struct afs_store *store)
{
	return (struct afs_retry){ .store = store, .since_ms = afs_system.monotonic_ms() };
}

static int64_t backoff_ms(unsigned failures)
{
	int64_t ceiling_ms = MIN((int64_t)FIRST_BACKOFF_MS << MIN(failures, 16), MAX_BACKOFF_MS);
	uint32_t jitter;

	afs_system.random(&jitter, sizeof(jitter));
	return ceiling_ms / 2 + jitter % (ceiling_ms / 2);
}

bool afs_retry_again(struct afs_retry *retry, int rc, struct afs_error *err)
{
	struct afs_store *store = retry->store;

	if (rc != -EAGAIN)
		return false;

	/* A first attempt may outlast the patience with a long transfer, so it always gets a second. */
	int64_t patience_ms = store->patience_ms;
	int64_t left_ms = patience_ms - (afs_system.monotonic_ms() - retry->since_ms);
	if (left_ms <= 0 && (retry->failures > 0 || patience_ms == 0))
		return false;

	int64_t wait_ms = backoff_ms(retry->failures++);
	for (wait_ms = MIN(wait_ms, left_ms); wait_ms > 0 && !store->aborted; wait_ms -= ABORT_POLL_MS)
		afs_system.sleep_ms(MIN(wait_ms, ABORT_POLL_MS));
	if (afs_store_check_running(store, err) < 0)
		return false;
	afs_store_count(store, (struct afs_store_stats){ .retries = 1 });
	return true;
}

static int retry_get(struct afs_store *store, const char *key, const struct afs_get *get, GBytes **ret,
		     struct afs_object_info *ret_info, struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, afs_store_get(inner_of(store), key, get, ret, ret_info, err), err);
}

static int retry_head(struct afs_store *store, const char *key, struct afs_object_info *ret,
		      struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, afs_store_head(inner_of(store), key, ret, err), err);
}

static int retry_put(struct afs_store *store, const char *key, struct afs_bytes body,
		     const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, afs_store_put(inner_of(store), key, body, put, ret_info, err), err);
}

struct removal {
	const char *const *keys;
	size_t count;
};

static int remove_rest(struct afs_retry *retry, struct removal *rest, struct afs_error *err)
{
	struct afs_attempt_store *inner = ((struct retry_store *)retry->store)->inner;

	while (rest->count > 0) {
		size_t batch = inner->remove_batch;

		batch = MIN(batch, rest->count);
		if (afs_store_remove(&inner->store, rest->keys, batch, err) < 0)
			return afs_error_result(err);
		rest->keys += batch;
		rest->count -= batch;
		*retry = afs_retry_start(retry->store);
	}
	return 0;
}

static int retry_remove(struct afs_store *store, const char *const *keys, size_t count, struct afs_error *err)
{
	struct removal rest = { keys, count };

	AFS_RETURN_RETRIED(store, remove_rest(&retry, &rest, err), err);
}

/* Not repeated, since the caller has to look again first. */
static int pass_on_remove_if_match(struct afs_store *store, const char *key, const char *etag,
				   struct afs_error *err)
{
	return afs_store_remove_if_match(inner_of(store), key, etag, err);
}

struct listing {
	const struct afs_list *list;
	struct afs_retry *retry;
	GString *last_key;
	uint64_t visited;
	bool visit_failed;
};

static int visit_and_remember(void *arg, const char *key, const struct afs_object_info *info,
			      struct afs_error *err)
{
	struct listing *listing = arg;
	int rc = listing->list->visit(listing->list->arg, key, info, err);

	g_string_assign(listing->last_key, key);
	listing->visited++;
	listing->visit_failed = rc < 0;
	*listing->retry = afs_retry_start(listing->retry->store);
	return rc;
}

static int list_rest(struct listing *listing, struct afs_error *err)
{
	g_autofree char *start_after = g_strdup(listing->last_key->str);
	struct afs_list rest = *listing->list;

	if (rest.limit && listing->visited == rest.limit)
		return 0;
	rest.limit -= rest.limit ? listing->visited : 0;
	rest.start_after = start_after;
	rest.visit = visit_and_remember;
	rest.arg = listing;
	return afs_store_list(inner_of(listing->retry->store), &rest, err);
}

static int retry_list(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	g_autoptr(GString) last_key = g_string_new(list->start_after);
	struct afs_retry retry = afs_retry_start(store);
	struct listing listing = { .list = list, .retry = &retry, .last_key = last_key };

	if (afs_store_check_running(store, err) < 0)
		return afs_error_result(err);
	for (;;) {
		int rc = list_rest(&listing, err);

		/* The visitor's own -EAGAIN is final: going on would skip its key. */
		if (rc == 0 || listing.visit_failed)
			return rc;
		if (!afs_retry_again(&retry, rc, err))
			return afs_error_result(err);
	}
}

static int64_t retry_now_ms(struct afs_store *store)
{
	return afs_store_now_ms(inner_of(store));
}

static int64_t retry_credentials_expiry_ms(struct afs_store *store)
{
	return afs_store_credentials_expiry_ms(inner_of(store));
}

static int retry_upload(struct afs_store *store, const char *key, const struct afs_source *source,
			const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	return afs_store_upload(inner_of(store), key, source, put, ret_info, err);
}

static int retry_list_uploads(struct afs_store *store, const char *prefix, afs_upload_visitor *visit,
			      void *arg, struct afs_error *err)
{
	return afs_store_list_uploads(inner_of(store), prefix, visit, arg, err);
}

static int retry_list_versions(struct afs_store *store, const char *prefix, afs_version_visitor *visit,
			       void *arg, struct afs_error *err)
{
	return afs_store_list_versions(inner_of(store), prefix, visit, arg, err);
}

static int retry_abort_upload(struct afs_store *store, const struct afs_open_upload *upload,
			      struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, afs_store_abort_upload(inner_of(store), upload, err), err);
}

static int retry_set_class(struct afs_store *store, const char *key, const char *storage_class,
			   struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, afs_store_set_class(inner_of(store), key, storage_class, err), err);
}

static int retry_is_versioned(struct afs_store *store, struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, afs_store_is_versioned(inner_of(store), err), err);
}

static int retry_read_rules(struct afs_store *store, GArray *rules, struct afs_error *err)
{
	struct afs_store *inner = inner_of(store);

	AFS_RETURN_RETRIED(store, inner->ops->read_rules ? inner->ops->read_rules(inner, rules, err) : 0,
			   err);
}

static void retry_free(struct afs_store *store)
{
	afs_store_free(inner_of(store));
	g_free(store);
}

static const struct afs_store_ops retry_ops = {
	.get = retry_get,
	.head = retry_head,
	.put = retry_put,
	.remove = retry_remove,
	.list = retry_list,
	.now_ms = retry_now_ms,
	.free = retry_free,
	.credentials_expiry_ms = retry_credentials_expiry_ms,
	.upload = retry_upload,
	.remove_if_match = pass_on_remove_if_match,
	.list_uploads = retry_list_uploads,
	.abort_upload = retry_abort_upload,
	.set_class = retry_set_class,
	.list_versions = retry_list_versions,
	.is_versioned = retry_is_versioned,
	.read_rules = retry_read_rules,
};

struct afs_store *afs_retry_store_wrap(struct afs_attempt_store *inner)
{
	struct retry_store *retrying = g_new0(struct retry_store, 1);

	afs_store_init(&retrying->store, &retry_ops, g_strdup(inner->store.url),
		       g_strdup(inner->store.identity));
	retrying->store.origin = g_strdup(inner->store.origin);
	retrying->inner = inner;
	inner->front = &retrying->store;
	return &retrying->store;
}
