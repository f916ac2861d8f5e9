/* Whole sessions, journals and notes with right checksums and any content, used through the file API and
 * fsck. Where fsck finds nothing wrong, no call may meet damage, and fsck must find nothing afterwards. */
#include <fcntl.h>

#include "base/io.h"
#include "fuzz.h"
#include "lifecycle/fsck.h"
#include "transfer/plain_record.h"
#include "workspace/commit.h"
#include "workspace/files.h"
#include "workspace/history.h"
#include "workspace/staging.h"
#include "workspace/tree.h"
#include "workspace/warmup.h"

#define SESSION "s"
#define DATA_BYTES 4096
#define PAGE_RECORDS 3
#define INODES_USED 12
#define FILES_MAX 3

static struct afs_store *open_store(void)
{
	g_autofree char *path = g_build_filename(fuzz_directory(), "store", NULL);
	struct afs_store *store = NULL;
	struct afs_error err;

	g_assert_cmpint(afs_store_open(&(struct afs_store_config){ .url = path }, &store, &err), ==, 0);
	return store;
}

static struct afs_workspace *open_workspace(struct afs_store *store)
{
	struct afs_workspace_config config = { .store = store,
					       .state_dir = fuzz_directory(),
					       .session = SESSION };
	struct afs_workspace *ws = NULL;
	struct afs_error err;

	return afs_workspace_open(&config, &ws, &err) < 0 ? NULL : ws;
}

static bool passes_fsck(struct afs_store *store, bool must_pass)
{
	struct afs_fsck_config config = { .store = store,
					  .sessions = (const char *[]){ SESSION, NULL },
					  .read_data = true };
	g_autoptr(GPtrArray) sessions = NULL;
	struct afs_error err;

	g_assert_cmpint(afs_fsck(&config, &sessions, &err), ==, 0);

	const GPtrArray *problems = ((struct afs_fsck_session *)sessions->pdata[0])->problems;

	if (problems->len && must_pass)
		g_error("fsck: %s", ((struct afs_fsck_problem *)problems->pdata[0])->message);
	return !problems->len;
}

static bool collect_name(void *arg, const char *name, const struct stat *st G_GNUC_UNUSED,
			 uint64_t next_cookie G_GNUC_UNUSED)
{
	g_ptr_array_add(arg, g_strdup(name));
	return true;
}

/* Each returns whether it met damage. */
static bool use_as_file(struct afs_workspace *ws, struct afs_call *call, uint64_t ino)
{
	g_autoptr(GBytes) names = NULL;
	g_autofree char *target = NULL;
	char buffer[512];
	uint64_t offset = 0;
	size_t size = 0;
	struct stat st;

	return (afs_getattr(ws, call, ino, &st) == -EIO) || (afs_readlink(ws, call, ino, &target) == -EIO) ||
	       (afs_listxattr(ws, call, ino, &names) == -EIO) ||
	       (afs_read(ws, call, ino, 0, buffer, sizeof(buffer), &size) == -EIO) ||
	       (afs_seek(ws, call, ino, 0, SEEK_HOLE, &offset) == -EIO);
}

static bool change_as_file(struct afs_workspace *ws, struct afs_call *call, uint64_t ino)
{
	uint64_t copied = 0;
	struct stat st;

	return afs_write(ws, call, ino, 2, afs_bytes_of_text("new"), 0) == -EIO ||
	       afs_copy_range(ws, call, ino, 0, ino, 300, 200, &copied) == -EIO ||
	       afs_removexattr(ws, call, ino, "user.a") == -EIO ||
	       afs_setattr(ws, call, ino, AFS_SET_SIZE, &(struct stat){ .st_size = 402 }, &st) == -EIO;
}

static bool use_as_directory(struct afs_workspace *ws, struct afs_call *call, uint64_t dir)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	struct stat st;
	bool damage =
		afs_readdir(ws, call, dir, &(struct afs_readdir){ 0, true, collect_name, names }) == -EIO ||
		afs_create(ws, call, dir, "made", &(struct afs_new_inode){ .mode = S_IFDIR }, &st) == -EIO;

	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];

		damage |= afs_lookup(ws, call, dir, name, &st) == -EIO;
		if (i % 2)
			damage |= afs_unlink(ws, call, dir, name) == -EIO ||
				  afs_rmdir(ws, call, dir, name) == -EIO;
		else
			damage |= afs_rename(ws, call, dir, name, dir % 2 + 1, "moved", 0) == -EIO;
	}
	return damage;
}

static void use_session(struct afs_store *store, struct afs_workspace *ws)
{
	struct afs_call call = { .may_wait = true };
	bool sound = passes_fsck(store, false), damage = !ws;
	size_t usual_delta_bytes = afs_delta_bytes;

	for (uint64_t ino = 1; ws && ino < INODES_USED; ino++)
		damage |= use_as_file(ws, &call, ino) || change_as_file(ws, &call, ino);
	damage |= ws && afs_workspace_sync(ws, &call) < 0;
	for (uint64_t ino = 1; ws && ino < INODES_USED; ino++)
		damage |= use_as_directory(ws, &call, ino);
	afs_delta_bytes = 1; /* so that closing makes a checkpoint */
	damage |= ws && afs_workspace_close(ws, &call.err) < 0;
	afs_delta_bytes = usual_delta_bytes;
	if (sound && damage)
		g_error("fsck passed a session that cannot be used: %s", call.err.msg);
	passes_fsck(store, sound);
}

static struct afs_ref frame_in(const GByteArray *pack, size_t offset, size_t size)
{
	return (struct afs_ref){ .owner = SESSION,
				 .number = 1,
				 .offset = (uint32_t)offset,
				 .stored_size = (uint32_t)size,
				 .size = (uint32_t)size,
				 .hash = afs_hash(afs_bytes_at(pack->data + offset, size), 0) };
}

/* Sorts up to count records, with their extents pointed at real data. */
static struct afs_table *take_records(struct afs_decoder *in, uint64_t count, const GByteArray *pack)
{
	struct afs_table *table = afs_table_new();

	for (; count > 0; count--) {
		struct afs_record record = afs_record_take(in);
		struct afs_extent extent;
		struct afs_value value;

		if (in->bad)
			break;
		if (afs_key_kind(record.key) == AFS_KEY_EXTENT &&
		    afs_extent_decode(record.key, record.value, &extent) && extent.frame.size <= DATA_BYTES) {
			extent.frame = frame_in(pack, 0, extent.frame.size);
			record.value = afs_extent_encode(&extent, &value);
		}
		afs_table_set(table, &record);
	}
	return table;
}

static GTreeNode *put_page(GByteArray *out, unsigned level, GTreeNode *node, size_t count)
{
	afs_put_varint(out, level);
	for (; node && count > 0; node = g_tree_node_next(node), count--)
		afs_record_put(out, g_tree_node_key(node));
	return node;
}

/* Writes the records as one level of pages, and returns the records of the level above. */
static struct afs_table *put_level(GByteArray *pack, const struct afs_table *records, unsigned level,
				   struct afs_ref *ret_last)
{
	struct afs_table *above = afs_table_new();

	for (GTreeNode *node = g_tree_node_first(records->records); node;) {
		const struct afs_record *first = g_tree_node_key(node);
		uint8_t encoded[AFS_REF_ENCODED_MAX];
		guint start = pack->len;

		node = put_page(pack, level, node, PAGE_RECORDS);
		*ret_last = frame_in(pack, start, pack->len - start);
		afs_table_set(above,
			      &(struct afs_record){
				      first->key,
				      { encoded, (size_t)(afs_ref_store(encoded, ret_last) - encoded) },
				      false });
	}
	return above;
}

static void forge_state(struct afs_decoder *in, GByteArray *pack, struct afs_state *state)
{
	state->usage = afs_usage_take(in);

	AFS_AUTO(afs_table) *paged = take_records(in, afs_take_varint(in), pack);
	AFS_AUTO(afs_table) *loose = take_records(in, UINT64_MAX, pack);
	GByteArray *delta = g_byte_array_new();

	for (unsigned level = 0; g_tree_nnodes(paged->records) > (level > 0); level++) {
		AFS_AUTO(afs_table) *below = paged;

		paged = put_level(pack, below, level, &state->root);
	}
	put_page(delta, 0, g_tree_node_first(loose->records), SIZE_MAX);

	g_autoptr(GBytes) content = g_byte_array_free_to_bytes(delta);

	state->delta = afs_page_parse(content);
}

/* The totals, how many of the records go in pages, and the records. The rest of them are the delta. */
FUZZ_TARGET(session)
{
	AFS_AUTO(afs_store) *store = open_store();
	AFS_AUTO(afs_writer) *writer = NULL;
	g_autoptr(GByteArray) pack = g_byte_array_new_take(g_malloc0(DATA_BYTES), DATA_BYTES);
	g_autofree char *key = afs_pack_key(SESSION, 1, (struct afs_id){ 0 });
	struct afs_error err;

	g_assert_cmpint(afs_writer_open(&(struct afs_writer_config){ .store = store, .session = SESSION },
					&writer, &err),
			==, 0);

	AFS_AUTO(afs_entry) *draft = afs_writer_draft(writer, AFS_ENTRY_CLOSED);

	forge_state(&(struct afs_decoder){ .rest = input }, pack, &draft->state);
	afs_history_append(draft);
	g_assert_cmpint(
		afs_store_put(store, key, afs_bytes_of_array(pack), &(struct afs_put){ 0 }, NULL, &err), ==,
		0);
	g_assert_cmpint(afs_writer_append(writer, draft, &err), ==, 0);

	AFS_AUTO(afs_workspace) *ws = open_workspace(store);

	use_session(store, ws);
}

/* Appends records up to an empty one, as a journal does but without looking at them. */
static void forge_records(struct afs_decoder *in, struct afs_generation *generation)
{
	static const uint8_t zeros[DATA_BYTES];
	g_autoptr(GByteArray) first = g_byte_array_new();

	afs_change_usage(first, &generation->changes.usage);
	g_assert_cmpint(afs_generation_append(generation, afs_bytes_of_array(first), afs_bytes_at(zeros, 0)),
			==, 0);
	for (struct afs_bytes change = afs_take_bytes(in); change.size; change = afs_take_bytes(in)) {
		struct afs_bytes payload = { zeros, afs_take_at_most(in, sizeof(zeros)) };
		uint64_t hash = afs_hash(change, afs_hash(payload, generation->salt + generation->size));
		uint64_t header[] = { GUINT64_TO_LE(change.size | payload.size << 32), GUINT64_TO_LE(hash) };
		struct iovec parts[] = { { header, sizeof(header) },
					 { (void *)change.data, change.size },
					 { (void *)zeros, payload.size } };

		g_assert_cmpint(
			afs_pwritev_all(generation->fd, parts, payload.size ? 3 : 2, generation->size), ==,
			0);
		generation->size += sizeof(header) + change.size + payload.size;
	}
}

/* For each file: four numbers that are added to fields of its header, and then its records. */
static void forge_journal(struct afs_decoder *in, struct afs_store *store)
{
	AFS_AUTO(afs_staging) *staging = NULL;
	AFS_AUTO_HEAD head = { 0 };
	struct afs_error err;

	g_assert_cmpint(afs_staging_open(fuzz_directory(), store, SESSION, &(struct afs_contention){ 0 },
					 &staging, &err),
			==, 0);
	g_assert_cmpint(afs_head_read_existing(store, SESSION, &head, &err), ==, 0);

	AFS_AUTO(afs_generation) *generation = afs_generation_first(staging->fd, 1, head.commit);

	for (int i = 0; i < FILES_MAX && !in->bad; i++) {
		AFS_AUTO(afs_generation) *file = generation;

		file->lineage.sequence += afs_take_varint(in);
		file->parent.sequence += afs_take_varint(in);
		file->parent_size += afs_take_varint(in);
		file->epoch += afs_take_varint(in);
		forge_records(in, file);
		generation = afs_generation_next(file);
	}
}

FUZZ_TARGET(journal)
{
	AFS_AUTO(afs_store) *store = open_store();
	struct afs_workspace *first = open_workspace(store);
	struct afs_error err;

	g_assert_cmpint(afs_workspace_close(first, &err), ==, 0);
	afs_workspace_free(first);
	forge_journal(&(struct afs_decoder){ .rest = input }, store);

	AFS_AUTO(afs_workspace) *ws = open_workspace(store);

	if (ws)
		use_session(store, ws);
}

static void set_note(struct afs_workspace *ws, const char *name, struct afs_bytes value)
{
	value.size = MIN(value.size, AFS_NOTE_VALUE_MAX);
	g_assert_cmpint(afs_note_set(ws, &(struct afs_call){ .may_wait = true }, name, &value), ==, 0);
}

/* It is only a hint, so whatever it says, the session works and stays sound. */
FUZZ_TARGET(first_read)
{
	AFS_AUTO(afs_store) *store = open_store();
	AFS_AUTO(afs_workspace) *ws = open_workspace(store);
	struct afs_new_inode file = { .mode = S_IFREG, .data = afs_bytes_of_text("data") };
	struct afs_call call = { .may_wait = true };
	struct stat st;

	g_assert_cmpint(afs_create(ws, &call, AFS_ROOT_INO, "file", &file, &st), ==, 0);
	set_note(ws, AFS_NOTE_INHERITED "first-read", input);
	g_assert_cmpint(afs_workspace_sync(ws, &call), ==, 0);
	afs_warmup_start(ws);
	passes_fsck(store, true);
	use_session(store, ws);
}

FUZZ_TARGET(plain_record)
{
	AFS_AUTO(afs_store) *store = open_store();
	AFS_AUTO(afs_workspace) *ws = open_workspace(store);
	struct afs_call call = { .may_wait = true };
	struct afs_plain_record record, again;

	set_note(ws, AFS_PLAIN_NOTE "given", input);
	if (afs_plain_record_get(ws, &call, "given", &record) < 0)
		return;
	g_assert_cmpint(afs_plain_record_set(ws, &call, "copy", &record), ==, 0);
	g_assert_cmpint(afs_plain_record_get(ws, &call, "copy", &again), ==, 0);
	g_assert_cmpstr(again.etag, ==, record.etag);
	g_assert(again.has_stamp == record.has_stamp && again.stamp == record.stamp);
	g_assert_cmpmem(again.uploads, again.upload_count * sizeof(again.uploads[0]), record.uploads,
			record.upload_count * sizeof(record.uploads[0]));
}
