#include "workspace/layout.h"

#include <glib.h>
#include <inttypes.h>

#include "base/system.h"

#define SESSION_FOLDER AFS_SESSIONS_PREFIX "%s/"

struct afs_id afs_id_new(void)
{
	struct afs_id id;

	afs_system.random(&id, sizeof(id));
	return id;
}

char *afs_session_root(const char *session)
{
	return g_strdup_printf(SESSION_FOLDER, session);
}

char *afs_session_prefix(const char *session, const char *folder)
{
	return g_strdup_printf(SESSION_FOLDER "%s/", session, folder);
}

/* The number is inverted so that the newest entry lists first. */
char *afs_log_key(const char *session, uint64_t number)
{
	return g_strdup_printf(SESSION_FOLDER "log/%016" PRIx64, session, ~number);
}

char *afs_pack_key(const char *session, uint64_t epoch, struct afs_id id)
{
	uint64_t halves[2];

	memcpy(halves, &id, sizeof(halves));
	return g_strdup_printf(SESSION_FOLDER "packs/%" PRIu64 "-%016" PRIx64 "%016" PRIx64, session, epoch,
			       (uint64_t)GUINT64_FROM_BE(halves[0]), (uint64_t)GUINT64_FROM_BE(halves[1]));
}

char *afs_pin_key(const char *session, const char *child, uint64_t child_epoch)
{
	return g_strdup_printf(SESSION_FOLDER "pins/%s.%" PRIu64, session, child, child_epoch);
}

char *afs_live_key(const char *session)
{
	return g_strconcat(AFS_LIVE_PREFIX, session, NULL);
}

bool afs_log_key_parse(const char *key, uint64_t *ret_number)
{
	const char *name = strrchr(key, '/');

	if (!name || strlen(++name) != 16 || strspn(name, "0123456789abcdef") != 16)
		return false;
	*ret_number = ~g_ascii_strtoull(name, NULL, 16);
	return *ret_number > 0 && *ret_number < INT64_MAX;
}

bool afs_pack_key_parse(const char *key, uint64_t *ret_epoch, struct afs_id *ret_id)
{
	const char *name = strrchr(key, '/'), *hex = name ? strchr(name, '-') : NULL;
	size_t digits = 2 * sizeof(ret_id->bytes);

	if (!hex || strlen(++hex) != digits || strspn(hex, "0123456789abcdef") != digits)
		return false;
	for (size_t i = 0; i < sizeof(ret_id->bytes); i++)
		ret_id->bytes[i] = (uint8_t)(g_ascii_xdigit_value(hex[2 * i]) * 16 +
					     g_ascii_xdigit_value(hex[2 * i + 1]));
	*ret_epoch = g_ascii_strtoull(name + 1, NULL, 10);
	return true;
}
