#include "shared/object.h"

#include "base/io.h"
#include "base/parallel.h"

#define PIECE_BYTES (8 * AFS_MIB)
#define DOWNLOADERS 4

int afs_object_look(struct afs_store *store, const char *path, struct afs_object_info *ret,
		    struct afs_error *err)
{
	int rc = afs_store_head(store, path, ret, err);

	if (rc == -ENOENT)
		*ret = (struct afs_object_info){ 0 };
	return rc == -ENOENT ? 0 : rc;
}

int afs_object_sight(struct afs_store *store, const char *path, struct afs_sighting *sighting,
		     struct afs_error *err)
{
	afs_sighting_clear(sighting);
	if (!sighting->wanted_bytes)
		return afs_object_look(store, path, &sighting->info, err);

	int rc = afs_store_get(store, path, &(struct afs_get){ .length = sighting->wanted_bytes },
			       &sighting->start, &sighting->info, err);

	return rc == -ENOENT ? 0 : rc;
}

void afs_sighting_clear(struct afs_sighting *sighting)
{
	g_clear_pointer(&sighting->start, g_bytes_unref);
	sighting->info = (struct afs_object_info){ 0 };
}

int afs_object_read(struct afs_store *store, const char *path, const struct afs_object_info *version,
		    uint64_t start, uint64_t end, GBytes **ret, struct afs_error *err)
{
	g_autoptr(GBytes) bytes = NULL;
	struct afs_object_info info;
	int rc = afs_store_get(store, path, &(struct afs_get){ start, end - start, version->etag }, &bytes,
			       &info, err);

	if (rc < 0 && rc != -ESTALE && rc != -ENOENT && rc != -ERANGE)
		return rc;
	/* The reply is checked too, for servers that ignore If-Match. */
	if (rc < 0 || !g_str_equal(info.etag, version->etag) || info.size != version->size ||
	    g_bytes_get_size(bytes) != end - start)
		return afs_fail(err, ESTALE, "another client has replaced or removed %s", path);
	*ret = g_steal_pointer(&bytes);
	return 0;
}

struct pieces {
	struct afs_store *store;
	const char *path;
	const struct afs_object_info *version;
	int fd;
};

static int get_piece(const struct pieces *pieces, size_t index, GBytes **ret, struct afs_error *err)
{
	return afs_object_read(pieces->store, pieces->path, pieces->version, index * PIECE_BYTES,
			       MIN((index + 1) * PIECE_BYTES, pieces->version->size), ret, err);
}

static int for_each_piece(struct pieces pieces, afs_task task, struct afs_error *err)
{
	size_t count = (pieces.version->size + PIECE_BYTES - 1) / PIECE_BYTES;

	return count ? afs_parallel(count, DOWNLOADERS, task, &pieces, err) : 0;
}

static int download_piece(void *arg, size_t index, struct afs_error *err)
{
	const struct pieces *pieces = arg;
	g_autoptr(GBytes) piece = NULL;

	if (get_piece(pieces, index, &piece, err) < 0)
		return afs_error_result(err);
	if (afs_pwrite_all(pieces->fd, afs_bytes_of(piece), index * PIECE_BYTES) < 0)
		return afs_fail_errno(err, "copy %s to the state directory", pieces->path);
	return 0;
}

int afs_object_download(struct afs_store *store, const char *path, const struct afs_object_info *version,
			int fd, struct afs_error *err)
{
	return for_each_piece((struct pieces){ store, path, version, fd }, download_piece, err);
}

static int compare_piece(void *arg, size_t index, struct afs_error *err)
{
	const struct pieces *pieces = arg;
	g_autoptr(GBytes) piece = NULL;

	if (get_piece(pieces, index, &piece, err) < 0)
		return afs_error_result(err);

	size_t size = g_bytes_get_size(piece);
	g_autofree void *ours = g_malloc(size);

	if (afs_pread_all(pieces->fd, ours, size, index * PIECE_BYTES) < 0)
		return afs_fail_errno(err, "read the draft of %s", pieces->path);
	if (afs_bytes_compare(afs_bytes_of(piece), afs_bytes_at(ours, size)) != 0)
		return afs_fail(err, ESTALE, "another client has replaced %s", pieces->path);
	return 0;
}

int afs_object_compare(struct afs_store *store, const char *path, const struct afs_object_info *version,
		       int fd, struct afs_error *err)
{
	return for_each_piece((struct pieces){ store, path, version, fd }, compare_piece, err);
}
