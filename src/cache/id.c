#include "cache/id.h"

#include "base/bytes.h"

static struct afs_cache_id digest(const char *kind, const char *store_identity, const char *name)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	const char *parts[] = { kind, store_identity, name };
	struct afs_cache_id id;

	/* Each with its terminator, so that no two lists of parts run together into the same bytes. */
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		g_checksum_update(sum, (const guchar *)parts[i], (gssize)strlen(parts[i]) + 1);
	g_strlcpy(id.text, g_checksum_get_string(sum), sizeof(id.text));
	return id;
}

struct afs_cache_id afs_cache_id_of_object(const char *store_identity, const char *key)
{
	return digest("object", store_identity, key);
}

struct afs_cache_id afs_cache_id_of_record(const char *store_identity, const char *name)
{
	return digest("record", store_identity, name);
}

bool afs_cache_id_parse(const char *text, struct afs_cache_id *ret)
{
	if (strspn(text, "0123456789abcdef") != AFS_CACHE_ID_LENGTH || text[AFS_CACHE_ID_LENGTH])
		return false;
	g_strlcpy(ret->text, text, sizeof(ret->text));
	return true;
}
