/* The one hash that we store. It detects damage, and is no defence against forgery. */
#pragma once

#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* the same hash, from the widest instructions that the processor has */
#endif

#include "base/bytes.h"

static inline uint64_t afs_hash(struct afs_bytes bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}
