/* Opening the store that the settings name. */
#include "cli.h"

/* For drain. The store has noted where it is; a local one has not checked the rest, which may be anything. */
static void note_settings(struct afs_store *store, const struct afs_settings *settings)
{
	afs_store_note_setting(store, "store", store->url);
	for (const struct afs_setting *s = afs_setting_table; s->name && !store->is_local; s++) {
		const void *member = (const char *)settings + s->offset;

		if (!(s->scope & AFS_SCOPE_STORE) || g_str_equal(s->name, "endpoint"))
			continue;
		if (s->type == AFS_SETTING_FLAG && *(const bool *)member)
			afs_store_note_setting(store, s->name, "");
		else if (s->type == AFS_SETTING_TEXT || s->type == AFS_SETTING_CHOICE)
			afs_store_note_setting(store, s->name, *(char *const *)member);
	}
}

int open_store(struct afs_settings *settings, bool has_default, struct afs_store **ret, struct afs_error *err)
{
	if (afs_settings_complete(settings, err) < 0)
		return afs_error_result(err);
	if (!settings->store && !has_default)
		return afs_fail(
			err, EINVAL,
			"no store is set: give --store (or -o store=) s3://BUCKET[/PREFIX] or a directory, "
			"or set AGENTFS_STORE");
	if (!settings->store)
		settings->store = afs_default_store();
	if (afs_store_open_at(settings, settings->store, ret, err) < 0)
		return afs_error_result(err);
	note_settings(*ret, settings);
	return 0;
}
