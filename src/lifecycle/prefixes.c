#include "lifecycle/prefixes.h"

#include "transfer/plain.h"
#include "workspace/layout.h"

#define STORE_SIGN "/" AFS_OWN_PREFIX

struct survey {
	size_t prefix_length;
	int64_t since_ms;
	bool has_objects, in_use;
};

static int survey_object(void *arg, const char *key, const struct afs_object_info *info,
			 struct afs_error *err)
{
	struct survey *survey = arg;
	bool is_output = g_str_has_prefix(key + survey->prefix_length, AFS_OUTPUT_PREFIX);

	survey->has_objects |= !is_output;
	survey->in_use = strstr(key, STORE_SIGN) || (!is_output && info->modified_ms > survey->since_ms);
	return survey->in_use ? afs_fail(err, EBUSY, "the prefix is in use") : 0;
}

int afs_prefix_is_abandoned(struct afs_store *store, const char *id, int64_t since_ms, struct afs_error *err)
{
	g_autofree char *prefix = g_strconcat(id, "/", NULL);
	struct survey survey = { .prefix_length = strlen(prefix), .since_ms = since_ms };
	int rc = afs_store_list(
		store, &(struct afs_list){ .prefix = prefix, .visit = survey_object, .arg = &survey }, err);

	if (survey.in_use)
		return false;
	return rc < 0 ? rc : survey.has_objects;
}

static int note_store(void *stores, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
		      struct afs_error *err G_GNUC_UNUSED)
{
	const char *sign = strstr(key, STORE_SIGN);

	/* A session may give its own output any name. */
	if (sign && !g_str_has_prefix(key + strcspn(key, "/"), "/" AFS_OUTPUT_PREFIX))
		g_hash_table_add(stores, g_strndup(key, (size_t)(sign + 1 - key)));
	return 0;
}

int afs_prefix_find_stores(struct afs_store *store, const char *prefix, GHashTable **ret,
			   struct afs_error *err)
{
	g_autoptr(GHashTable) stores = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	if (afs_store_list(store, &(struct afs_list){ .prefix = prefix, .visit = note_store, .arg = stores },
			   err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&stores);
	return 0;
}

bool afs_prefix_is_in_stores(GHashTable *stores, const char *key)
{
	for (const char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/')) {
		g_autofree char *prefix = g_strndup(key, (size_t)(slash + 1 - key));

		if (g_hash_table_contains(stores, prefix))
			return true;
	}
	return false;
}
