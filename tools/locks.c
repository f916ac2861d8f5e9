#include <stdlib.h>

#include "cli.h"
#include "shared/locks.h"

static int list_locks(struct invocation *invocation, GPtrArray **ret, struct afs_error *err)
{
	AFS_AUTO(afs_store) *store = NULL;
	AFS_AUTO(afs_store) *bucket = NULL;

	if (afs_settings_complete(&invocation->settings, err) < 0)
		return afs_error_result(err);

	const char *url =
		invocation->operands->len ? invocation->operands->pdata[0] : invocation->settings.store;

	if (g_strcmp0(url ? g_uri_peek_scheme(url) : NULL, "s3") != 0)
		return afs_fail(err, EINVAL, "give s3://BUCKET[/PREFIX], as the shared mount was given");
	if (afs_store_open_at(&invocation->settings, url, &store, err) < 0)
		return afs_error_result(err);

	g_autofree char *bucket_url = afs_bucket_url(store);

	if (afs_store_open_at(&invocation->settings, bucket_url, &bucket, err) < 0)
		return afs_error_result(err);
	return afs_locks_list(store, bucket, ret, err);
}

static int run(struct invocation *invocation)
{
	g_autoptr(GPtrArray) locks = NULL;
	g_autoptr(json_t) report = json_pack("{s:[]}", "locks");
	struct afs_error err;

	if (list_locks(invocation, &locks, &err) < 0)
		return report_failure(&err);
	for (guint i = 0; i < locks->len; i++) {
		const struct afs_held_lock *lock = locks->pdata[i];

		json_array_append_new(json_object_get(report, "locks"),
				      json_pack("{s:o, s:o, s:I, s:I}", "path", afs_json_text(lock->path),
						"holder", afs_json_text(lock->holder), "held_ms",
						(json_int_t)lock->held_ms, "lapses_in_ms",
						(json_int_t)lock->left_ms));
		if (!invocation->json)
			print_line("%s: held by %s for %.0f s; lapses in %.0f s unless renewed", lock->path,
				   lock->holder, (double)lock->held_ms / 1000, (double)lock->left_ms / 1000);
	}
	if (invocation->json)
		print_json(report);
	else if (!locks->len)
		print_line("no locks are held");
	return EXIT_SUCCESS;
}

const struct command locks_command = {
	.name = "locks",
	.operands = "[s3://BUCKET[/PREFIX]]",
	.operands_max = 1,
	.scopes = AFS_SCOPE_STORE | SCOPE_REPORT,
	.summary = "List the files that shared mounts hold locked",
	.run = run,
};
