#include "workspace/discard.h"

#include <inttypes.h>

#include "workspace/writer.h"

static int approve_opening(void *epoch, const struct afs_head *head, struct afs_error *err)
{
	return head->newest->epoch == *(uint64_t *)epoch
		       ? 0
		       : afs_fail(err, EBUSY, "another writer has opened it");
}

static int add_key(void *keys, const char *key, const struct afs_object_info *info G_GNUC_UNUSED,
		   struct afs_error *err G_GNUC_UNUSED)
{
	g_ptr_array_add(keys, g_strdup(key));
	return 0;
}

static int list_keys(const struct afs_writer *writer, const char *folder, const char *start, GPtrArray *keys,
		     struct afs_error *err)
{
	g_autofree char *base = afs_session_prefix(writer->session, folder);
	g_autofree char *prefix = g_strconcat(base, start, NULL);

	return afs_store_list(writer->store,
			      &(struct afs_list){ .prefix = prefix, .visit = add_key, .arg = keys }, err);
}

/* After the tombstone, so a fork that is not listed here will see that and give up. */
static int remove_objects(const struct afs_writer *writer, uint64_t epoch, struct afs_error *err)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *of_epoch = g_strdup_printf("%" PRIu64 "-", epoch);
	int rc = list_keys(writer, "pins", "", keys, err);

	if (rc < 0 || keys->len)
		return rc;
	for (uint64_t number = epoch + 1; number < writer->epoch; number++)
		g_ptr_array_add(keys, afs_log_key(writer->session, number));
	return list_keys(writer, "packs", of_epoch, keys, err)
		       ?: afs_store_remove(writer->store, (const char *const *)keys->pdata, keys->len, err);
}

int afs_session_discard(const struct afs_workspace_config *config, uint64_t epoch, struct afs_error *err)
{
	struct afs_writer_config opening = { .store = config->store,
					     .cache = config->cache,
					     .session = config->session,
					     .must_exist = true,
					     .contention.single_writer = config->contention.single_writer,
					     .approve = approve_opening,
					     .arg = &epoch };
	AFS_AUTO(afs_writer) *writer = NULL;

	if (afs_writer_open(&opening, &writer, err) < 0)
		return afs_error_result(err);
	/* Its files are all that one epoch's, as approve_opening() has seen, and are given up here. */
	g_clear_pointer(&writer->commit, afs_entry_unref);
	return afs_writer_abandon(writer, err) ?: remove_objects(writer, epoch, err);
}
