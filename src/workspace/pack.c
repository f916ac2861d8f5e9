#include "workspace/pack.h"

static const uint8_t pack_header[AFS_PACK_HEADER_SIZE] = { 'A', 'F', 'S', 'P', AFS_FORMAT_VERSION, 0, 0, 0 };

struct afs_pack *afs_pack_new(const struct afs_uplink *uplink)
{
	struct afs_pack *pack = g_new0(struct afs_pack, 1);

	pack->uplink = uplink;
	pack->object = (struct afs_ref){ .kind = AFS_OBJECT_PACK, .number = uplink->epoch };
	g_strlcpy(pack->object.owner, uplink->session, sizeof(pack->object.owner));
	pack->bytes = g_byte_array_new();
	pack->pages = g_array_new(FALSE, FALSE, sizeof(struct afs_ref));
	return pack;
}

struct afs_pack *afs_pack_new_in_entry(const struct afs_uplink *uplink, uint64_t number, struct afs_id id,
				       size_t header_size)
{
	struct afs_pack *pack = afs_pack_new(uplink);

	pack->object.kind = AFS_OBJECT_ENTRY;
	pack->object.number = number;
	pack->object.id = id;
	g_byte_array_set_size(pack->bytes, (guint)header_size);
	return pack;
}

void afs_pack_free(struct afs_pack *pack)
{
	if (!pack)
		return;
	if (pack->bytes)
		g_byte_array_unref(pack->bytes);
	g_array_unref(pack->pages);
	g_free(pack);
}

int afs_pack_flush(struct afs_pack *pack, struct afs_error *err)
{
	const struct afs_uplink *uplink = pack->uplink;
	struct afs_bytes bytes = afs_bytes_of_array(pack->bytes);

	if (pack->object.kind == AFS_OBJECT_ENTRY || !bytes.size)
		return 0;

	g_autofree char *key = afs_ref_key(&pack->object);

	/* The key is random and the bytes are fixed, so a repeated or late upload is harmless. */
	for (unsigned attempts = 1;
	     afs_store_put(uplink->reader->store, key, bytes, &(struct afs_put){ 0 }, NULL, err) < 0;
	     attempts++)
		if (!uplink->failed || !uplink->failed(uplink->arg, err, attempts))
			return afs_error_result(err);
	if (uplink->uploaded)
		uplink->uploaded(uplink->arg);

	if (pack->pages->len)
		afs_reader_keep_pages(uplink->reader, (struct afs_ref *)pack->pages->data, pack->pages->len,
				      bytes, 0);
	else if (pack->bulk_bytes > bytes.size - bytes.size / 16 && bytes.size >= AFS_REQUEST_BYTES)
		afs_cache_write_bulk(uplink->reader->cache, key, 0, bytes);
	else
		afs_cache_write_range(uplink->reader->cache, key, 0, bytes);
	pack->bulk_bytes = 0;
	g_array_set_size(pack->pages, 0);
	g_byte_array_set_size(pack->bytes, 0);
	return 0;
}

int afs_pack_add_data(struct afs_pack *pack, struct afs_bytes frame, struct afs_ref *ret,
		      struct afs_error *err)
{
	g_assert(frame.size > 0 && frame.size <= AFS_FRAME_MAX);
	if (pack->bytes->len + frame.size > AFS_PACK_BYTES && afs_pack_flush(pack, err) < 0)
		return afs_error_result(err);
	if (!pack->bytes->len) {
		pack->object.id = afs_id_new();
		g_byte_array_set_size(g_byte_array_set_size(pack->bytes, (guint)pack->expected_bytes), 0);
		afs_put_raw(pack->bytes, pack_header, sizeof(pack_header));
	}

	struct afs_ref ref = pack->object;

	ref.offset = pack->bytes->len;
	ref.size = (uint32_t)frame.size;
	ref.codec = AFS_CODEC_NONE;
	if (pack->incompressible && !afs_looks_compressible(frame))
		afs_put_raw(pack->bytes, frame.data, frame.size);
	else
		ref.codec = afs_compress(frame, pack->bytes);
	pack->incompressible = ref.codec == AFS_CODEC_NONE;
	ref.stored_size = pack->bytes->len - ref.offset;
	ref.hash = afs_hash(afs_bytes_at(pack->bytes->data + ref.offset, ref.stored_size), 0);
	*ret = ref;
	return 0;
}

int afs_pack_add_page(struct afs_pack *pack, struct afs_bytes page, struct afs_ref *ret,
		      struct afs_error *err)
{
	if (afs_pack_add_data(pack, page, ret, err) < 0)
		return afs_error_result(err);
	g_array_append_vals(pack->pages, ret, 1);
	return 0;
}
