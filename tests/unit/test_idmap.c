#include "base/idmap.h"
#include "store_support.h"

static const struct idmap_case {
	const char *name;
	const char *options;
	uint32_t mounted_by;
	int rc;
	uint32_t uid, gid, root_mode; /* shown for a root directory stored as 5:6 with mode 01777 */
} idmap_cases[] = {
	{ "root mounts for the agent", "", 0, 0, 1000, 1000, 01700 },
	{ "a user mounts for themselves", "", 42, 0, 42, 42, 01700 },
	{ "uid alone", "uid=0", 0, 0, 0, 1000, 01700 },
	{ "gid alone", "gid=7", 42, 0, 42, 7, 01700 },
	{ "real owners", "idmap=none", 0, 0, 5, 6, 01777 },
	{ "real owners and one owner", "idmap=none,uid=7", 0, -EINVAL, 0, 0, 0 },
};

static void test_idmap(void **state)
{
	const struct idmap_case *c = *state;
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	struct stat root = { .st_uid = 5, .st_gid = 6, .st_mode = S_IFDIR | 01777 };
	struct stat below = root;
	struct afs_idmap map;
	struct afs_error err;

	expect_rc(afs_settings_set_mount_options(&settings, c->options, false, &err), 0, &err);
	expect_rc(afs_idmap_choose(&settings, c->mounted_by, c->mounted_by, &map, &err), c->rc, &err);
	if (c->rc < 0)
		return;
	afs_idmap_present(&map, true, &root);
	afs_idmap_present(&map, false, &below);
	assert_int_equal(root.st_uid, c->uid);
	assert_int_equal(root.st_gid, c->gid);
	assert_int_equal(root.st_mode, S_IFDIR | c->root_mode);
	assert_int_equal(below.st_uid, c->uid);
	assert_int_equal(below.st_mode, S_IFDIR | 01777);
}

int main(void)
{
	return RUN_ROWS(idmap_cases, test_idmap);
}
