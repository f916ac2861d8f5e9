/* Going back is a commit like any other. It takes the place of a generation, which is kept empty meanwhile.
 */
#include "base/call.h"
#include "workspace/commit.h"
#include "workspace/commits.h"
#include "workspace/compare.h"
#include "workspace/history.h"
#include "workspace/holds.h"
#include "workspace/saver.h"
#include "workspace/sync.h"

struct rollback {
	struct afs_workspace *ws;
	struct afs_call *call;
	const char *at;
	const struct afs_observer *observer;
	struct afs_entry *from, *to;
	struct afs_generation *notes;
	bool staged;
	GArray *replaced; /* the numbers of regular files whose content differs */
};

static int compare_states(struct rollback *rollback, afs_difference_visit visit)
{
	struct afs_reader *reader = rollback->ws->reader;
	AFS_AUTO_VIEW from = { .reader = reader, .state = &rollback->from->state, .call = rollback->call };
	AFS_AUTO_VIEW to = { .reader = reader, .state = &rollback->to->state, .call = rollback->call };

	return afs_compare(&from, &to, visit, rollback);
}

static bool content_differs(struct afs_bytes key, const struct afs_bytes *from, const struct afs_bytes *to)
{
	struct afs_inode old, new;

	return afs_key_kind(key) == AFS_KEY_INODE && to && afs_inode_decode(afs_key_ino(key), *to, &new) &&
	       S_ISREG(new.mode) &&
	       (!from || !afs_inode_decode(new.ino, *from, &old) || old.stamp != new.stamp);
}

static int note_replaced(void *arg, struct afs_bytes key, const struct afs_bytes *from,
			 const struct afs_bytes *to)
{
	struct rollback *rollback = arg;

	if (content_differs(key, from, to))
		g_array_append_vals(rollback->replaced, &(uint64_t){ afs_key_ino(key) }, 1);
	return 0;
}

static int copy_notes(struct rollback *rollback, const struct afs_entry *commit, bool deleted)
{
	AFS_AUTO_VIEW view = { .reader = rollback->ws->reader,
			       .state = &commit->state,
			       .call = rollback->call };
	AFS_AUTO_CURSOR cursor;
	int rc;

	afs_cursor_init_kind(&cursor, &view, 0, AFS_KEY_NOTE);
	while ((rc = afs_cursor_next(&cursor)) > 0)
		afs_table_set(rollback->notes->changes.records,
			      deleted ? &(struct afs_record){ .key = cursor.record.key, .deleted = true }
				      : &cursor.record);
	return rc;
}

static int stage_rollback(struct afs_workspace *ws, void *arg, struct afs_error *err)
{
	struct rollback *rollback = arg;
	struct afs_uplink uplink = { .reader = ws->reader,
				     .session = ws->config.session,
				     .epoch = ws->writer->epoch };
	AFS_AUTO(afs_entry) *draft = afs_writer_draft(ws->writer, AFS_ENTRY_COMMIT);
	g_autofree char *label = g_strconcat("rollback to ", rollback->at, NULL);

	rollback->from = afs_entry_ref(ws->writer->commit);
	if (afs_log_resolve(ws->config.store, ws->config.session,
			    &(struct afs_head){ .commit = rollback->from }, rollback->at, &rollback->to,
			    err) < 0)
		return afs_error_result(err);
	afs_history_label(draft, "before rollback");
	afs_entry_copy_files(draft, rollback->to);
	draft->state.usage.next_ino = rollback->from->state.usage.next_ino;
	rollback->notes = afs_generation_first(-1, ws->writer->epoch, draft);
	rollback->notes->lineage = ws->active->lineage;
	/* Notes describe the world outside the tree, which does not go back. */
	if (copy_notes(rollback, rollback->to, true) < 0 || copy_notes(rollback, rollback->from, false) < 0 ||
	    (rollback->observer && compare_states(rollback, note_replaced) < 0))
		return afs_fail(err, rollback->call->err.code, "%s", rollback->call->err.msg);
	rollback->staged = afs_commit_stage(ws->writer, &uplink, rollback->notes, draft, label, err) == 0;
	return rollback->staged ? 0 : afs_error_result(err);
}

static uint64_t held_handle(struct afs_workspace *ws, uint64_t ino)
{
	AFS_LOCKED(&ws->lock);

	return afs_is_held(ws, ino) ? afs_handle_of(ws, ino) : 0;
}

/* A name must be looked up again to learn its file's new handle. */
static int announce_names_of(struct rollback *rollback, uint64_t ino)
{
	AFS_AUTO_VIEW view = { .reader = rollback->ws->reader,
			       .state = &rollback->to->state,
			       .call = rollback->call };
	AFS_AUTO_CURSOR parents;
	struct afs_link link;
	int rc;

	afs_cursor_init_kind(&parents, &view, ino, AFS_KEY_PARENT);
	while ((rc = afs_tree_next_name(&parents, &link)) > 0)
		rollback->observer->name_changed(rollback->observer->arg, link.dir, link.name);
	return rc;
}

static int announce(void *arg, struct afs_bytes key, const struct afs_bytes *from, const struct afs_bytes *to)
{
	struct rollback *rollback = arg;
	const struct afs_observer *observer = rollback->observer;
	uint64_t ino = afs_key_ino(key), handle = ino == AFS_ROOT_INO ? ino : held_handle(rollback->ws, ino);
	char name[NAME_MAX + 1];

	if (handle && afs_key_kind(key) == AFS_KEY_NAME &&
	    afs_text_from_bytes(afs_key_suffix(key), name, sizeof(name)))
		observer->name_changed(observer->arg, ino, name);
	if (!handle || afs_key_kind(key) != AFS_KEY_INODE)
		return 0;
	observer->inode_changed(observer->arg, handle);
	return content_differs(key, from, to) ? announce_names_of(rollback, ino) : 0;
}

static int pause_changes(struct rollback *rollback)
{
	struct afs_workspace *ws = rollback->ws;
	AFS_LOCKED(&ws->lock);
	int rc = ws->active ? 0
			    : afs_fail(&rollback->call->err, EROFS, "session %s is open read-only",
				       ws->config.session);

	while (rc == 0 && ws->replaced)
		rc = ws->saving.displaced ? afs_saver_fail_displaced(ws, EIO, &rollback->call->err)
					  : afs_saver_wait(ws, rollback->call, AFS_NO_DEADLINE);
	if (rc == 0)
		ws->replaced = g_array_ref(rollback->replaced);
	return rc;
}

/* An entry that is still pending may yet arrive, so changes must go on waiting for it. An observer has to
 * hear of it whenever that is, so then we wait as well. Returns 0 if it arrived after all. */
static int resume_changes(struct rollback *rollback, int rc)
{
	struct afs_workspace *ws = rollback->ws;
	AFS_LOCKED(&ws->lock);
	bool sent = rollback->staged;

	for (int waited = 0; sent && rollback->observer && waited == 0 &&
			     ws->replaced == rollback->replaced && ws->saving.unconfirmed;)
		waited = afs_saver_wait(ws, rollback->call, AFS_NO_DEADLINE);
	if (ws->replaced != rollback->replaced)
		return 0;
	if (!sent || !ws->saving.unconfirmed)
		g_clear_pointer(&ws->replaced, g_array_unref);
	g_cond_broadcast(&ws->saving.progress);
	return rc;
}

static int roll_back(struct rollback *rollback)
{
	int rc = pause_changes(rollback);

	if (rc < 0)
		return rc;
	rc = afs_workspace_sync(rollback->ws, rollback->call);
	if (rc == 0)
		rc = afs_saver_amend(rollback->ws, rollback->call, stage_rollback, rollback);
	rc = resume_changes(rollback, rc);
	if (rc < 0 || !rollback->observer)
		return rc;
	/* What was replaced has had its numbers turned into the handles that it had, or 0. */
	rc = compare_states(rollback, announce);
	for (guint i = 0; i < rollback->replaced->len; i++)
		if (g_array_index(rollback->replaced, uint64_t, i))
			rollback->observer->inode_changed(rollback->observer->arg,
							  g_array_index(rollback->replaced, uint64_t, i));
	return rc < 0 ? afs_wrap(&rollback->call->err,
				 "rolled back, but the mount may show old files until it is mounted again")
		      : 0;
}

int afs_workspace_rollback(struct afs_workspace *ws, struct afs_call *call, const char *at,
			   const struct afs_observer *observer, uint64_t *ret_previous)
{
	g_autoptr(GArray) replaced = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct rollback rollback = {
		.ws = ws, .call = call, .at = at, .observer = observer, .replaced = replaced
	};
	int rc = roll_back(&rollback);

	if (rc == 0)
		*ret_previous = afs_history_newest(rollback.from)->commit.number;
	afs_entry_unref(rollback.from);
	afs_entry_unref(rollback.to);
	afs_generation_unref(rollback.notes);
	return rc;
}
