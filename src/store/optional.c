/* The operations that a store may lack, and what they mean for one that does. */
#include "store/retry.h"

int64_t afs_store_credentials_expiry_ms(struct afs_store *store)
{
	return store->ops->credentials_expiry_ms ? store->ops->credentials_expiry_ms(store) : 0;
}

ssize_t afs_source_fill(const struct afs_source *source, void *buffer, size_t size, struct afs_error *err)
{
	size_t filled = 0;

	while (filled < size) {
		ssize_t more = source->read(source->arg, (char *)buffer + filled, size - filled, err);

		if (more < 0)
			return afs_error_result(err);
		if (more == 0)
			break;
		filled += (size_t)more;
	}
	return (ssize_t)filled;
}

int afs_store_upload(struct afs_store *store, const char *key, const struct afs_source *source,
		     const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	if (store->ops->upload)
		return store->ops->upload(store, key, source, put, ret_info, err);

	g_autoptr(GString) whole = g_string_new(NULL);
	char piece[16 * AFS_KIB];
	ssize_t size;

	while ((size = source->read(source->arg, piece, sizeof(piece), err)) > 0)
		g_string_append_len(whole, piece, size);
	if (size < 0)
		return afs_error_result(err);
	return afs_store_put(store, key, afs_bytes_at(whole->str, whole->len), put, ret_info, err);
}

int afs_store_remove_if_match(struct afs_store *store, const char *key, const char *etag,
			      struct afs_error *err)
{
	return store->ops->remove_if_match ? store->ops->remove_if_match(store, key, etag, err)
					   : afs_store_remove_key(store, key, err);
}

int afs_store_find_version(struct afs_store *store, const char *key, const char *etag, struct afs_error *err)
{
	struct afs_object_info now;

	if (afs_store_head(store, key, &now, err) < 0)
		return err->code == ENOENT ? 0 : afs_error_result(err);
	if (!g_str_equal(now.etag, etag))
		return afs_fail(err, ESTALE, "another client has replaced %s", key);
	return 1;
}

static int remove_if_current(struct afs_store *store, const char *key, const char *etag,
			     struct afs_error *err)
{
	int found = afs_store_find_version(store, key, etag, err);

	return found > 0 ? afs_store_remove_if_match(store, key, etag, err) : found;
}

int afs_store_remove_version(struct afs_store *store, const char *key, const char *etag,
			     struct afs_error *err)
{
	AFS_RETURN_RETRIED(store, remove_if_current(store, key, etag, err), err);
}

int afs_store_list_uploads(struct afs_store *store, const char *prefix, afs_upload_visitor *visit, void *arg,
			   struct afs_error *err)
{
	return store->ops->list_uploads ? store->ops->list_uploads(store, prefix, visit, arg, err) : 0;
}

int afs_store_abort_upload(struct afs_store *store, const struct afs_open_upload *upload,
			   struct afs_error *err)
{
	return store->ops->abort_upload ? store->ops->abort_upload(store, upload, err) : 0;
}

int afs_store_set_class(struct afs_store *store, const char *key, const char *storage_class,
			struct afs_error *err)
{
	struct afs_object_info info;

	if (store->ops->set_class)
		return store->ops->set_class(store, key, storage_class, err);
	return afs_store_head(store, key, &info, err);
}

struct only_versions {
	afs_version_visitor *visit;
	void *arg;
};

static int visit_only_version(void *arg, const char *key, const struct afs_object_info *info,
			      struct afs_error *err)
{
	const struct only_versions *only = arg;
	const struct afs_version version = { .key = key, .id = "null", .is_current = true, .info = *info };

	return only->visit(only->arg, &version, err);
}

int afs_store_list_versions(struct afs_store *store, const char *prefix, afs_version_visitor *visit,
			    void *arg, struct afs_error *err)
{
	struct only_versions only = { visit, arg };

	if (store->ops->list_versions)
		return store->ops->list_versions(store, prefix, visit, arg, err);
	return afs_store_list(
		store, &(struct afs_list){ .prefix = prefix, .visit = visit_only_version, .arg = &only },
		err);
}

int afs_store_is_versioned(struct afs_store *store, struct afs_error *err)
{
	return store->ops->is_versioned ? store->ops->is_versioned(store, err) : 0;
}

static void rule_clear(void *element)
{
	struct afs_bucket_rule *rule = element;

	g_free(rule->id);
	g_free(rule->prefix);
	g_strfreev(rule->classes);
}

GArray *afs_bucket_rules_new(void)
{
	GArray *rules = g_array_new(FALSE, FALSE, sizeof(struct afs_bucket_rule));

	g_array_set_clear_func(rules, rule_clear);
	return rules;
}

int afs_store_read_rules(struct afs_store *store, GArray **ret, struct afs_error *err)
{
	g_autoptr(GArray) rules = afs_bucket_rules_new();

	if (store->ops->read_rules && store->ops->read_rules(store, rules, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&rules);
	return 0;
}
