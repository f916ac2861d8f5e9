#include "workspace/frame.h"

#include <zstd.h>

#define ZSTD_LEVEL 1
#define SAMPLE_BYTES 4096

uint8_t *afs_ref_store(uint8_t *at, const struct afs_ref *ref)
{
	uint64_t hash = GUINT64_TO_LE(ref->hash);
	size_t owner_size = strlen(ref->owner);

	at = mempcpy(afs_store_varint(at, owner_size), ref->owner, owner_size);
	at = afs_store_varint(at, ref->kind);
	at = afs_store_varint(at, ref->number);
	at = mempcpy(at, &ref->id, sizeof(ref->id));
	at = afs_store_varint(at, ref->offset);
	at = afs_store_varint(at, ref->stored_size);
	at = afs_store_varint(at, ref->codec);
	at = afs_store_varint(at, ref->size);
	return mempcpy(at, &hash, sizeof(hash));
}

void afs_ref_take(struct afs_decoder *in, struct afs_ref *ret)
{
	afs_take_text(in, ret->owner, sizeof(ret->owner));
	ret->kind = (uint8_t)afs_take_at_most(in, AFS_OBJECT_ENTRY);
	ret->number = afs_take_varint(in);
	afs_take_raw(in, &ret->id, sizeof(ret->id));
	ret->offset = (uint32_t)afs_take_at_most(in, AFS_OBJECT_MAX);
	ret->stored_size = (uint32_t)afs_take_at_most(in, AFS_FRAME_MAX);
	ret->codec = (uint8_t)afs_take_at_most(in, AFS_CODEC_ZSTD);
	ret->size = (uint32_t)afs_take_at_most(in, AFS_FRAME_MAX);
	ret->hash = afs_take_u64(in);
	in->bad |= !ret->stored_size || !afs_session_id_is_valid(ret->owner);
}

char *afs_ref_key(const struct afs_ref *ref)
{
	return ref->kind == AFS_OBJECT_PACK ? afs_pack_key(ref->owner, ref->number, ref->id)
					    : afs_log_key(ref->owner, ref->number);
}

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

/* The compressed size, or 0 if plain does not shrink by a thirty-second. out has room for plain. */
static size_t shrink(struct afs_bytes plain, void *out)
{
	static GPrivate context = G_PRIVATE_INIT(free_compressor);

	if (!g_private_get(&context))
		g_private_set(&context, ZSTD_createCCtx());

	size_t size = ZSTD_compressCCtx(g_private_get(&context), out, plain.size - plain.size / 32,
					plain.data, plain.size, ZSTD_LEVEL);

	return ZSTD_isError(size) ? 0 : size;
}

enum afs_codec afs_compress(struct afs_bytes plain, GByteArray *out)
{
	guint start = out->len;

	g_byte_array_set_size(out, start + (guint)plain.size);

	size_t size = shrink(plain, out->data + start);

	g_byte_array_set_size(out, start + (guint)size);
	if (size)
		return AFS_CODEC_ZSTD;
	afs_put_raw(out, plain.data, plain.size);
	return AFS_CODEC_NONE;
}

bool afs_looks_compressible(struct afs_bytes plain)
{
	uint8_t out[SAMPLE_BYTES];

	return plain.size < 2 * sizeof(out) ||
	       shrink(afs_bytes_at(plain.data + plain.size / 2, sizeof(out)), out);
}

GBytes *afs_decompress(GBytes *stored, unsigned codec, size_t size)
{
	static GPrivate context = G_PRIVATE_INIT(free_decompressor);
	struct afs_bytes in = afs_bytes_of(stored);

	if (codec != AFS_CODEC_ZSTD)
		return codec == AFS_CODEC_NONE && in.size == size ? g_bytes_ref(stored) : NULL;
	if (!g_private_get(&context))
		g_private_set(&context, ZSTD_createDCtx());

	g_autofree void *plain = g_malloc(size);

	if (ZSTD_decompressDCtx(g_private_get(&context), plain, size, in.data, in.size) != size)
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&plain), size);
}

GBytes *afs_frame_open(const struct afs_ref *ref, GBytes *stored)
{
	if (g_bytes_get_size(stored) != ref->stored_size || afs_hash(afs_bytes_of(stored), 0) != ref->hash)
		return NULL;
	return afs_decompress(stored, ref->codec, ref->size);
}
