/* Reads the plain objects of a store. They have no modes or links, and their time is their upload's. */
#include "transfer/objects.h"
#include "transfer/source_internal.h"

static int want(void *arg, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
		struct afs_error *err)
{
	g_autofree char *path = NULL;

	if (afs_item_path_clean(key, &path, err) < 0)
		return afs_error_result(err);
	return *path ? afs_reading_admit(arg, path, g_str_has_suffix(key, "/")) : 0;
}

static int take(void *arg, const char *key, const struct afs_object_info *info, uint64_t offset,
		struct afs_bytes data, struct afs_error *err)
{
	g_autofree char *path = NULL;
	int rc = afs_item_path_clean(key, &path, err);
	bool is_dir = g_str_has_suffix(key, "/");
	struct afs_item item = { .kind = is_dir ? AFS_ITEM_DIRECTORY : AFS_ITEM_FILE,
				 .path = path,
				 .mode = is_dir ? AFS_OBJECT_DIRECTORY_MODE : AFS_OBJECT_FILE_MODE,
				 .mtime = afs_object_mtime(info),
				 .size = info->size };

	if (rc == 0 && offset == 0)
		rc = afs_reading_begin(arg, &item);
	if (rc == 0 && !is_dir)
		rc = afs_reading_write(arg, offset, data);
	return rc == 0 && offset + data.size == info->size ? afs_reading_end(arg) : rc;
}

int afs_read_objects(struct afs_reading *reading)
{
	struct afs_objects objects = {
		.store = reading->config->objects, .prefix = "", .want = want, .take = take, .arg = reading
	};
	int rc = afs_objects_fetch(&objects, reading->err);

	if (rc == 0 && !reading->report->entries)
		return afs_fail(reading->err, ENOENT, "there is no object under %s/", objects.store->url);
	return rc;
}
