#include "shared/lock_record.h"

#include "base/json.h"
#include "base/parallel.h"
#include "base/system.h"
#include "shared/locks.h"
#include "workspace/layout.h"

#define LOCKS_PREFIX AFS_OWN_PREFIX "locks/"
#define RECORD_VERSION 1
#define BODY_MAX 8192
#define DATE_STEP_MS 1000 /* S3 rounds an object's time down to the second */
#define READERS 16
#define PRUNERS 4
#define PRUNED_MAX 1000

char *afs_bucket_url(const struct afs_store *store)
{
	const char *name = store->is_local ? NULL : strstr(store->url, "://") + strlen("://");

	return name ? g_strndup(store->url, (size_t)(strchrnul(name, '/') - store->url))
		    : g_strdup(store->url);
}

char *afs_prefix_in_bucket(const struct afs_store *store, const struct afs_store *bucket)
{
	g_assert(g_str_has_prefix(store->url, bucket->url));

	const char *rest = store->url + strlen(bucket->url);

	return *rest ? g_strconcat(rest + 1, "/", NULL) : g_strdup("");
}

static char *key_of(const char *object)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, object, -1);

	return g_strconcat(LOCKS_PREFIX, digest, NULL);
}

void afs_lock_record_parse(struct afs_bytes body, struct afs_lock_record *record)
{
	g_autoptr(json_t) json = json_loadb((const char *)body.data, body.size, 0, NULL);
	const char *object, *owner, *holder, *nonce;
	json_int_t taken_ms, lease_ms;
	int held;

	if (json_unpack(json, "{s:b, s:s, s:s, s:s, s:I, s:I, s:s}", "held", &held, "object", &object,
			"owner", &owner, "holder", &holder, "taken_ms", &taken_ms, "lease_ms", &lease_ms,
			"nonce", &nonce) < 0)
		return;
	record->held = held;
	record->taken_ms = MAX(taken_ms, 0);
	record->lease_ms = CLAMP(lease_ms, 0, AFS_LOCK_LEASE_MAX_MS);
	g_strlcpy(record->object, object, sizeof(record->object));
	g_strlcpy(record->owner, owner, sizeof(record->owner));
	g_strlcpy(record->nonce, nonce, sizeof(record->nonce));
	g_strlcpy(record->holder, holder, sizeof(record->holder));
}

static int read_key(struct afs_store *bucket, const char *key, struct afs_lock_record *ret,
		    struct afs_error *err)
{
	g_autoptr(GBytes) body = NULL;
	struct afs_object_info stored;
	int rc = afs_store_get(bucket, key, &(struct afs_get){ .length = BODY_MAX }, &body, &stored, err);

	if (rc < 0 && rc != -ENOENT)
		return rc;
	*ret = (struct afs_lock_record){ 0 };
	if (rc == 0) {
		ret->stored = stored;
		afs_lock_record_parse(afs_bytes_of(body), ret);
	}
	return 0;
}

int afs_lock_record_read(struct afs_store *bucket, const char *object, struct afs_lock_record *ret,
			 struct afs_error *err)
{
	g_autofree char *key = key_of(object);

	return read_key(bucket, key, ret, err);
}

static int write_key(struct afs_store *bucket, const char *key, struct afs_lock_record *record,
		     struct afs_error *err)
{
	g_autofree char *nonce = g_uuid_string_random(); /* ETags hash the body, and must never repeat */
	g_autoptr(json_t) json = json_pack(
		"{s:i, s:b, s:s, s:s, s:s, s:I, s:I, s:s}", "version", RECORD_VERSION, "held", record->held,
		"object", record->object, "owner", record->owner, "holder", record->holder, "taken_ms",
		(json_int_t)record->taken_ms, "lease_ms", (json_int_t)record->lease_ms, "nonce", nonce);

	if (!json)
		return afs_fail(err, EILSEQ, "an object's name must be UTF-8");

	g_autofree char *body = json_dumps(json, JSON_COMPACT);
	const char *etag = *record->stored.etag ? record->stored.etag : NULL;
	struct afs_object_info written;
	int rc = afs_store_put(bucket, key, afs_bytes_of_text(body),
			       &(struct afs_put){ .create_only = !etag, .if_match = etag }, &written, err);

	g_strlcpy(record->nonce, nonce, sizeof(record->nonce));
	if (rc == 0)
		record->stored = written;
	return rc == -EEXIST ? -ESTALE : rc;
}

int afs_lock_record_write(struct afs_store *bucket, struct afs_lock_record *record, struct afs_error *err)
{
	g_autofree char *key = key_of(record->object);

	return write_key(bucket, key, record, err);
}

int64_t afs_lock_record_left_ms(struct afs_store *bucket, const struct afs_lock_record *record)
{
	int64_t lapse_ms = record->stored.modified_ms + DATE_STEP_MS + record->lease_ms;

	return record->held ? MAX(lapse_ms - afs_store_now_ms(bucket), 0) : 0;
}

static bool is_older_than_any_lease(struct afs_store *bucket, const struct afs_object_info *info)
{
	return afs_store_now_ms(bucket) - info->modified_ms > AFS_LOCK_LEASE_MAX_MS + DATE_STEP_MS;
}

struct pruning {
	struct afs_store *bucket;
	const struct afs_lock_record *claim;
	const _Atomic bool *stop;
	unsigned seen;
	GHashTable *etags; /* of the old records, by key */
	const char **keys;
};

static int note_old(void *arg, const char *key, const struct afs_object_info *info,
		    G_GNUC_UNUSED struct afs_error *err)
{
	struct pruning *pruning = arg;

	pruning->seen++;
	if (is_older_than_any_lease(pruning->bucket, info))
		g_hash_table_insert(pruning->etags, g_strdup(key), g_strdup(info->etag));
	return 0;
}

/* Holding the lock keeps others off it, where the store ignores the condition of a DELETE. */
static int take_and_remove(void *arg, size_t index, struct afs_error *err)
{
	const struct pruning *pruning = arg;
	const char *key = pruning->keys[index];
	struct afs_lock_record record = *pruning->claim;

	if (*pruning->stop)
		return 0;
	g_strlcpy(record.stored.etag, g_hash_table_lookup(pruning->etags, key), sizeof(record.stored.etag));

	int64_t sent_ms = afs_wall_ms();
	int rc = write_key(pruning->bucket, key, &record, err);

	/* One attempt, early in the lease: a later one could meet the next holder's record. */
	if (rc == 0 && afs_wall_ms() - sent_ms < record.lease_ms / 2)
		rc = afs_store_remove_if_match(pruning->bucket, key, record.stored.etag, err);
	return rc == -ESTALE ? 0 : rc;
}

int afs_lock_records_prune(struct afs_store *bucket, const struct afs_lock_record *claim,
			   const _Atomic bool *stop, struct afs_error *err)
{
	g_autoptr(GHashTable) etags = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct pruning pruning = { .bucket = bucket, .claim = claim, .stop = stop, .etags = etags };
	g_autofree char *anywhere = g_strdup_printf(LOCKS_PREFIX "%08x", g_random_int());
	const char *starts[] = { anywhere, NULL };
	guint count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(starts) && pruning.seen < PRUNED_MAX && !*stop; i++) {
		const struct afs_list list = { .prefix = LOCKS_PREFIX,
					       .start_after = starts[i],
					       .limit = PRUNED_MAX - pruning.seen,
					       .visit = note_old,
					       .arg = &pruning };

		if (afs_store_list(bucket, &list, err) < 0)
			return afs_error_result(err);
	}

	g_autofree const char **keys = (const char **)g_hash_table_get_keys_as_array(etags, &count);

	pruning.keys = keys;
	return afs_parallel(count, PRUNERS, take_and_remove, &pruning, err);
}

struct survey {
	struct afs_store *bucket;
	const char *prefix;
	GPtrArray *keys;
	GMutex lock;
	GPtrArray *held; /* lock */
};

static int note_recent(void *arg, const char *key, const struct afs_object_info *info,
		       G_GNUC_UNUSED struct afs_error *err)
{
	struct survey *survey = arg;

	if (!is_older_than_any_lease(survey->bucket, info))
		g_ptr_array_add(survey->keys, g_strdup(key));
	return 0;
}

static int note_if_held(void *arg, size_t index, struct afs_error *err)
{
	struct survey *survey = arg;
	struct afs_lock_record record;

	if (read_key(survey->bucket, survey->keys->pdata[index], &record, err) < 0)
		return afs_error_result(err);

	int64_t left_ms = afs_lock_record_left_ms(survey->bucket, &record);

	if (!left_ms || !*record.object || !g_str_has_prefix(record.object, survey->prefix))
		return 0;

	struct afs_held_lock held = { g_strdup(record.object + strlen(survey->prefix)),
				      g_strdup(record.holder),
				      MAX(afs_store_now_ms(survey->bucket) - record.taken_ms, 0), left_ms };
	AFS_LOCKED(&survey->lock);

	g_ptr_array_add(survey->held, g_memdup2(&held, sizeof(held)));
	return 0;
}

static void held_free(void *pointer)
{
	struct afs_held_lock *held = pointer;

	g_free(held->path);
	g_free(held->holder);
	g_free(held);
}

static int by_path(const void *a, const void *b)
{
	return strcmp((*(struct afs_held_lock *const *)a)->path, (*(struct afs_held_lock *const *)b)->path);
}

int afs_locks_list(struct afs_store *store, struct afs_store *bucket, GPtrArray **ret, struct afs_error *err)
{
	g_autofree char *prefix = afs_prefix_in_bucket(store, bucket);
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func(held_free);
	struct survey survey = { .bucket = bucket, .prefix = prefix, .keys = keys, .held = held };

	if (afs_store_list(bucket,
			   &(struct afs_list){ .prefix = LOCKS_PREFIX, .visit = note_recent, .arg = &survey },
			   err) < 0 ||
	    afs_parallel(keys->len, READERS, note_if_held, &survey, err) < 0)
		return afs_error_result(err);
	g_ptr_array_sort(held, by_path);
	*ret = g_steal_pointer(&held);
	return 0;
}
