#include "lifecycle/fsck_objects.h"

#include <stdatomic.h>

#include "base/parallel.h"

#define REQUESTS_AT_ONCE 16
#define WINDOW_BYTES (4 * AFS_MIB)

struct frame {
	uint64_t hash;
	uint32_t offset, stored_size, size;
	uint8_t codec;
	bool damaged;
};

struct object {
	char *key;
	uint64_t needed_size, size;
	bool missing;
	GTree *frames; /* those to read, by offset */
};

struct afs_fsck_objects {
	GMutex lock;
	GHashTable *by_key;
	GPtrArray *all;
	struct afs_store *store;
	atomic_bool damaged;
};

static int compare_frames(const void *left, const void *right, void *arg G_GNUC_UNUSED)
{
	const struct frame *a = left, *b = right;

	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return memcmp(a, b, offsetof(struct frame, damaged));
}

static struct frame frame_of(const struct afs_ref *ref)
{
	return (struct frame){ ref->hash, ref->offset, ref->stored_size, ref->size, ref->codec, false };
}

static uint64_t end_of(const struct frame *frame)
{
	return (uint64_t)frame->offset + frame->stored_size;
}

static void object_free(void *arg)
{
	struct object *object = arg;

	g_tree_unref(object->frames);
	g_free(object->key);
	g_free(object);
}

struct afs_fsck_objects *afs_fsck_objects_new(void)
{
	struct afs_fsck_objects *objects = g_new0(struct afs_fsck_objects, 1);

	objects->by_key = g_hash_table_new(g_str_hash, g_str_equal);
	objects->all = g_ptr_array_new_with_free_func(object_free);
	return objects;
}

void afs_fsck_objects_free(struct afs_fsck_objects *objects)
{
	if (!objects)
		return;
	g_hash_table_unref(objects->by_key);
	g_ptr_array_unref(objects->all);
	g_free(objects);
}

void afs_fsck_objects_add(struct afs_fsck_objects *objects, const struct afs_ref *ref, bool read)
{
	g_autofree char *key = afs_ref_key(ref);
	struct frame frame = frame_of(ref);
	AFS_LOCKED(&objects->lock);
	struct object *object = g_hash_table_lookup(objects->by_key, key);

	if (!object) {
		object = g_new0(struct object, 1);
		object->key = g_steal_pointer(&key);
		object->frames = g_tree_new_full(compare_frames, NULL, g_free, NULL);
		g_hash_table_insert(objects->by_key, object->key, object);
		g_ptr_array_add(objects->all, object);
	}
	object->needed_size = MAX(object->needed_size, end_of(&frame));
	if (read && !g_tree_lookup_node(object->frames, &frame))
		g_tree_insert(object->frames, g_memdup2(&frame, sizeof(frame)), NULL);
}

static bool is_whole(const struct frame *frame, GBytes *window, uint64_t start)
{
	struct afs_ref ref = { .hash = frame->hash,
			       .stored_size = frame->stored_size,
			       .size = frame->size,
			       .codec = frame->codec };

	if (end_of(frame) - start > g_bytes_get_size(window))
		return false;

	g_autoptr(GBytes) stored = g_bytes_new_from_bytes(window, frame->offset - start, frame->stored_size);
	g_autoptr(GBytes) content = afs_frame_open(&ref, stored);

	return content != NULL;
}

static int read_frames(struct afs_fsck_objects *objects, const struct object *object, struct afs_error *err)
{
	g_autoptr(GBytes) window = NULL;
	struct afs_get get = { 0 };

	for (GTreeNode *node = g_tree_node_first(object->frames); node; node = g_tree_node_next(node)) {
		struct frame *frame = g_tree_node_key(node);

		if (end_of(frame) > object->size)
			continue;
		if (end_of(frame) > get.offset + get.length) {
			get.offset = frame->offset;
			get.length = MIN(WINDOW_BYTES, object->needed_size - get.offset);
			g_clear_pointer(&window, g_bytes_unref);
			if (afs_store_get(objects->store, object->key, &get, &window, NULL, err) < 0)
				return afs_error_result(err);
		}
		frame->damaged = !is_whole(frame, window, get.offset);
		if (frame->damaged)
			objects->damaged = true;
	}
	return 0;
}

static int check_object(void *arg, size_t index, struct afs_error *err)
{
	struct afs_fsck_objects *objects = arg;
	struct object *object = objects->all->pdata[index];
	struct afs_object_info info = { 0 };
	int rc = afs_store_head(objects->store, object->key, &info, err);

	object->size = info.size;
	if (rc == 0)
		rc = read_frames(objects, object, err);
	object->missing = rc == -ENOENT;
	if (object->missing || object->size < object->needed_size)
		objects->damaged = true;
	return object->missing ? 0 : rc;
}

int afs_fsck_objects_check(struct afs_fsck_objects *objects, struct afs_store *store, struct afs_error *err)
{
	objects->store = store;
	if (afs_parallel(objects->all->len, REQUESTS_AT_ONCE, check_object, objects, err) < 0)
		return afs_error_result(err);
	return objects->damaged;
}

char *afs_fsck_objects_damage(const struct afs_fsck_objects *objects, const struct afs_ref *ref)
{
	g_autofree char *key = afs_ref_key(ref);
	const struct object *object = g_hash_table_lookup(objects->by_key, key);
	struct frame frame = frame_of(ref);

	if (!object)
		return NULL;
	if (object->missing)
		return g_strconcat(key, " is missing", NULL);
	if (end_of(&frame) > object->size)
		return g_strconcat(key, " is cut short", NULL);

	GTreeNode *node = g_tree_lookup_node(object->frames, &frame);

	return node && ((struct frame *)g_tree_node_key(node))->damaged
		       ? g_strconcat(key, " is damaged", NULL)
		       : NULL;
}
