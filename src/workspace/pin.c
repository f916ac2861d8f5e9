#include "workspace/pin.h"

struct body {
	char magic[4];
	uint32_t version;
	uint64_t number;
	struct afs_id id;
	uint64_t hash; /* of the fields above */
};

static struct body body_of(struct afs_commit_id commit)
{
	struct body body = { { 'A', 'F', 'S', 'N' },
			     GUINT32_TO_LE(AFS_FORMAT_VERSION),
			     GUINT64_TO_LE(commit.number),
			     commit.id,
			     0 };

	body.hash = GUINT64_TO_LE(afs_hash(afs_bytes_at(&body, offsetof(struct body, hash)), 0));
	return body;
}

int afs_pin_write(struct afs_store *store, const struct afs_origin *origin, const char *child,
		  struct afs_error *err)
{
	g_autofree char *key = afs_pin_key(origin->session, child, origin->pin_epoch);
	struct body body = body_of(origin->commit);

	return afs_store_put(store, key, afs_bytes_at(&body, sizeof(body)), &(struct afs_put){ 0 }, NULL,
			     err);
}

int afs_pin_remove(struct afs_store *store, const struct afs_origin *origin, const char *child,
		   struct afs_error *err)
{
	g_autofree char *key = afs_pin_key(origin->session, child, origin->pin_epoch);

	return afs_store_remove_key(store, key, err);
}

bool afs_pin_parse(struct afs_bytes body, struct afs_commit_id *ret)
{
	struct afs_decoder in = { .rest = body };
	struct body stored;

	afs_take_raw(&in, &stored, sizeof(stored));

	struct afs_commit_id commit = { GUINT64_FROM_LE(stored.number), stored.id };
	struct body expected = body_of(commit);

	if (!afs_decoded_whole(&in) || memcmp(&stored, &expected, sizeof(stored)) != 0)
		return false;
	*ret = commit;
	return true;
}
