/* Writes an export's files as plain objects. */
#include "base/content_type.h"
#include "base/parallel.h"
#include "transfer/export.h"

/* Each holds a file in memory, or one part of a large one. */
#define UPLOADS_MAX 32

struct destination {
	struct afs_export *export;
	struct afs_store *store;
};

static int upload(void *arg, size_t index, struct afs_error *err)
{
	const struct destination *destination = arg;
	const struct afs_export_item *item = afs_export_item(destination->export, index);

	if (!S_ISREG(item->st.st_mode))
		return 0;

	struct afs_file_stream stream = afs_export_open(destination->export, index);
	struct afs_source source = { afs_file_stream_read, &stream, (uint64_t)item->st.st_size,
				     AFS_EXTRA_PART_BYTES };
	struct afs_put put = { .content_type = afs_content_type(item->name) };

	if (afs_store_upload(destination->store, item->name, &source, &put, NULL, err) < 0)
		return afs_wrap(err, "the export is incomplete");
	afs_export_count(destination->export, 1, source.expected_size);
	return 0;
}

static int refuse_object(void *arg, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
			 struct afs_error *err)
{
	const struct afs_store *store = arg;

	if (!*key) /* how a console marks a folder */
		return 0;
	return afs_fail(err, ENOTEMPTY, "%s is not empty (it has %.200s): name a new prefix", store->url,
			key);
}

int afs_export_to_objects(struct afs_export *export, struct afs_store *store, struct afs_error *err)
{
	struct afs_list list = { .prefix = "", .limit = 2, .visit = refuse_object, .arg = store };

	if (afs_store_list(store, &list, err) < 0)
		return afs_error_result(err);
	return afs_parallel(export->items->len, UPLOADS_MAX, upload, &(struct destination){ export, store },
			    err);
}
