/* A frame is the unit of compression and of checking: file data or one tree page, somewhere in an object. */
#pragma once

#include "base/hash.h"
#include "workspace/codec.h"
#include "workspace/layout.h"
#include "workspace/session_id.h"

#define AFS_FRAME_MAX AFS_MIB
#define AFS_OBJECT_MAX (64 * AFS_MIB)

enum afs_codec {
	AFS_CODEC_NONE,
	AFS_CODEC_ZSTD
};
enum afs_object_kind {
	AFS_OBJECT_PACK,
	AFS_OBJECT_ENTRY
};

struct afs_ref {
	struct afs_id id; /* of the object */
	uint64_t number;  /* a pack's epoch, or an entry's number */
	uint64_t hash;    /* of the frame as stored */
	uint32_t offset, stored_size, size;
	uint8_t kind, codec;
	char owner[AFS_SESSION_ID_MAX + 1];
};

#define AFS_REF_ENCODED_MAX (AFS_SESSION_ID_MAX + 64)

/* Returns the end of what it wrote. */
uint8_t *afs_ref_store(uint8_t *at, const struct afs_ref *ref);
void afs_ref_take(struct afs_decoder *in, struct afs_ref *ret);
/* The key of the object. The caller frees it. */
char *afs_ref_key(const struct afs_ref *ref);

/* Appends plain to out, compressed if that saves room, and says which it did. */
enum afs_codec afs_compress(struct afs_bytes plain, GByteArray *out);
/* A cheap guess from a sample. */
bool afs_looks_compressible(struct afs_bytes plain);
/* NULL unless stored holds exactly size bytes. */
GBytes *afs_decompress(GBytes *stored, unsigned codec, size_t size);

/* The content of the frame, or NULL if stored is not what ref names. */
GBytes *afs_frame_open(const struct afs_ref *ref, GBytes *stored);
