#include "store/conditions.h"

char *afs_new_probe_key(void)
{
	g_autofree char *name = g_uuid_string_random();

	return g_strconcat("_agentfs/doctor/", name, NULL);
}

/* A refusal that follows a retry may be of our own first attempt, which the content then shows. */
static int write_if(struct afs_store *store, const char *key, const char *text, struct afs_put put,
		    struct afs_error *err)
{
	int rc = afs_store_put(store, key, afs_bytes_of_text(text), &put, NULL, err);
	g_autoptr(GBytes) stored = NULL;

	if (rc != -EEXIST && rc != -ESTALE)
		return rc;
	if (afs_store_get(store, key, &(struct afs_get){ 0 }, &stored, NULL, err) < 0)
		return afs_error_result(err);
	return afs_bytes_compare(afs_bytes_of(stored), afs_bytes_of_text(text)) == 0
		       ? 0
		       : afs_fail(err, -rc, "a write was refused though its condition held");
}

static int probe(struct afs_store *store, const char *key, enum afs_conditions *enforced,
		 struct afs_error *err)
{
	const struct afs_put create = { .create_only = true };
	struct afs_object_info info;
	int first = write_if(store, key, "first", create, err);
	int rc = first ?: write_if(store, key, "second", create, err);

	*enforced = AFS_CONDITIONS_NONE;
	if (rc == 0 || rc == -EOPNOTSUPP)
		return 0;
	if (first < 0 || rc != -EEXIST || afs_store_head(store, key, &info, err) < 0)
		return afs_error_result(err);

	*enforced = AFS_CONDITIONS_CREATE_ONLY;
	rc = write_if(store, key, "third", (struct afs_put){ .if_match = info.etag }, err);
	if (rc < 0)
		return rc == -EOPNOTSUPP ? 0 : rc;
	rc = write_if(store, key, "fourth", (struct afs_put){ .if_match = info.etag }, err);
	if (rc == -ESTALE)
		*enforced = AFS_CONDITIONS_ALL;
	return rc == -ESTALE || rc == -EOPNOTSUPP ? 0 : rc;
}

int afs_store_probe_conditions(struct afs_store *store, enum afs_conditions *ret, struct afs_error *err)
{
	g_autofree char *key = afs_new_probe_key();
	struct afs_error ignored;
	int rc = probe(store, key, ret, err);

	afs_store_remove(store, (const char *[]){ key }, 1, &ignored);
	return rc;
}
