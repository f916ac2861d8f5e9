#include "host/edits.h"

#include "workspace/notes.h"

#define PROTOCOL_NOTE AFS_NOTE_INHERITED "protocol"

static int fail_malformed(struct afs_edit *edit)
{
	return afs_fail(&edit->call.err, EINVAL, "the request is malformed");
}

static int snapshot(struct afs_edit *edit, json_t *request, json_t *reply)
{
	const char *name = NULL, *at = NULL;
	int force = 0, delete = 0;
	uint64_t commit = 0;

	if (json_unpack(request, "{s:s, s?s, s?b, s?b}", "name", &name, "at", &at, "force", &force, "delete",
			&delete) < 0)
		return fail_malformed(edit);

	enum afs_snapshot_action action = force ? AFS_SNAPSHOT_REPLACE : AFS_SNAPSHOT_CREATE;
	int rc = afs_workspace_snapshot(edit->ws, &edit->call, name, at,
					delete ? AFS_SNAPSHOT_DELETE : action, &commit);

	json_object_update_new(reply,
			       json_pack("{s:s, s:I}", "snapshot", name, "commit", (json_int_t)commit));
	return rc;
}

static int rollback(struct afs_edit *edit, json_t *request, json_t *reply)
{
	const char *at = NULL;
	uint64_t previous = 0;

	if (json_unpack(request, "{s:s}", "at", &at) < 0)
		return fail_malformed(edit);

	int rc = afs_workspace_rollback(edit->ws, &edit->call, at, edit->observer, &previous);

	json_object_set_new(reply, "previous_commit", json_integer((json_int_t)previous));
	return rc;
}

static int keep(struct afs_edit *edit, json_t *request, json_t *reply)
{
	int kept = 0;

	if (json_unpack(request, "{s:b}", "kept", &kept) < 0)
		return fail_malformed(edit);
	json_object_set_new(reply, "kept", json_boolean(kept));
	return afs_workspace_keep(edit->ws, &edit->call, kept);
}

int afs_protocol_note_get(struct afs_workspace *ws, struct afs_call *call, char **ret)
{
	g_autoptr(GBytes) note = NULL;
	int rc = afs_note_get(ws, call, PROTOCOL_NOTE, &note);

	if (rc < 0 && rc != -ENODATA)
		return rc;
	*ret = note ? g_strndup(g_bytes_get_data(note, NULL), g_bytes_get_size(note)) : NULL;
	return 0;
}

/* A first pin does not wait for the store: it goes there with the session's next commit. */
static int protocol(struct afs_edit *edit, json_t *request, json_t *reply)
{
	static GMutex lock; /* so that two first pins agree */
	g_autofree char *pin = NULL;
	const char *version = NULL;
	int replace = 0;

	if (json_unpack(request, "{s?s, s?b}", "version", &version, "replace", &replace) < 0 ||
	    (version && strlen(version) > AFS_NOTE_VALUE_MAX))
		return fail_malformed(edit);

	AFS_LOCKED(&lock);
	int rc = afs_protocol_note_get(edit->ws, &edit->call, &pin);
	bool sets = rc == 0 && version && (replace || !pin);

	if (sets) {
		struct afs_bytes value = afs_bytes_of_text(version);

		rc = afs_note_set(edit->ws, &edit->call, PROTOCOL_NOTE, &value);
	}
	json_object_set_new(reply, "protocol_version", afs_json_text(sets ? version : pin));
	return rc == 0 && replace ? afs_workspace_sync(edit->ws, &edit->call) : rc;
}

json_t *afs_plain_error_json(struct afs_plain *plain, enum afs_plain_side side)
{
	struct afs_error err;

	return afs_json_text(afs_plain_check(plain, side, &err) < 0 ? err.msg : NULL);
}

static int refresh(struct afs_edit *edit, G_GNUC_UNUSED json_t *request, json_t *reply)
{
	struct afs_plain_taken taken;
	int rc = afs_plain_take_in(edit->plain, &edit->call, edit->observer, &taken);

	json_object_update_new(reply, json_pack("{s:I, s:I, s:I, s:o}", "files", (json_int_t)taken.files,
						"bytes", (json_int_t)taken.bytes, "conflicts",
						(json_int_t)taken.conflicts, "inputs_error",
						afs_plain_error_json(edit->plain, AFS_PLAIN_INPUTS)));
	return rc < 0 ? rc : afs_workspace_sync(edit->ws, &edit->call);
}

/* Each leaves its error in edit->call. */
static const struct {
	const char *name;
	int (*run)(struct afs_edit *edit, json_t *request, json_t *reply);
} edits[] = {
	{ "import", afs_edit_import }, { "keep", keep },         { "refresh", refresh },
	{ "rollback", rollback },      { "snapshot", snapshot }, { "protocol", protocol },
};

int afs_edit_run(struct afs_edit *edit, const json_t *request, json_t *reply, struct afs_error *err)
{
	const char *name = afs_json_string(request, "edit");

	for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
		if (g_strcmp0(edits[i].name, name) != 0)
			continue;

		int rc = edits[i].run(edit, (json_t *)request, reply);

		if (rc < 0)
			return afs_call_result(&edit->call, rc, err);
		json_object_update_missing_new(
			reply,
			json_pack("{s:I}", "commit", (json_int_t)afs_workspace_status(edit->ws).commit));
		/* The edit stands whatever becomes of this. */
		afs_plain_publish(edit->plain, &edit->call);
		json_object_set_new(reply, "output_error",
				    afs_plain_error_json(edit->plain, AFS_PLAIN_OUTPUT));
		return 0;
	}
	return afs_fail(err, EOPNOTSUPP, "this mount's daemon (version " PACKAGE_VERSION ") cannot do '%s'",
			name ?: "");
}
