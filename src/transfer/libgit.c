#include "transfer/libgit.h"

void afs_libgit_start(void)
{
	static gsize started;

	if (!g_once_init_enter(&started))
		return;
	git_libgit2_init();
	for (int level = GIT_CONFIG_LEVEL_PROGRAMDATA; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
		git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
	g_once_init_leave(&started, 1);
}

const char *afs_libgit_message(void)
{
	const git_error *error = git_error_last();

	return error ? error->message : "libgit2 failed";
}
