#include "protocol/patch_windows.h"

#define WINDOW_BYTES (32 * AFS_MIB)
#define WINDOWS_MAX 4

struct afs_patch_window *afs_patch_window_new(json_t *key, json_t *summary, uint64_t start)
{
	struct afs_patch_window *window = g_new(struct afs_patch_window, 1);

	*window = (struct afs_patch_window){ key, summary, g_byte_array_new(), start, 0 };
	return window;
}

void afs_patch_window_add(struct afs_patch_window *window, struct afs_bytes bytes)
{
	uint64_t from = MAX(window->start, window->total);
	uint64_t to = MIN(window->start + WINDOW_BYTES, window->total + bytes.size);

	if (from < to)
		g_byte_array_append(window->bytes, bytes.data + (from - window->total), (guint)(to - from));
	window->total += bytes.size;
}

void afs_patch_window_free(struct afs_patch_window *window)
{
	if (!window)
		return;
	json_decref(window->key);
	json_decref(window->summary);
	g_byte_array_unref(window->bytes);
	g_free(window);
}

void afs_patch_windows_keep(struct afs_patch_windows *windows, struct afs_patch_window *window)
{
	AFS_LOCKED(&windows->lock);

	g_queue_push_head(&windows->kept, window);
	if (windows->kept.length > WINDOWS_MAX)
		afs_patch_window_free(g_queue_pop_tail(&windows->kept));
}

struct afs_patch_window *afs_patch_windows_take(struct afs_patch_windows *windows, const json_t *key,
						uint64_t offset, uint64_t size)
{
	AFS_LOCKED(&windows->lock);

	for (GList *link = windows->kept.head; link; link = link->next) {
		struct afs_patch_window *window = link->data;

		if (json_equal(window->key, key) && window->start <= offset &&
		    MIN(offset + size, window->total) <= window->start + window->bytes->len) {
			g_queue_delete_link(&windows->kept, link);
			return window;
		}
	}
	return NULL;
}

void afs_patch_windows_clear(struct afs_patch_windows *windows)
{
	g_queue_clear_full(&windows->kept, (GDestroyNotify)afs_patch_window_free);
	g_mutex_clear(&windows->lock);
}
