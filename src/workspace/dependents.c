#include "workspace/dependents.h"

#include "base/parallel.h"
#include "workspace/log.h"
#include "workspace/pin.h"

#define READERS 16
#define PIN_BYTES_MAX 4096

static int add_key(void *keys, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
		   struct afs_error *err G_GNUC_UNUSED)
{
	g_ptr_array_add(keys, g_strdup(key));
	return 0;
}

int afs_pins_list(struct afs_store *store, const char *session, GPtrArray **ret, struct afs_error *err)
{
	g_autofree char *prefix = afs_session_prefix(session, "pins");
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

	if (afs_store_list(store, &(struct afs_list){ .prefix = prefix, .visit = add_key, .arg = keys },
			   err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&keys);
	return 0;
}

static bool parse_name(struct afs_pin *pin)
{
	const char *name = strrchr(pin->key, '/') + 1, *dot = strrchr(name, '.');
	guint64 epoch = 0;

	if (!dot ||
	    !afs_text_from_bytes(afs_bytes_at(name, (size_t)(dot - name)), pin->child, sizeof(pin->child)) ||
	    !g_ascii_string_to_unsigned(dot + 1, 10, 1, INT64_MAX, &epoch, NULL))
		return false;
	pin->child_epoch = epoch;
	return afs_session_id_is_valid(pin->child);
}

struct reading {
	struct afs_store *store;
	GArray *pins;
};

static int read_pin(void *arg, size_t index, struct afs_error *err)
{
	const struct reading *reading = arg;
	struct afs_pin *pin = &g_array_index(reading->pins, struct afs_pin, index);
	g_autoptr(GBytes) body = NULL;
	int rc = afs_store_get(reading->store, pin->key, &(struct afs_get){ .length = PIN_BYTES_MAX }, &body,
			       NULL, err);

	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	if (!parse_name(pin) || !afs_pin_parse(afs_bytes_of(body), &pin->commit))
		return afs_fail(err, EBADMSG, "%s in %s is not a pin that this agentfs understands", pin->key,
				reading->store->url);
	return 0;
}

static int compare_pins(const void *left, const void *right)
{
	const struct afs_commit_id *a = &((const struct afs_pin *)left)->commit,
				   *b = &((const struct afs_pin *)right)->commit;

	return a->number != b->number ? (a->number < b->number ? -1 : 1)
				      : memcmp(&a->id, &b->id, sizeof(a->id));
}

int afs_pins_read(struct afs_store *store, const GPtrArray *keys, GArray **ret, struct afs_error *err)
{
	g_autoptr(GArray) pins = g_array_new(FALSE, FALSE, sizeof(struct afs_pin));

	/* A console may leave a marker for the folder. */
	for (guint i = 0; i < keys->len; i++)
		if (!g_str_has_suffix(keys->pdata[i], "/"))
			g_array_append_vals(pins, &(struct afs_pin){ .key = keys->pdata[i] }, 1);
	if (afs_parallel(pins->len, READERS, read_pin, &(struct reading){ store, pins }, err) < 0)
		return afs_error_result(err);
	g_array_sort(pins, compare_pins);
	*ret = g_steal_pointer(&pins);
	return 0;
}

/* Pins on commits from before the child's opening belong to an earlier user of its id. Counting them could
 * make two deleted sessions keep each other for ever. */
static int judge_deleted(struct afs_store *store, struct afs_pin *pin, struct afs_error *err)
{
	g_autoptr(GPtrArray) keys = NULL;
	g_autoptr(GArray) pins = NULL;

	if (afs_pins_list(store, pin->child, &keys, err) < 0 || afs_pins_read(store, keys, &pins, err) < 0)
		return afs_error_result(err);

	bool forked = pins->len &&
		      g_array_index(pins, struct afs_pin, pins->len - 1).commit.number > pin->child_epoch;

	pin->state = forked ? AFS_PIN_PASSED_ON : AFS_PIN_SPENT;
	return 0;
}

int afs_pin_judge(struct afs_store *store, const char *session, struct afs_pin *pin, struct afs_error *err)
{
	AFS_AUTO_HEAD child = { 0 };

	if (afs_head_read(store, pin->child, &child, err) < 0)
		return afs_error_result(err);
	/* The opening came before the pin and is never deleted, so this listing cannot be believed. */
	if (!child.newest || child.newest->self.number < pin->child_epoch)
		return afs_fail(err, EIO, "%s in %s is for a session whose log is missing", pin->key,
				store->url);
	if (child.newest->kind == AFS_ENTRY_TOMBSTONE || child.newest->incarnation > pin->child_epoch)
		return judge_deleted(store, pin, err);

	const struct afs_origin *origin = child.commit ? &child.commit->origin : NULL;

	if (origin && origin->pin_epoch == pin->child_epoch && strcmp(origin->session, session) == 0)
		pin->state = AFS_PIN_NEEDED;
	else /* A later opening has fenced the forker off. */
		pin->state = child.newest->epoch > pin->child_epoch ? AFS_PIN_SPENT : AFS_PIN_PENDING;
	return 0;
}
