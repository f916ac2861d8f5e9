#include "workspace_support.h"

#include "base/io.h"
#include "base/system.h"
#include "workspace/checkpoint.h"
#include "workspace/commit.h"

int rig_setup(void **state)
{
	struct rig *rig = g_new0(struct rig, 1);
	struct afs_error err;

	afs_system.threaded = false;
	afs_leaf_bytes = 200;
	afs_delta_bytes = 2000;
	rig->row = *state;
	/* In memory, since the store flushes every object. */
	rig->dir = g_mkdtemp(g_strdup("/dev/shm/agentfs-workspace-XXXXXX"));
	assert_non_null(rig->dir);
	rig->state_dir = g_build_filename(rig->dir, "state", NULL);
	*state = rig;

	g_autofree char *url = g_build_filename(rig->dir, "store", NULL);

	assert_int_equal(afs_store_open(&(struct afs_store_config){ .url = url }, &rig->store, &err), 0);
	rig->config = (struct afs_workspace_config){ .store = rig->store,
						     .state_dir = rig->state_dir,
						     .session = SESSION };
	return 0;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	afs_workspace_free(rig->ws);
	afs_store_free(rig->store);

	int rc = afs_remove_tree(rig->dir);

	g_free(rig->state_dir);
	g_free(rig->dir);
	g_free(rig);
	return rc;
}

void rig_open(struct rig *rig)
{
	struct afs_error err;

	if (afs_workspace_open(&rig->config, &rig->ws, &err) < 0)
		fail_msg("%s", err.msg);
	assert_string_equal(afs_workspace_status(rig->ws).rescued, "");
}

void rig_crash(struct rig *rig)
{
	g_clear_pointer(&rig->ws, afs_workspace_free);
	rig_open(rig);
}

void rig_reopen(struct rig *rig)
{
	struct afs_error err;

	if (afs_workspace_close(rig->ws, &err) < 0)
		fail_msg("%s", err.msg);
	rig_crash(rig);
}

uint64_t rig_create(struct rig *rig, struct afs_call *call, uint64_t dir, const char *name, uint32_t mode)
{
	struct stat st = { 0 };

	assert_int_equal(afs_create(rig->ws, call, dir, name, &(struct afs_new_inode){ .mode = mode }, &st),
			 0);
	return st.st_ino;
}
