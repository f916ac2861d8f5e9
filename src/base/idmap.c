#include "base/idmap.h"

int afs_idmap_choose(const struct afs_settings *settings, uint32_t own_uid, uint32_t own_gid,
		     struct afs_idmap *ret, struct afs_error *err)
{
	struct afs_idmap map = { g_strcmp0(settings->idmap, "none") != 0, own_uid, own_gid };

	if (!map.mapped && (settings->uid != AFS_NO_ID || settings->gid != AFS_NO_ID))
		return afs_fail(err, EINVAL,
				"idmap=none keeps real owners, so it cannot go with uid= or gid=");
	if (map.mapped && own_uid == 0)
		map.uid = map.gid = AFS_AGENT_ID;
	if (settings->uid != AFS_NO_ID)
		map.uid = settings->uid;
	if (settings->gid != AFS_NO_ID)
		map.gid = settings->gid;
	*ret = map;
	return 0;
}

void afs_idmap_present(const struct afs_idmap *map, bool is_root_directory, struct stat *st)
{
	if (!map->mapped)
		return;
	st->st_uid = map->uid;
	st->st_gid = map->gid;
	/* The kernel serves cached names and pages without asking us who wants them, so the root's mode is
	 * the only gate that keeps other users out. */
	if (is_root_directory)
		st->st_mode &= ~(mode_t)(S_IRWXG | S_IRWXO);
}
