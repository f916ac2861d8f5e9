#include "store.h"

#include <inttypes.h>

#include "base/system.h"
#include "ledger.h"
#include "lifecycle/retire.h"
#include "store/backend.h"
#include "workspace/frame.h"

#define INTACT SIZE_MAX

struct object {
	GBytes *body;
	struct afs_object_info info;
	size_t damaged_at;
};

struct view {
	struct afs_store store;
	struct sim_process *process;
	int64_t outage_ends_ms;
	GHashTable *read_keys;
};

struct upload {
	struct sim_process *process;
	char *key, *if_match;
	GBytes *body;
	bool create_only;
};

static GTree *objects;

static void object_free(void *arg)
{
	g_bytes_unref(((struct object *)arg)->body);
	g_free(arg);
}

static int compare_keys(const void *a, const void *b, void *arg G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

void sim_store_begin(void)
{
	g_clear_pointer(&objects, g_tree_unref);
	objects = g_tree_new_full(compare_keys, NULL, g_free, object_free);
}

void sim_store_heal(void)
{
	for (GTreeNode *node = g_tree_node_first(objects); node; node = g_tree_node_next(node))
		((struct object *)g_tree_node_value(node))->damaged_at = INTACT;
}

GBytes *sim_store_body(const char *key)
{
	const struct object *object = g_tree_lookup(objects, key);

	return object ? object->body : NULL;
}

static struct sim_process *process_of(struct afs_store *store)
{
	return ((struct view *)store)->process;
}

/* One way between a process and the store, on which `fault` loses the message. */
static int travel(struct afs_store *store, enum sim_fault fault, struct afs_error *err)
{
	struct view *view = (struct view *)store;
	const struct sim_process *process = view->process;

	if (!process)
		return 0;
	sim_self()->naps = 0;
	if (!process->dead)
		sim_sleep(sim_delay_ms());
	sim_crash_point();
	if (process->dead)
		return afs_fail(err, ECANCELED, "the process is dead");
	/* Once it has mounted, so that unsaved work piles up. */
	if (process->epoch && sim_strikes(SIM_OUTAGE))
		view->outage_ends_ms = sim_now_ms() + sim_below(1000);
	return sim_now_ms() < view->outage_ends_ms || sim_strikes(fault)
		       ? afs_fail(err, EAGAIN, "the store did not answer")
		       : 0;
}

static int reply(struct afs_store *store, const char *verb, const char *key, int rc, struct afs_error *err)
{
	if (process_of(store)) {
		sim_mix(g_str_hash(key) + (uint64_t)rc);
		sim_trace("%s %s: %s", verb, key, g_strerror(-rc));
	}
	if (travel(store, SIM_LOST_REPLY, err) < 0)
		return afs_error_result(err);
	return rc < 0 ? afs_fail(err, -rc, "%s %s: %s", verb, key, g_strerror(-rc)) : 0;
}

static int read_range(const struct object *object, const struct afs_get *get, bool damaged, GBytes **ret)
{
	if (!object)
		return -ENOENT;
	if (get->if_match && strcmp(get->if_match, object->info.etag) != 0)
		return -ESTALE;
	if (get->offset && get->offset >= object->info.size)
		return -ERANGE;

	size_t size = MIN(object->info.size - get->offset, get->length ? get->length : SIZE_MAX);
	uint8_t *data = g_memdup2(afs_bytes_of(object->body).data + get->offset, size);

	if (damaged && object->damaged_at >= get->offset && object->damaged_at < get->offset + size)
		data[object->damaged_at - get->offset] ^= 4;
	*ret = g_bytes_new_take(data, size);
	return 0;
}

static int get_object(struct afs_store *store, const char *key, const struct afs_get *get, GBytes **ret,
		      struct afs_object_info *ret_info, struct afs_error *err)
{
	g_autoptr(GBytes) bytes = NULL;

	if (travel(store, SIM_FAILED_REQUEST, err) < 0)
		return afs_error_result(err);

	/* With no live object to see, the checks make no attempt to record their access. */
	bool hidden = !process_of(store) && g_str_has_prefix(key, AFS_LIVE_PREFIX);
	const struct object *object = hidden ? NULL : g_tree_lookup(objects, key);
	struct afs_object_info info = object ? object->info : (struct afs_object_info){ 0 };

	if (object && ((struct view *)store)->read_keys)
		g_hash_table_add(((struct view *)store)->read_keys, g_strdup(key));
	if (reply(store, "GET", key, read_range(object, get, process_of(store), &bytes), err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&bytes);
	if (ret_info)
		*ret_info = info;
	return 0;
}

static int head_object(struct afs_store *store, const char *key, struct afs_object_info *ret,
		       struct afs_error *err)
{
	g_autoptr(GBytes) ignored = NULL;

	return get_object(store, key, &(struct afs_get){ .length = 1 }, &ignored, ret, err);
}

static int land(const struct upload *upload, struct afs_object_info *ret_info)
{
	const struct object *old = g_tree_lookup(objects, upload->key);

	if (old && upload->create_only)
		return -EEXIST;
	if (upload->if_match && (!old || strcmp(upload->if_match, old->info.etag) != 0))
		return -ESTALE;

	g_autoptr(GBytes) replaced = old ? g_bytes_ref(old->body) : NULL;
	struct object *object = g_new(struct object, 1);
	struct afs_bytes body = afs_bytes_of(upload->body);

	*object = (struct object){ g_bytes_ref(upload->body),
				   { .size = body.size, .modified_ms = afs_wall_ms() },
				   INTACT };
	g_snprintf(object->info.etag, sizeof(object->info.etag), "%" PRIx64, afs_hash(body, 0));
	/* A lease's length depends on the real process id, which must not steer the run. */
	if (body.size && !g_str_has_prefix(upload->key, AFS_LIVE_PREFIX) && sim_strikes(SIM_DAMAGE))
		object->damaged_at = sim_below(body.size);
	*ret_info = object->info;
	g_tree_replace(objects, g_strdup(upload->key), object);
	sim_ledger_stored(upload->process, upload->key, upload->body, replaced);
	return 0;
}

static void upload_clear(void *arg)
{
	struct upload *upload = arg;

	g_free(upload->key);
	g_free(upload->if_match);
	g_bytes_unref(upload->body);
}

static void land_late(void *arg)
{
	struct upload *upload = arg;
	struct afs_object_info info;

	sim_trace("PUT %s", upload->key);
	if (land(upload, &info) == 0 && upload->create_only)
		sim_count("a late PUT created its object");
	g_rc_box_release_full(upload, upload_clear);
}

static int put_object(struct afs_store *store, const char *key, struct afs_bytes body,
		      const struct afs_put *put, struct afs_object_info *ret_info, struct afs_error *err)
{
	struct sim_process *process = process_of(store);
	struct afs_object_info info;

	if (!process || process->dead)
		return afs_fail(err, ECANCELED, "this view cannot write");

	struct upload *upload = g_rc_box_new(struct upload);

	*upload = (struct upload){ process, g_strdup(key), g_strdup(put->if_match),
				   g_bytes_new(body.data, body.size), put->create_only };

	int rc = travel(store, SIM_FAILED_REQUEST, err);

	/* An attempt that seemed to fail, or that a retry overtook, is still on its way. */
	if (sim_strikes(SIM_LATE_PUT))
		sim_spawn("network", sim_span_ms(18), land_late, g_rc_box_acquire(upload));
	if (rc == 0) {
		rc = land(upload, &info);
		/* A real store retries by itself, and then meets its own object. */
		if (sim_strikes(SIM_LOST_REPLY)) {
			sim_sleep(sim_delay_ms());
			rc = process->dead ? rc : land(upload, &info);
		}
		rc = reply(store, "PUT", key, rc, err);
	}
	g_rc_box_release_full(upload, upload_clear);
	if (rc == 0 && ret_info)
		*ret_info = info;
	return rc;
}

static void remove_now(const char *key)
{
	if (g_tree_remove(objects, key))
		sim_ledger_removed(key);
}

static void remove_late(void *key)
{
	sim_trace("DELETE %s", (char *)key);
	if (sim_store_body(key))
		sim_count("a late DELETE found an object");
	remove_now(key);
	g_free(key);
}

static int remove_objects(struct afs_store *store, const char *const *keys, size_t count,
			  struct afs_error *err)
{
	g_assert(process_of(store));
	for (size_t i = 0; i < count; i++) {
		if (!process_of(store)->dead && sim_strikes(SIM_LATE_DELETE))
			sim_spawn("network", sim_span_ms(18), remove_late, g_strdup(keys[i]));
		if (travel(store, SIM_FAILED_REQUEST, err) < 0)
			return afs_error_result(err);
		remove_now(keys[i]);
		if (reply(store, "DELETE", keys[i], 0, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static void take_listing(const struct afs_list *list, GPtrArray *keys, GArray *infos)
{
	for (GTreeNode *node = g_tree_lower_bound(objects, list->prefix);
	     node && g_str_has_prefix(g_tree_node_key(node), list->prefix) &&
	     (!list->limit || keys->len < list->limit);
	     node = g_tree_node_next(node)) {
		const char *key = g_tree_node_key(node);
		const char *slash = list->directories ? strchr(key + strlen(list->prefix), '/') : NULL;
		g_autofree char *name = slash ? g_strndup(key, slash + 1 - key) : g_strdup(key);

		if (g_strcmp0(name, keys->len ? keys->pdata[keys->len - 1] : list->start_after) <= 0)
			continue;

		struct afs_object_info info = ((struct object *)g_tree_node_value(node))->info;

		/* Real packs this small would never be tiered, and seldom repacked. */
		if (strstr(key, "/packs/") && g_str_hash(key) % 4 == 0)
			info.size += AFS_TIER_BYTES_MIN;
		g_ptr_array_add(keys, g_steal_pointer(&name));
		g_array_append_val(infos, info);
	}
}

/* Against the store's contract. Nobody could survive missing a pin, or all of a log, so those are spared. */
static void shorten(GPtrArray *keys)
{
	if (keys->len > 1 && !strstr(keys->pdata[keys->len - 1], "/pins/") && sim_strikes(SIM_SHORT_LISTING))
		g_ptr_array_set_size(keys, (int)(1 + sim_below(keys->len - 1)));
}

static int list_objects(struct afs_store *store, const struct afs_list *list, struct afs_error *err)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) infos = g_array_new(FALSE, FALSE, sizeof(struct afs_object_info));

	if (travel(store, SIM_FAILED_REQUEST, err) < 0)
		return afs_error_result(err);
	take_listing(list, keys, infos);
	if (process_of(store) && process_of(store)->listing_lag_ms) {
		int64_t lag_ms = process_of(store)->listing_lag_ms;

		process_of(store)->listing_lag_ms = 0;
		sim_sleep(lag_ms);
	}

	int rc = reply(store, "LIST", list->prefix, 0, err);

	bool breaks = rc == 0 && process_of(store) && sim_strikes(SIM_BROKEN_LISTING);

	if (breaks)
		g_ptr_array_set_size(keys, (int)sim_below(keys->len + 1));
	else if (process_of(store))
		shorten(keys);
	for (guint i = 0; rc >= 0 && i < keys->len; i++) {
		bool folded = list->directories && g_str_has_suffix(keys->pdata[i], "/");

		rc = list->visit(list->arg, keys->pdata[i],
				 folded ? NULL : &g_array_index(infos, struct afs_object_info, i), err);
	}
	return breaks && rc >= 0 ? afs_fail(err, EAGAIN, "the listing broke off") : MIN(rc, 0);
}

static int set_class(struct afs_store *store, const char *key, const char *storage_class,
		     struct afs_error *err)
{
	if (travel(store, SIM_FAILED_REQUEST, err) < 0)
		return afs_error_result(err);

	struct object *object = g_tree_lookup(objects, key);

	sim_require(strstr(key, "/packs/"), "invariant 11: %s was copied in place", key);
	if (object) {
		g_strlcpy(object->info.storage_class, storage_class, sizeof(object->info.storage_class));
		object->info.modified_ms = afs_wall_ms();
		sim_count("a pack was tiered");
	}
	return reply(store, "COPY", key, object ? 0 : -ENOENT, err);
}

static int64_t store_time_ms(struct afs_store *store G_GNUC_UNUSED)
{
	return afs_wall_ms();
}

static void view_free(struct afs_store *store)
{
	g_free(store);
}

struct afs_store *sim_store_new(struct sim_process *process)
{
	static const struct afs_store_ops ops = { .get = get_object,
						  .head = head_object,
						  .put = put_object,
						  .remove = remove_objects,
						  .list = list_objects,
						  .set_class = set_class,
						  .now_ms = store_time_ms,
						  .free = view_free };
	struct view *view = g_new0(struct view, 1);

	afs_store_init(&view->store, &ops, g_strdup("s3://simulated"), g_strdup("simulated"));
	view->process = process;
	return &view->store;
}

struct afs_store *sim_store_new_recording(GHashTable *keys)
{
	struct afs_store *store = sim_store_new(NULL);

	((struct view *)store)->read_keys = keys;
	return store;
}
