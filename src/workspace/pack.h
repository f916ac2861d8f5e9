/* Fills objects with frames: packs, which it uploads as they fill, or the front of one log entry. */
#pragma once

#include "workspace/reader.h"

#define AFS_PACK_BYTES (8 * AFS_MIB)
#define AFS_PACK_HEADER_SIZE 8

/* Where one commit's objects go. */
struct afs_uplink {
	struct afs_reader *reader; /* whose store and cache receive them */
	const char *session;
	uint64_t epoch;
	/* Both may be NULL, and are called from any thread. failed() says whether to try again, having
	 * paused. */
	void (*uploaded)(void *arg);
	bool (*failed)(void *arg, const struct afs_error *err, unsigned attempts);
	void *arg;
};

/* For one thread. */
struct afs_pack {
	const struct afs_uplink *uplink;
	struct afs_ref object; /* names the object being filled */
	GByteArray *bytes;
	size_t expected_bytes; /* room to make at once, which spares copies */
	GArray *pages;         /* references to the tree pages in it */
	size_t bulk_bytes;     /* of it that are frames of large files */
	bool incompressible;   /* the last frame was */
};

/* Borrows uplink. */
struct afs_pack *afs_pack_new(const struct afs_uplink *uplink);
/* Leaves header_size bytes of room. The caller takes pack->bytes and makes the entry of them. */
struct afs_pack *afs_pack_new_in_entry(const struct afs_uplink *uplink, uint64_t number, struct afs_id id,
				       size_t header_size);
void afs_pack_free(struct afs_pack *pack);
AFS_DEFINE_AUTO(afs_pack, afs_pack_free)

/* The reference is good only once afs_pack_flush() has succeeded. */
int afs_pack_add_data(struct afs_pack *pack, struct afs_bytes frame, struct afs_ref *ret,
		      struct afs_error *err);
int afs_pack_add_page(struct afs_pack *pack, struct afs_bytes page, struct afs_ref *ret,
		      struct afs_error *err);
int afs_pack_flush(struct afs_pack *pack, struct afs_error *err);
