#include "workspace/session_id.h"

#include <glib.h>
#include <string.h>

bool afs_session_id_is_valid(const char *id)
{
	size_t length = 0;

	while (g_ascii_isalnum(id[length]) || (length > 0 && id[length] && strchr("._-", id[length])))
		length++;
	return length > 0 && length <= AFS_SESSION_ID_MAX && !id[length] && strcmp(id, "current") != 0;
}

int afs_session_id_check(const char *id, struct afs_error *err)
{
	if (afs_session_id_is_valid(id))
		return 0;
	if (strcmp(id, "current") == 0)
		return afs_fail(err, EINVAL, "the session id \"current\" is reserved: choose another");
	return afs_fail(err, EINVAL,
			"bad session id \"%.64s\": use up to %d letters, digits, '.', '_' and '-', "
			"starting with a letter or digit",
			id, AFS_SESSION_ID_CHOSEN_MAX);
}

int afs_session_id_check_new(const char *id, struct afs_error *err)
{
	if (strlen(id) > AFS_SESSION_ID_CHOSEN_MAX)
		return afs_fail(err, EINVAL, "a new session id may have at most %d characters",
				AFS_SESSION_ID_CHOSEN_MAX);
	return afs_session_id_check(id, err);
}

int afs_ref_name_parse(const char *text, struct afs_ref_name *ret, struct afs_error *err)
{
	const char *at = strchr(text, '@');
	g_autofree char *session = g_strndup(text, strcspn(text, "@"));

	if (afs_session_id_check(session, err) < 0)
		return afs_error_result(err);
	if (at && !afs_session_id_is_valid(at + 1))
		return afs_fail(err, EINVAL, "'%s' after the @ is not a commit number or snapshot name",
				at + 1);
	g_strlcpy(ret->session, session, sizeof(ret->session));
	ret->at = at ? at + 1 : NULL;
	return 0;
}
