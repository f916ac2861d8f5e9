#include "lifecycle/uploads.h"

#include "transfer/plain.h"
#include "workspace/log.h"
#include "workspace/session_id.h"

/* Where a store does not say when an upload began, the date of an empty object says when it was first seen.
 */
#define SEEN_PREFIX AFS_OWN_PREFIX "uploads/"

struct pass {
	struct afs_store *store;
	int64_t age_ms;
	bool dry_run;
	uint64_t *aborted;
	GHashTable *seen; /* key to date. What is left at the end belongs to no open upload. */
};

static int add_seen(void *seen, const char *key, const struct afs_object_info *info,
		    struct afs_error *err G_GNUC_UNUSED)
{
	g_hash_table_insert(seen, g_strdup(key), g_memdup2(&info->modified_ms, sizeof(info->modified_ms)));
	return 0;
}

static int is_ours(struct afs_store *store, const char *key, struct afs_error *err)
{
	g_autofree char *id = g_strndup(key, strcspn(key, "/"));
	uint64_t newest = 0;

	if (g_str_has_prefix(key, AFS_OWN_PREFIX))
		return true;
	if (!afs_session_id_is_valid(id) || !g_str_has_prefix(key + strlen(id), "/" AFS_OUTPUT_PREFIX))
		return false;
	return afs_log_newest(store, id, &newest, NULL, err) ?: newest > 0;
}

static bool is_old(const struct pass *pass, int64_t since_ms)
{
	return afs_store_now_ms(pass->store) - since_ms >= pass->age_ms;
}

static int was_seen_long_ago(struct pass *pass, const struct afs_open_upload *upload, struct afs_error *err)
{
	g_autofree char *name = g_strconcat(upload->key, "\n", upload->id, NULL);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
	g_autofree char *key = g_strconcat(SEEN_PREFIX, digest, NULL);
	const int64_t *seen_ms = g_hash_table_lookup(pass->seen, key);

	if (seen_ms && is_old(pass, *seen_ms))
		return true;
	if (g_hash_table_remove(pass->seen, key) || pass->dry_run)
		return false;
	return afs_store_put(pass->store, key, afs_bytes_of_text(""), &(struct afs_put){ 0 }, NULL, err);
}

static int visit_upload(void *arg, const struct afs_open_upload *upload, struct afs_error *err)
{
	struct pass *pass = arg;

	if (!upload->is_undated && !is_old(pass, upload->started_ms))
		return 0;

	int abandoned = is_ours(pass->store, upload->key, err);

	if (abandoned > 0 && upload->is_undated)
		abandoned = was_seen_long_ago(pass, upload, err);
	if (abandoned <= 0)
		return abandoned;
	if (!pass->dry_run && afs_store_abort_upload(pass->store, upload, err) < 0)
		return afs_error_result(err);
	++*pass->aborted;
	return 0;
}

int afs_uploads_sweep(struct afs_store *store, int64_t age_ms, bool dry_run, uint64_t *aborted,
		      struct afs_error *err)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct pass pass = { .store = store, .age_ms = age_ms, .dry_run = dry_run, .seen = seen };
	const struct afs_list list = { .prefix = SEEN_PREFIX, .visit = add_seen, .arg = seen };

	pass.aborted = aborted;
	if (afs_store_list(store, &list, err) < 0 ||
	    afs_store_list_uploads(store, "", visit_upload, &pass, err) < 0)
		return afs_error_result(err);

	guint count = 0;
	g_autofree const char **spent = (const char **)g_hash_table_get_keys_as_array(seen, &count);

	return count && !dry_run ? afs_store_remove(store, spent, count, err) : 0;
}
