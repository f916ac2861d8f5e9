#include "workspace/marks.h"

#include <string.h>

static const char *const names[AFS_MARKS] = {
	[AFS_MARK_COLLECTED] = "collected", [AFS_MARK_TIERED] = "tiered",   [AFS_MARK_TRIMMED] = "trimmed",
	[AFS_MARK_KEPT] = "kept",           [AFS_MARK_EXPIRED] = "expired",
};

char *afs_mark_key(const char *session, enum afs_mark mark)
{
	return g_strconcat(AFS_MARKS_PREFIX, session, ".", names[mark], NULL);
}

bool afs_mark_key_parse(const char *key, char ret_session[AFS_SESSION_ID_MAX + 1], enum afs_mark *ret)
{
	const char *dot = strrchr(key, '.');

	if (!dot || !g_str_has_prefix(key, AFS_MARKS_PREFIX))
		return false;

	const char *start = key + strlen(AFS_MARKS_PREFIX);
	g_autofree char *session = g_strndup(start, (size_t)(dot - start));

	for (enum afs_mark mark = 0; mark < AFS_MARKS; mark++) {
		if (g_str_equal(dot + 1, names[mark]) && afs_session_id_is_valid(session)) {
			g_strlcpy(ret_session, session, AFS_SESSION_ID_MAX + 1);
			*ret = mark;
			return true;
		}
	}
	return false;
}

int afs_mark_set(struct afs_store *store, const char *session, enum afs_mark mark, bool present,
		 struct afs_error *err)
{
	g_autofree char *key = afs_mark_key(session, mark);

	return present ? afs_store_put(store, key, afs_bytes_of_text(""), &(struct afs_put){ 0 }, NULL, err)
		       : afs_store_remove_key(store, key, err);
}
