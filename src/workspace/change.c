#include "workspace/change.h"

#include "workspace/files.h"

enum item {
	ITEM_RECORD = 1,
	ITEM_WRITE,
	ITEM_HOLE,
	ITEM_USAGE
};

static void put_record(GByteArray *change, const struct afs_record *record)
{
	afs_put_varint(change, ITEM_RECORD);
	afs_record_put(change, record);
}

void afs_change_set(GByteArray *change, struct afs_bytes key, struct afs_bytes value)
{
	put_record(change, &(struct afs_record){ .key = key, .value = value });
}

void afs_change_delete(GByteArray *change, struct afs_bytes key)
{
	put_record(change, &(struct afs_record){ .key = key, .deleted = true });
}

static void put_range(GByteArray *change, enum item item, uint64_t ino, uint64_t start, uint64_t end)
{
	g_assert(start < end);
	afs_put_varint(change, item);
	afs_put_varint(change, ino);
	afs_put_varint(change, start);
	afs_put_varint(change, end);
}

void afs_change_write(GByteArray *change, uint64_t ino, uint64_t start, uint64_t end)
{
	put_range(change, ITEM_WRITE, ino, start, end);
}

void afs_change_hole(GByteArray *change, uint64_t ino, uint64_t start, uint64_t end)
{
	put_range(change, ITEM_HOLE, ino, start, end);
}

void afs_change_usage(GByteArray *change, const struct afs_usage *usage)
{
	afs_put_varint(change, ITEM_USAGE);
	afs_usage_put(change, usage);
}

static struct afs_range take_range(struct afs_decoder *in, uint64_t position)
{
	struct afs_range range = { .position = position };

	range.ino = afs_take_at_most(in, AFS_INO_LIMIT - 1);
	range.start = afs_take_varint(in);
	range.end = afs_take_at_most(in, AFS_FILE_SIZE_MAX);
	in->bad |= range.start >= range.end;
	return range;
}

/* Only checks when changes is NULL. Advances *position over the payload that the item takes. */
static void take_item(struct afs_decoder *in, uint64_t *position, struct afs_changes *changes)
{
	uint64_t item = afs_take_varint(in);

	if (item == ITEM_RECORD) {
		struct afs_record record = afs_record_take(in);

		if (changes)
			afs_table_set(changes->records, &record);
	} else if (item == ITEM_WRITE || item == ITEM_HOLE) {
		struct afs_range range = take_range(in, item == ITEM_HOLE ? AFS_HOLE : *position);

		if (item == ITEM_WRITE)
			in->bad |= __builtin_add_overflow(*position, range.end - range.start, position);
		if (changes)
			afs_ranges_set(changes->ranges, &range);
	} else if (item == ITEM_USAGE) {
		struct afs_usage usage = afs_usage_take(in);

		if (changes)
			changes->usage = usage;
	} else {
		in->bad = true;
	}
}

bool afs_change_is_valid(struct afs_bytes change, uint64_t payload_size)
{
	struct afs_decoder in = { .rest = change };
	uint64_t taken = 0;

	while (!in.bad && in.rest.size)
		take_item(&in, &taken, NULL);
	return !in.bad && taken == payload_size;
}

void afs_change_apply(struct afs_bytes change, uint64_t payload_position, struct afs_changes *changes)
{
	struct afs_decoder in = { .rest = change };

	while (in.rest.size) {
		take_item(&in, &payload_position, changes);
		g_assert(!in.bad);
	}
}
