/* What an import's writer reads from its client, and the git configurations that an import rewrites. */
#include <sys/mman.h>

#include "base/io.h"
#include "fuzz.h"
#include "lifecycle/fsck.h"
#include "transfer/git_config.h"
#include "transfer/item_stream.h"

#define ITEMS_MAX 100

static void apply(struct afs_store *store, int fd)
{
	struct afs_workspace_config config = { .store = store,
					       .state_dir = fuzz_directory(),
					       .session = "s" };
	struct afs_call call = { .may_wait = true };
	AFS_AUTO(afs_workspace) *ws = NULL;

	g_assert_cmpint(afs_workspace_open(&config, &ws, &call.err), ==, 0);

	struct afs_ingest *ingest = afs_ingest_new(ws, &call, NULL);
	int rc = afs_item_stream_apply(fd, ingest, ITEMS_MAX, &call);

	g_assert(rc == -call.err.code && afs_ingest_total(ingest) <= ITEMS_MAX + AFS_INGEST_DEPTH_MAX);
	afs_ingest_free(ingest);
	g_assert_cmpint(afs_workspace_close(ws, &call.err), ==, 0);
}

/* Whatever the stream, the session is sound afterwards. */
FUZZ_TARGET(item_stream)
{
	g_autofree char *path = g_build_filename(fuzz_directory(), "store", NULL);
	AFS_AUTO_FD int fd = memfd_create("stream", MFD_CLOEXEC);
	AFS_AUTO(afs_store) *store = NULL;
	g_autoptr(GPtrArray) sessions = NULL;
	struct afs_error err;

	g_assert_cmpint(afs_pwrite_all(fd, input, 0), ==, 0);
	g_assert_cmpint(afs_store_open(&(struct afs_store_config){ .url = path }, &store, &err), ==, 0);
	apply(store, fd);
	g_assert_cmpint(afs_fsck(&(struct afs_fsck_config){ .store = store,
							    .sessions = (const char *[]){ "s", NULL },
							    .read_data = true },
				 &sessions, &err),
			==, 0);
	g_assert_cmpuint(((struct afs_fsck_session *)sessions->pdata[0])->problems->len, ==, 0);
}

FUZZ_TARGET(git_config)
{
	g_autofree char *text = g_strndup((const char *)input.data, input.size);
	g_autofree char *clean = afs_git_config_without_credentials(text);

	g_assert(strlen(clean) <= strlen(text));
}
