#include "transfer/objects.h"

#include "base/parallel.h"
#include "workspace/layout.h"

#define FETCHERS 32
#define PIECE_BYTES (4 * AFS_MIB)
/* How far requests may run ahead of delivery. */
#define WINDOW_BYTES (64 * AFS_MIB)
#define WINDOW_PIECES 1024

struct piece {
	char *key;
	struct afs_object_info info;
	uint64_t offset, length;
	/* The fetcher's, until done is set under the lock: */
	GBytes *data;
	struct afs_error err;
	bool done;
};

struct fetch {
	const struct afs_objects *objects;
	GThreadPool *fetchers;
	GQueue window;
	uint64_t window_bytes;
	bool skipping; /* the rest of an object that changed */
	GMutex lock;
	GCond arrived;
};

static void piece_free(void *arg)
{
	struct piece *piece = arg;

	g_free(piece->key);
	g_bytes_unref(piece->data);
	g_free(piece);
}

static void get_piece(void *item, void *arg)
{
	struct piece *piece = item;
	struct fetch *fetch = arg;
	struct afs_get get = { piece->offset, piece->length, *piece->info.etag ? piece->info.etag : NULL };
	struct afs_object_info found;
	int rc = afs_store_get(fetch->objects->store, piece->key, &get, &piece->data, &found, &piece->err);

	if (rc == 0)
		piece->err.code = 0;
	if (rc == -ENOENT || rc == -ERANGE || rc == -ESTALE ||
	    (rc == 0 && (found.size != piece->info.size || g_bytes_get_size(piece->data) != piece->length)))
		afs_error_set(&piece->err, ESTALE, 0, "%s changed while it was being read", piece->key);

	AFS_LOCKED(&fetch->lock);

	piece->done = true;
	g_cond_signal(&fetch->arrived);
}

static int deliver(struct fetch *fetch, const struct piece *piece, struct afs_error *err)
{
	const struct afs_objects *objects = fetch->objects;

	fetch->skipping =
		(fetch->skipping && piece->offset) || (objects->skip_changed && piece->err.code == ESTALE);
	if (fetch->skipping)
		return 0;
	if (piece->err.code)
		return afs_fail(err, piece->err.code, "%s", piece->err.msg);
	return objects->take(objects->arg, piece->key + strlen(objects->prefix), &piece->info, piece->offset,
			     piece->data ? afs_bytes_of(piece->data) : afs_bytes_of_text(""), err);
}

static int deliver_oldest(struct fetch *fetch, struct afs_error *err)
{
	struct piece *piece = g_queue_pop_head(&fetch->window);

	g_mutex_lock(&fetch->lock);
	while (!piece->done)
		g_cond_wait(&fetch->arrived, &fetch->lock);
	g_mutex_unlock(&fetch->lock);
	fetch->window_bytes -= piece->length;

	int rc = deliver(fetch, piece, err);

	piece_free(piece);
	return rc;
}

static void request(struct fetch *fetch, const char *key, const struct afs_object_info *info, uint64_t offset)
{
	struct piece *piece = g_new(struct piece, 1);

	*piece = (struct piece){ .key = g_strdup(key),
				 .info = *info,
				 .offset = offset,
				 .length = MIN(info->size - offset, PIECE_BYTES),
				 .done = !info->size };
	g_queue_push_tail(&fetch->window, piece);
	fetch->window_bytes += piece->length;
	if (info->size)
		afs_pool_push(fetch->fetchers, piece);
}

static int visit(void *arg, const char *key, const struct afs_object_info *info, struct afs_error *err)
{
	struct fetch *fetch = arg;
	const struct afs_objects *objects = fetch->objects;

	if (!g_str_has_prefix(key, objects->prefix))
		return afs_fail(err, EPROTO, "%s lists a key outside the prefix", objects->store->url);

	const char *path = key + strlen(objects->prefix);

	if (!*path || g_str_has_prefix(path, AFS_OWN_PREFIX) || strstr(path, "/" AFS_OWN_PREFIX))
		return 0;

	int rc = objects->want(objects->arg, path, info, err);

	for (uint64_t offset = 0; rc > 0 && offset < MAX(info->size, 1); offset += PIECE_BYTES) {
		while (fetch->window_bytes >= WINDOW_BYTES || fetch->window.length >= WINDOW_PIECES)
			if (deliver_oldest(fetch, err) < 0)
				return afs_error_result(err);
		request(fetch, key, info, offset);
	}
	return MIN(rc, 0);
}

int afs_objects_fetch(const struct afs_objects *objects, struct afs_error *err)
{
	struct fetch fetch = { .objects = objects };

	fetch.fetchers = g_thread_pool_new(get_piece, &fetch, FETCHERS, FALSE, NULL);

	int rc = afs_store_list(
		objects->store,
		&(struct afs_list){ .prefix = objects->prefix, .visit = visit, .arg = &fetch }, err);

	while (rc == 0 && fetch.window.length)
		rc = deliver_oldest(&fetch, err);
	g_thread_pool_free(fetch.fetchers, TRUE, TRUE);
	g_queue_clear_full(&fetch.window, piece_free);
	g_cond_clear(&fetch.arrived);
	g_mutex_clear(&fetch.lock);
	return rc;
}
