#include "lifecycle/purge.h"

#include "base/io.h"
#include "base/log.h"
#include "cache/directory.h"
#include "lifecycle/retire_internal.h"
#include "lifecycle/status.h"
#include "workspace/dependents.h"

/* A reader leaves no lease, so only this host's can be seen. */
static int refuse_if_mounted_as(const struct afs_host *host, const char *label, struct afs_error *err)
{
	g_autoptr(GPtrArray) dirs = afs_control_find(host->settings->state_dir, label);

	for (guint i = 0; i < dirs->len; i++) {
		g_autoptr(json_t) status = NULL;
		pid_t pid = 0;
		int rc = afs_control_query(dirs->pdata[i], "status", &status, &pid, err);

		if (rc == -ETIMEDOUT)
			return afs_fail(err, EBUSY, "its daemon on this host is silent: see agentfs status");
		if (rc == 0 && g_strcmp0(afs_json_string(status, "store"), host->store->url) == 0)
			return afs_fail(err, EBUSY,
					"it is mounted at %s: unmount it first, or end its sandbox",
					afs_json_string(status, "mount_point") ?: "?");
	}
	return 0;
}

static int refuse_if_mounted(const struct afs_host *host, const char *session, struct afs_error *err)
{
	g_autofree char *reader_label = g_strconcat(session, "@", NULL);

	return afs_session_id_check(session, err)
		       ?: refuse_if_mounted_as(host, session, err)
		       ?: refuse_if_mounted_as(host, reader_label, err);
}

static struct afs_retire config_of(const struct afs_host *host, const char *session, bool include_plain)
{
	return (struct afs_retire){ .store = host->store,
				    .cache = host->cache,
				    .state_dir = host->settings->state_dir,
				    .session = session,
				    .single_writer = host->settings->single_writer,
				    .include_plain = include_plain,
				    .idle_since_ms = INT64_MAX };
}

static int check_outcome(const struct afs_retire *config, const struct afs_retired *result,
			 struct afs_error *err)
{
	if (result->outcome == AFS_RETIRE_IN_USE)
		return afs_fail(err, EBUSY, "%s", result->note);
	if (result->outcome == AFS_RETIRE_ABSENT && !result->plain.objects)
		return afs_fail_no_session(err, config->store, config->session);
	return 0;
}

static int explain(const char *session, struct afs_error *err)
{
	return err->code == EBUSY ? afs_wrap(err, "session %s was not deleted", session)
				  : afs_error_result(err);
}

int afs_host_remove(const struct afs_host *host, const char *session, bool include_plain,
		    struct afs_retired *result, struct afs_error *err)
{
	struct afs_retire config = config_of(host, session, include_plain);

	if (refuse_if_mounted(host, session, err) < 0 || afs_host_sync(host, session, err) < 0 ||
	    afs_retire_remove(&config, result, err) < 0 || check_outcome(&config, result, err) < 0)
		return explain(session, err);
	return 0;
}

static void survivor_clear(void *survivor)
{
	g_free(((struct afs_survivor *)survivor)->name);
}

/* Takes name. */
static void add_survivor(GArray *survivors, const char *kind, char *name)
{
	g_array_append_vals(survivors, &(struct afs_survivor){ kind, name }, 1);
}

static void erase(const char *path, GArray *survivors)
{
	int rc = afs_remove_tree(path);

	if (rc < 0)
		add_survivor(survivors, "file", g_strdup_printf("%s (%s)", path, g_strerror(-rc)));
}

/* The cache's names are digests and its database keeps freed pages, so all of it goes. What other mounts add
 * meanwhile is not this session's. */
static void erase_cache(const char *cache_dir, GArray *survivors)
{
	g_autofree char *folder = afs_cache_folder_path(cache_dir);
	g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		erase(path, survivors);
	}
}

static int erase_on_host(const struct afs_host *host, const char *session, const struct afs_staging *staging,
			 GArray *survivors, struct afs_error *err)
{
	const char *state_dir = host->settings->state_dir;
	g_autofree char *log = afs_log_path(state_dir, session);
	g_autofree char *id = g_regex_escape_string(session, -1);
	g_autofree char *in_store = afs_name_in_store("", host->store);
	g_autofree char *pattern = g_strdup_printf("/%s\\.rescue-[0-9]+\\%s\\.[A-Za-z0-9]{6}$", id, in_store);
	g_autoptr(GPtrArray) salvaged = NULL;

	erase(staging->path, survivors);
	erase(log, survivors);
	erase_cache(host->settings->cache_dir, survivors);
	if (afs_status_salvaged(state_dir, &salvaged, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < salvaged->len; i++)
		if (g_regex_match_simple(pattern, salvaged->pdata[i], G_REGEX_RAW, 0))
			erase(salvaged->pdata[i], survivors);
	return 0;
}

static int abort_upload(void *store, const struct afs_open_upload *upload, struct afs_error *err)
{
	return afs_store_abort_upload(store, upload, err);
}

static int note_object(void *survivors, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
		       struct afs_error *err G_GNUC_UNUSED)
{
	add_survivor(survivors, "object", g_strdup(key));
	return 0;
}

static int note_version(void *survivors, const struct afs_version *version,
			struct afs_error *err G_GNUC_UNUSED)
{
	if (!version->is_current && !version->is_delete_marker)
		add_survivor(survivors, "version", g_strdup_printf("%s %s", version->key, version->id));
	return 0;
}

/* What a fork needs is listed as that fork, and not object by object. */
static int find_packed(struct afs_store *store, const char *session, GArray *survivors, struct afs_error *err)
{
	AFS_AUTO(afs_inventory) *inventory = NULL;
	g_autoptr(GArray) pins = NULL;

	if (afs_inventory_take(store, session, &inventory, err) < 0 ||
	    afs_pins_read(store, inventory->pins, &pins, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < pins->len; i++)
		add_survivor(survivors, "fork", g_strdup(g_array_index(pins, struct afs_pin, i).child));
	for (guint i = 0; !pins->len && i < inventory->items->len; i++) {
		const struct afs_item *item = &g_array_index(inventory->items, struct afs_item, i);

		if (!afs_item_is_fence(item))
			add_survivor(survivors, "object", afs_item_key(inventory, item));
	}
	for (guint i = 0; i < inventory->strays->len; i++)
		add_survivor(survivors, "object", g_strdup(inventory->strays->pdata[i]));
	return 0;
}

static int find_in_store(struct afs_store *store, const char *session, GArray *survivors,
			 struct afs_error *err)
{
	g_autofree char *root = afs_session_root(session);
	g_autofree char *plain = g_strconcat(session, "/", NULL);

	if (find_packed(store, session, survivors, err) < 0 ||
	    afs_store_list(store,
			   &(struct afs_list){ .prefix = plain, .visit = note_object, .arg = survivors },
			   err) < 0)
		return afs_error_result(err);
	if (afs_store_list_uploads(store, plain, abort_upload, store, err) < 0)
		add_survivor(survivors, "unknown", g_strconcat("unfinished uploads: ", err->msg, NULL));

	int rc = afs_store_is_versioned(store, err);

	if (rc > 0)
		rc = afs_store_list_versions(store, root, note_version, survivors, err)
			     ?: afs_store_list_versions(store, plain, note_version, survivors, err);
	if (rc < 0)
		add_survivor(survivors, "unknown", g_strconcat("old versions: ", err->msg, NULL));
	return 0;
}

/* A mistyped id must not cost anyone a prefix. */
static int delete_session(struct afs_retiring *job, struct afs_error *err)
{
	if (!job->head.newest && !job->config.include_plain)
		return afs_retiring_end(job, AFS_RETIRE_ABSENT);
	return afs_retiring_delete(job, err);
}

int afs_host_purge(const struct afs_host *host, const char *session, bool include_plain,
		   struct afs_retired *result, GArray **ret, struct afs_error *err)
{
	g_autoptr(GArray) survivors = g_array_new(FALSE, FALSE, sizeof(struct afs_survivor));
	AFS_AUTO(afs_staging) *staging = NULL;

	g_array_set_clear_func(survivors, survivor_clear);
	/* Having the journal's folder keeps this host's mounts out, and shows that its last writer is dead.
	 */
	if (refuse_if_mounted(host, session, err) < 0 ||
	    afs_staging_adopt(host->settings->state_dir, host->store, session, &staging, err) < 0)
		return explain(session, err);

	struct afs_retiring job = { .config = config_of(host, session, include_plain),
				    .result = result,
				    .forced = true,
				    .purging = true,
				    .dead = staging->last };

	if (afs_retiring_run(&job, delete_session, err) < 0 || check_outcome(&job.config, result, err) < 0) {
		if (!staging->claimed)
			afs_staging_remove(staging);
		return explain(session, err);
	}
	if (erase_on_host(host, session, staging, survivors, err) < 0 ||
	    find_in_store(host->store, session, survivors, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&survivors);
	return 0;
}
