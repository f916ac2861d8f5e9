#include "workspace/discard.h"

#include "workspace/collect.h"
#include "workspace/marks.h"
#include "workspace/writer.h"

static int approve_opening(void *epoch, const struct afs_head *head, struct afs_error *err)
{
	return head->newest->epoch == *(uint64_t *)epoch
		       ? 0
		       : afs_fail(err, EBUSY, "another writer has opened it");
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
	AFS_AUTO(afs_reader) *reader = afs_reader_new(config->store, config->cache, 0, 0);
	AFS_AUTO(afs_inventory) *inventory = NULL;
	AFS_AUTO(afs_entry) *tombstone = NULL;
	struct afs_collected collected;

	/* The mark brings a sweep to whatever a crash or a fork makes us leave. */
	if (afs_writer_open(&opening, &writer, err) < 0 ||
	    afs_mark_set(config->store, config->session, AFS_MARK_EXPIRED, true, err) < 0)
		return afs_error_result(err);
	/* Its files are all that one epoch's, as approve_opening() has seen, and are given up here. */
	g_clear_pointer(&writer->commit, afs_entry_unref);
	if (afs_writer_abandon(writer, err) < 0 ||
	    afs_log_read_entry(config->store, config->session, writer->number, &tombstone, err) < 0 ||
	    afs_collect_ended(reader, config->session, tombstone, false, &inventory, &collected, err) < 0)
		return afs_error_result(err);
	return collected.pins_left
		       ? 0
		       : afs_mark_set(config->store, config->session, AFS_MARK_EXPIRED, false, err);
}
