/* Turns pieces of files into frames and extents, compressing and uploading in parallel. */
#pragma once

#include "workspace/generation.h"
#include "workspace/pack.h"

/* Bytes of a file: staged in the journal or, when `stored` is set, in a frame that is being rewritten. */
struct afs_piece {
	struct afs_range range; /* position is in the journal, or in the frame */
	const struct afs_ref *stored;
	uint64_t directory; /* neighbours in a directory become neighbours in a pack */
};

struct afs_packing {
	const struct afs_uplink *uplink;
	const struct afs_generation *generation; /* may be NULL if every piece is stored */
	GArray *pieces;                          /* which do not overlap; they get sorted */
	struct afs_pack *entry;                  /* takes the frames; NULL to upload packs */
	struct afs_table *extents;               /* receives their records */
};

/* On success every pack is in the store. */
int afs_pack_pieces(const struct afs_packing *packing, struct afs_error *err);
