/* The parsers of src/workspace, one at a time. What one accepts must survive being written again. */
#include "fuzz.h"
#include "workspace/history.h"
#include "workspace/lease.h"
#include "workspace/marks.h"
#include "workspace/pin.h"

/* Offsets in an entry's header. */
enum {
	ENTRY_CODEC = 7,
	ENTRY_STORED_SIZE = 80,
	ENTRY_SIZE = 84,
	ENTRY_HASH = 88,
};

static void check_entry(GBytes *stored)
{
	AFS_AUTO(afs_entry) *entry = NULL;
	AFS_AUTO(afs_entry) *again = NULL;
	struct afs_error err;

	if (afs_entry_decode(stored, &entry, &err) < 0)
		return;

	g_autoptr(GBytes) first = afs_entry_encode(entry, NULL);

	g_assert_cmpint(afs_entry_decode(first, &again, &err), ==, 0);

	g_autoptr(GBytes) second = afs_entry_encode(again, NULL);

	g_assert(g_bytes_equal(first, second));
	g_assert(!afs_entry_has_manifest(entry) || afs_history_newest(entry));
	afs_history_find(entry, "base");
}

/* A header and a manifest: first as they are, then with the sizes and checksum made right. */
FUZZ_TARGET(entry)
{
	g_autoptr(GBytes) as_given = g_bytes_new(input.data, input.size);

	check_entry(as_given);
	if (input.size < AFS_ENTRY_HEADER_SIZE)
		return;

	uint8_t *data = g_memdup2(input.data, input.size);
	g_autoptr(GBytes) sealed = g_bytes_new_take(data, input.size);
	struct afs_bytes manifest = { data + AFS_ENTRY_HEADER_SIZE, input.size - AFS_ENTRY_HEADER_SIZE };
	uint32_t size = GUINT32_TO_LE(manifest.size);

	memcpy(data + ENTRY_STORED_SIZE, &size, sizeof(size));
	if (data[ENTRY_CODEC] == AFS_CODEC_NONE)
		memcpy(data + ENTRY_SIZE, &size, sizeof(size));

	uint64_t hash = GUINT64_TO_LE(afs_hash(afs_bytes_at(data, ENTRY_HASH), afs_hash(manifest, 0)));

	memcpy(data + ENTRY_HASH, &hash, sizeof(hash));
	check_entry(sealed);
}

FUZZ_TARGET(page)
{
	g_autoptr(GBytes) content = g_bytes_new(input.data, input.size);
	AFS_AUTO(afs_page) *page = afs_page_parse(content);

	for (uint32_t i = 0; page && i < page->count; i++) {
		struct afs_bytes key = afs_page_record(page, i).key;
		struct afs_ref child;

		g_assert_cmpuint(afs_page_seek(page, key), ==, i);
		g_assert_cmpuint(afs_page_route(page, key), ==, i);
		if (page->level) {
			afs_page_child(page, i, &child);
			g_assert(afs_session_id_is_valid(child.owner));
		}
	}
}

/* Records, each read as every kind of value. */
FUZZ_TARGET(value)
{
	struct afs_decoder in = { .rest = input };

	for (struct afs_record r = afs_record_take(&in); !in.bad; r = afs_record_take(&in)) {
		struct afs_extent extent;
		struct afs_inode inode;
		struct afs_value room;
		struct afs_link link;

		if (afs_inode_decode(1, r.value, &inode))
			g_assert(afs_inode_decode(1, afs_inode_encode(&inode, &room), &inode));
		if (afs_name_decode(r.key, r.value, &link))
			g_assert(afs_name_decode(r.key, afs_name_encode(&link, &room), &link));
		if (afs_listing_decode(r.key, r.value, &link))
			g_assert(afs_listing_decode(r.key, afs_listing_encode(&link, &room), &link));
		if (afs_extent_decode(r.key, r.value, &extent))
			g_assert(afs_extent_decode(r.key, afs_extent_encode(&extent, &room), &extent));
	}
}

/* A reference, and then the frame that it names. */
FUZZ_TARGET(reference)
{
	struct afs_decoder in = { .rest = input };
	uint8_t room[AFS_REF_ENCODED_MAX];
	struct afs_ref ref;

	afs_ref_take(&in, &ref);
	if (in.bad)
		return;

	g_autofree char *key = afs_ref_key(&ref);
	g_autoptr(GBytes) stored = g_bytes_new(in.rest.data, in.rest.size);

	g_assert(!strstr(key, "/../") && !strstr(key, "//"));
	g_assert(afs_ref_store(room, &ref) <= room + sizeof(room));
	ref.stored_size = (uint32_t)in.rest.size;
	ref.hash = afs_hash(in.rest, 0);

	g_autoptr(GBytes) frame = ref.stored_size ? afs_frame_open(&ref, stored) : NULL;

	g_assert(!frame || g_bytes_get_size(frame) == ref.size);
}

FUZZ_TARGET(pin)
{
	g_autofree uint8_t *data = g_memdup2(input.data, input.size);
	struct afs_commit_id commit;
	uint64_t hash;

	afs_pin_parse(input, &commit);
	if (input.size < sizeof(hash))
		return;
	hash = GUINT64_TO_LE(afs_hash(afs_bytes_at(data, input.size - sizeof(hash)), 0));
	memcpy(data + input.size - sizeof(hash), &hash, sizeof(hash));
	if (afs_pin_parse(afs_bytes_at(data, input.size), &commit))
		g_assert(memmem(data, input.size, &commit.id, sizeof(commit.id)));
}

FUZZ_TARGET(lease)
{
	struct afs_lease lease;

	afs_lease_parse(input, &lease);
	g_assert(lease.epoch <= INT64_MAX && strlen(lease.holder) < sizeof(lease.holder));
}

/* A key that anyone may have put in the bucket. */
FUZZ_TARGET(key)
{
	g_autofree char *key = g_strndup((const char *)input.data, input.size);
	char session[AFS_SESSION_ID_MAX + 1];
	enum afs_mark mark;
	uint64_t number;
	struct afs_id id;

	if (afs_log_key_parse(key, &number)) {
		g_autofree char *again = afs_log_key("s", number);

		g_assert_cmpstr(strrchr(again, '/'), ==, strrchr(key, '/'));
	}
	if (afs_pack_key_parse(key, &number, &id)) {
		g_autofree char *again = afs_pack_key("s", number, id);

		g_assert_cmpstr(strrchr(again, '-'), ==, strrchr(key, '-'));
	}
	if (afs_mark_key_parse(key, session, &mark)) {
		g_autofree char *again = afs_mark_key(session, mark);

		g_assert_cmpstr(again, ==, key);
	}
}
