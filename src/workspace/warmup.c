#include "workspace/warmup.h"

#include "base/parallel.h"
#include "base/system.h"
#include "workspace/commit.h"
#include "workspace/internal.h"
#include "workspace/notes.h"

#define HINT_NOTE AFS_NOTE_INHERITED "first-read"
#define FILES_MAX 1024
#define FETCH_BYTES_MAX (16 * AFS_MIB)

/* Distinct inode numbers, in the order in which they were added. */
struct file_list {
	uint64_t inos[FILES_MAX];
	size_t count;
	GHashTable *members; /* its keys point into inos */
};

struct afs_warmup {
	struct afs_workspace *ws;
	GThread *thread;
	atomic_bool cancelled;
	struct file_list hinted; /* the thread's until it is loaded, and constant from then on */
	/* Under the workspace's lock: */
	bool loaded;
	struct file_list read;
	size_t saved; /* the stored hint has this many of read */
};

static bool list_has(const struct file_list *list, uint64_t ino)
{
	return g_hash_table_contains(list->members, &ino);
}

static void list_add(struct file_list *list, uint64_t ino)
{
	if (list->count == FILES_MAX || list_has(list, ino))
		return;
	list->inos[list->count] = ino;
	g_hash_table_add(list->members, &list->inos[list->count++]);
}

static void decode(struct afs_bytes hint, struct file_list *list)
{
	struct afs_decoder in = { .rest = hint };

	for (uint64_t ino = 0; !in.bad && in.rest.size;) {
		ino += (uint64_t)afs_take_signed(&in);
		if (!in.bad)
			list_add(list, ino);
	}
}

/* What earlier mounts read follows, so that a short visit does not erase it. */
static GByteArray *encode(const struct afs_warmup *warmup)
{
	const struct file_list *read = &warmup->read, *hinted = &warmup->hinted;
	GByteArray *hint = g_byte_array_new();
	uint64_t last = 0;

	for (size_t i = 0, count = 0; i < read->count + hinted->count; i++) {
		uint64_t ino = i < read->count ? read->inos[i] : hinted->inos[i - read->count];

		if (i >= read->count && list_has(read, ino))
			continue;
		if (count++ == FILES_MAX || hint->len + AFS_VARINT_MAX > AFS_NOTE_VALUE_MAX)
			break;
		afs_put_varint(hint, afs_zigzag((int64_t)(ino - last)));
		last = ino;
	}
	return hint;
}

static bool is_cancelled(void *warmup)
{
	return ((struct afs_warmup *)warmup)->cancelled;
}

static void *run(void *arg)
{
	struct afs_warmup *warmup = arg;
	struct afs_workspace *ws = warmup->ws;
	struct afs_call call = { .may_wait = true, .abandoned = is_cancelled, .arg = warmup };
	g_autoptr(GBytes) hint = NULL;

	if (afs_note_get(ws, &call, HINT_NOTE, &hint) == 0)
		decode(afs_bytes_of(hint), &warmup->hinted);
	g_mutex_lock(&ws->lock);
	warmup->loaded = true;
	g_mutex_unlock(&ws->lock);
	afs_fetch_files(ws, &call, warmup->hinted.inos, warmup->hinted.count, FETCH_BYTES_MAX);
	return NULL;
}

void afs_warmup_start(struct afs_workspace *ws)
{
	struct afs_warmup *warmup = g_new0(struct afs_warmup, 1);

	warmup->ws = ws;
	warmup->hinted.members = g_hash_table_new(g_int64_hash, g_int64_equal);
	warmup->read.members = g_hash_table_new(g_int64_hash, g_int64_equal);
	if (afs_system.threaded)
		warmup->thread = afs_thread_start("afs-warmup", run, warmup);
	else
		run(warmup);

	AFS_LOCKED(&ws->lock);

	ws->warmup = warmup;
}

void afs_warmup_note_read(struct afs_workspace *ws, uint64_t ino)
{
	if (ws->warmup)
		list_add(&ws->warmup->read, ino);
}

static bool has_news(struct afs_warmup *warmup)
{
	while (warmup->saved < warmup->read.count &&
	       list_has(&warmup->hinted, warmup->read.inos[warmup->saved]))
		warmup->saved++;
	return warmup->saved < warmup->read.count;
}

/* Whether the hint could turn a commit of one request into a checkpoint. */
static bool is_last_straw(const struct afs_workspace *ws)
{
	size_t size = (ws->state.delta ? g_bytes_get_size(ws->state.delta->content) : 0) +
		      ws->active->changes.records->encoded_size;

	return size <= afs_delta_bytes && size + 2 * (size_t)AFS_NOTE_VALUE_MAX > afs_delta_bytes;
}

void afs_warmup_save(struct afs_workspace *ws)
{
	struct afs_warmup *warmup = ws->warmup;

	if (!warmup || !warmup->loaded || !has_news(warmup) || is_last_straw(ws))
		return;

	g_autoptr(GByteArray) hint = encode(warmup);
	g_autoptr(GByteArray) change = g_byte_array_new();

	afs_change_note(change, ws, HINT_NOTE, afs_bytes_of_array(hint));
	if (afs_generation_append(ws->active, afs_bytes_of_array(change), afs_bytes_of_text("")) == 0)
		warmup->saved = warmup->read.count;
}

void afs_warmup_cancel(struct afs_warmup *warmup)
{
	if (warmup)
		warmup->cancelled = true;
}

void afs_warmup_free(struct afs_warmup *warmup)
{
	if (!warmup)
		return;
	afs_warmup_cancel(warmup);
	g_clear_pointer(&warmup->thread, g_thread_join);
	g_hash_table_unref(warmup->hinted.members);
	g_hash_table_unref(warmup->read.members);
	g_free(warmup);
}
