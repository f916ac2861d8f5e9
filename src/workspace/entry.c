#include "workspace/entry.h"

#include "workspace/files.h"

#define MANIFEST_MAX (16 * AFS_MIB)
#define LIST_MAX 20000
#define KIND_YIELDS 0x80

struct header {
	char magic[4];
	uint16_t version;
	uint8_t kind, codec;
	uint64_t number;
	struct afs_id id;
	uint64_t epoch, incarnation;
	int64_t time_ms;
	uint64_t base_number;
	struct afs_id base_id;
	uint32_t manifest_stored_size, manifest_size;
	uint64_t hash; /* of the fields above, seeded with the stored manifest's */
};

G_STATIC_ASSERT(sizeof(struct header) == AFS_ENTRY_HEADER_SIZE);

static const char magic[4] = { 'A', 'F', 'S', 'L' };

enum field {
	FIELD_USAGE = 1,
	FIELD_ROOT,
	FIELD_DELTA,
	FIELD_LINEAGE,
	FIELD_LOOSE,
	FIELD_RETAINED,
	FIELD_SNAPSHOT,
	FIELD_ORIGIN,
	FIELD_KEPT,
};

void afs_state_assign(struct afs_state *to, const struct afs_state *from)
{
	struct afs_page *old_delta = to->delta;

	*to = *from;
	afs_page_ref(to->delta);
	afs_page_unref(old_delta);
}

void afs_state_set_delta(struct afs_state *state, const GByteArray *content)
{
	g_autoptr(GBytes) bytes = g_bytes_new(content->data, content->len);

	afs_page_unref(state->delta);
	state->delta = afs_page_parse(bytes);
	g_assert(state->delta);
	if (!state->delta->count)
		g_clear_pointer(&state->delta, afs_page_unref);
}

void afs_entry_copy_files(struct afs_entry *to, const struct afs_entry *from)
{
	afs_state_assign(&to->state, &from->state);
	to->lineage = from->lineage;
	to->loose_entries = from->loose_entries;
	to->loose_bytes = from->loose_bytes;
}

struct afs_entry *afs_entry_new(const struct afs_entry *from)
{
	struct afs_entry *entry = g_atomic_rc_box_new0(struct afs_entry);

	if (from)
		*entry = *from;
	else
		entry->state.usage.next_ino = AFS_ROOT_INO;
	afs_page_ref(entry->state.delta);
	entry->retained =
		from ? g_array_copy(from->retained) : g_array_new(FALSE, FALSE, sizeof(struct afs_retained));
	entry->snapshots =
		from ? g_array_copy(from->snapshots) : g_array_new(FALSE, FALSE, sizeof(struct afs_snapshot));
	return entry;
}

struct afs_entry *afs_entry_ref(struct afs_entry *entry)
{
	return g_atomic_rc_box_acquire(entry);
}

static void entry_clear(void *arg)
{
	struct afs_entry *entry = arg;

	afs_page_unref(entry->state.delta);
	g_array_unref(entry->retained);
	g_array_unref(entry->snapshots);
}

void afs_entry_unref(struct afs_entry *entry)
{
	if (entry)
		g_atomic_rc_box_release_full(entry, entry_clear);
}

static void put_numbered_id(GByteArray *out, uint64_t number, struct afs_id id)
{
	afs_put_varint(out, number);
	afs_put_raw(out, &id, sizeof(id));
}

static void take_numbered_id(struct afs_decoder *in, uint64_t *number, struct afs_id *id)
{
	*number = afs_take_at_most(in, INT64_MAX);
	afs_take_raw(in, id, sizeof(*id));
}

/* Moves value into out, as a field. */
static void end_field(GByteArray *out, enum field field, GByteArray *value)
{
	afs_put_varint(out, field);
	afs_put_bytes(out, afs_bytes_of_array(value));
	g_byte_array_set_size(value, 0);
}

static void put_history(GByteArray *out, GByteArray *value, const struct afs_entry *entry)
{
	for (guint i = 0; i < entry->retained->len; i++) {
		const struct afs_retained *item = &g_array_index(entry->retained, struct afs_retained, i);

		put_numbered_id(value, item->commit.number, item->commit.id);
		put_numbered_id(value, item->lineage.sequence, item->lineage.journal);
		afs_put_varint(value, (uint64_t)item->time_ms);
		afs_put_varint(value, (uint64_t)item->displaced_ms);
		afs_put_text(value, item->label);
		end_field(out, FIELD_RETAINED, value);
	}
	for (guint i = 0; i < entry->snapshots->len; i++) {
		const struct afs_snapshot *snapshot =
			&g_array_index(entry->snapshots, struct afs_snapshot, i);

		afs_put_text(value, snapshot->name);
		afs_put_varint(value, snapshot->commit);
		end_field(out, FIELD_SNAPSHOT, value);
	}
	if (*entry->origin.session) {
		afs_put_text(value, entry->origin.session);
		put_numbered_id(value, entry->origin.commit.number, entry->origin.commit.id);
		afs_put_varint(value, entry->origin.pin_epoch);
		end_field(out, FIELD_ORIGIN, value);
	}
	if (entry->kept)
		end_field(out, FIELD_KEPT, value);
}

static void put_manifest(GByteArray *out, const struct afs_entry *entry)
{
	g_autoptr(GByteArray) value = g_byte_array_new();
	struct afs_value root;

	afs_usage_put(value, &entry->state.usage);
	end_field(out, FIELD_USAGE, value);
	if (afs_state_has_root(&entry->state)) {
		afs_put_raw(value, root.data,
			    (size_t)(afs_ref_store(root.data, &entry->state.root) - root.data));
		end_field(out, FIELD_ROOT, value);
	}
	if (entry->state.delta) {
		afs_put_varint(out, FIELD_DELTA);
		afs_put_bytes(out, afs_bytes_of(entry->state.delta->content));
	}
	put_numbered_id(value, entry->lineage.sequence, entry->lineage.journal);
	end_field(out, FIELD_LINEAGE, value);
	afs_put_varint(value, entry->loose_entries);
	afs_put_varint(value, entry->loose_bytes);
	end_field(out, FIELD_LOOSE, value);
	put_history(out, value, entry);
}

static uint64_t header_hash(const struct header *header, struct afs_bytes stored_manifest)
{
	return GUINT64_TO_LE(
		afs_hash(afs_bytes_at(header, offsetof(struct header, hash)), afs_hash(stored_manifest, 0)));
}

GBytes *afs_entry_encode(const struct afs_entry *entry, GByteArray *frames)
{
	GByteArray *out = frames ? frames : g_byte_array_set_size(g_byte_array_new(), AFS_ENTRY_HEADER_SIZE);
	g_autoptr(GByteArray) manifest = g_byte_array_new();
	guint start = out->len;
	struct header header = {
		.version = GUINT16_TO_LE(AFS_FORMAT_VERSION),
		.kind = (uint8_t)(entry->kind | (entry->yields ? KIND_YIELDS : 0)),
		.number = GUINT64_TO_LE(entry->self.number),
		.id = entry->self.id,
		.epoch = GUINT64_TO_LE(entry->epoch),
		.incarnation = GUINT64_TO_LE(entry->incarnation),
		.time_ms = GINT64_TO_LE(entry->time_ms),
		.base_number = GUINT64_TO_LE(entry->base.number),
		.base_id = entry->base.id,
	};

	memcpy(header.magic, magic, sizeof(magic));
	if (afs_entry_has_manifest(entry)) {
		put_manifest(manifest, entry);
		g_assert(manifest->len <= MANIFEST_MAX);
		header.codec = (uint8_t)afs_compress(afs_bytes_of_array(manifest), out);
	}
	header.manifest_size = GUINT32_TO_LE(manifest->len);
	header.manifest_stored_size = GUINT32_TO_LE(out->len - start);
	header.hash = header_hash(&header, afs_bytes_at(out->data + start, out->len - start));
	memcpy(out->data, &header, sizeof(header));
	g_assert(out->len <= AFS_OBJECT_MAX);
	return g_byte_array_free_to_bytes(out);
}

static void take_retained(struct afs_decoder *in, struct afs_entry *entry)
{
	GArray *list = entry->retained;
	struct afs_retained item = { 0 };

	take_numbered_id(in, &item.commit.number, &item.commit.id);
	take_numbered_id(in, &item.lineage.sequence, &item.lineage.journal);
	item.time_ms = (int64_t)afs_take_at_most(in, INT64_MAX);
	item.displaced_ms = (int64_t)afs_take_at_most(in, INT64_MAX);
	afs_take_text(in, item.label, sizeof(item.label));

	uint64_t previous =
		list->len ? g_array_index(list, struct afs_retained, list->len - 1).commit.number : 0;

	in->bad |= list->len >= LIST_MAX || item.commit.number <= previous ||
		   item.commit.number > entry->self.number;
	g_array_append_val(list, item);
}

static void take_snapshot(struct afs_decoder *in, struct afs_entry *entry)
{
	struct afs_snapshot snapshot = { 0 };

	afs_take_text(in, snapshot.name, sizeof(snapshot.name));
	snapshot.commit = afs_take_varint(in);
	in->bad |= entry->snapshots->len >= LIST_MAX;
	g_array_append_val(entry->snapshots, snapshot);
}

static void take_delta(struct afs_decoder *in, struct afs_state *state)
{
	struct afs_bytes bytes = afs_take_span(in, in->rest.size);
	g_autoptr(GBytes) content = g_bytes_new(bytes.data, bytes.size);

	afs_page_unref(state->delta);
	state->delta = afs_page_parse(content);
	in->bad |= !state->delta || state->delta->level > 0 || bytes.size > AFS_DELTA_MAX;
}

/* False for a field that this release does not know. */
static bool take_field(struct afs_decoder *in, uint64_t field, struct afs_entry *entry)
{
	switch (field) {
	case FIELD_USAGE:
		entry->state.usage = afs_usage_take(in);
		return true;
	case FIELD_ROOT:
		afs_ref_take(in, &entry->state.root);
		return true;
	case FIELD_DELTA:
		take_delta(in, &entry->state);
		return true;
	case FIELD_LINEAGE:
		take_numbered_id(in, &entry->lineage.sequence, &entry->lineage.journal);
		return true;
	case FIELD_LOOSE:
		entry->loose_entries = afs_take_varint(in);
		entry->loose_bytes = afs_take_varint(in);
		return true;
	case FIELD_RETAINED:
		take_retained(in, entry);
		return true;
	case FIELD_SNAPSHOT:
		take_snapshot(in, entry);
		return true;
	case FIELD_ORIGIN:
		afs_take_text(in, entry->origin.session, sizeof(entry->origin.session));
		take_numbered_id(in, &entry->origin.commit.number, &entry->origin.commit.id);
		entry->origin.pin_epoch = afs_take_varint(in);
		in->bad |= !afs_session_id_is_valid(entry->origin.session);
		return true;
	case FIELD_KEPT:
		entry->kept = true;
		return true;
	default:
		return false;
	}
}

static int fail_damaged(struct afs_error *err)
{
	return afs_fail(err, EBADMSG, "the entry is damaged");
}

static int fail_newer(struct afs_error *err)
{
	return afs_fail(err, EPROTONOSUPPORT, "the entry was written by a later agentfs: upgrade this one");
}

static int take_manifest(GBytes *manifest, struct afs_entry *entry, struct afs_error *err)
{
	struct afs_decoder in = { .rest = afs_bytes_of(manifest) };

	while (in.rest.size) {
		uint64_t field = afs_take_varint(&in);
		struct afs_decoder value = { .rest = afs_take_bytes(&in) };

		if (!in.bad && !take_field(&value, field, entry))
			return fail_newer(err);
		if (in.bad || !afs_decoded_whole(&value))
			return fail_damaged(err);
	}
	return entry->retained->len && entry->state.usage.next_ino > AFS_ROOT_INO ? 0 : fail_damaged(err);
}

static bool take_header(const struct header *header, struct afs_entry *entry)
{
	entry->kind = header->kind & ~KIND_YIELDS;
	entry->yields = header->kind & KIND_YIELDS;
	entry->self = (struct afs_commit_id){ GUINT64_FROM_LE(header->number), header->id };
	entry->epoch = GUINT64_FROM_LE(header->epoch);
	entry->incarnation = GUINT64_FROM_LE(header->incarnation);
	entry->time_ms = GINT64_FROM_LE(header->time_ms);
	entry->base = (struct afs_commit_id){ GUINT64_FROM_LE(header->base_number), header->base_id };
	return entry->kind >= AFS_ENTRY_OPENING && entry->kind <= AFS_ENTRY_TOMBSTONE &&
	       entry->self.number < INT64_MAX && entry->epoch <= entry->self.number &&
	       entry->incarnation <= entry->epoch && entry->base.number < entry->self.number &&
	       entry->time_ms >= 0;
}

int afs_entry_decode(GBytes *stored, struct afs_entry **ret, struct afs_error *err)
{
	struct afs_decoder in = { .rest = afs_bytes_of(stored) };
	struct header header;

	afs_take_raw(&in, &header, sizeof(header));
	if (memcmp(header.magic, magic, sizeof(magic)) != 0)
		return fail_damaged(err);
	if (GUINT16_FROM_LE(header.version) > AFS_FORMAT_VERSION)
		return fail_newer(err);

	size_t stored_size = GUINT32_FROM_LE(header.manifest_stored_size),
	       size = GUINT32_FROM_LE(header.manifest_size);

	if (stored_size > in.rest.size || size > MANIFEST_MAX)
		return fail_damaged(err);

	g_autoptr(GBytes) packed =
		g_bytes_new_from_bytes(stored, g_bytes_get_size(stored) - stored_size, stored_size);
	AFS_AUTO(afs_entry) *entry = afs_entry_new(NULL);

	if (header_hash(&header, afs_bytes_of(packed)) != header.hash || !take_header(&header, entry))
		return fail_damaged(err);
	if (afs_entry_has_manifest(entry)) {
		g_autoptr(GBytes) manifest = afs_decompress(packed, header.codec, size);

		if ((manifest ? take_manifest(manifest, entry, err) : fail_damaged(err)) < 0)
			return afs_error_result(err);
	}
	*ret = g_steal_pointer(&entry);
	return 0;
}
