/* A shared mount's records: locks in the bucket, and drafts in the state directory. */
#include "fuzz.h"
#include "shared/draft_file.h"
#include "shared/lock_record.h"

FUZZ_TARGET(lock_record)
{
	struct afs_lock_record record = { 0 };

	afs_lock_record_parse(input, &record);
	g_assert(record.taken_ms >= 0 && record.lease_ms >= 0 && record.lease_ms <= AFS_LOCK_LEASE_MAX_MS);
}

/* However damaged its record, a draft's bytes are listed and kept. */
FUZZ_TARGET(draft_record)
{
	const char *state_dir = fuzz_directory();
	struct afs_draft_file *file = NULL;
	struct afs_error err;

	g_assert(afs_draft_file_create(state_dir, &file, &err) == 0);
	g_assert(g_file_set_contents(file->record_path, input.size ? (const char *)input.data : "",
				     (gssize)input.size, NULL));
	afs_draft_file_free(file);

	g_autoptr(GPtrArray) leftovers = afs_leftovers_list(state_dir);

	g_assert(leftovers->len == 1);

	const struct afs_leftover *leftover = leftovers->pdata[0];

	g_assert(g_file_test(leftover->data_path, G_FILE_TEST_EXISTS) && leftover->settings);
	g_assert(!leftover->path == !leftover->etag && !leftover->path == !leftover->identity);
}
