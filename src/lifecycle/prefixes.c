#include "lifecycle/prefixes.h"

#include "transfer/plain.h"
#include "workspace/layout.h"

struct survey {
	size_t prefix_length;
	int64_t since_ms;
	bool has_objects, in_use;
};

static int survey_object(void *arg, const char *key, const struct afs_object_info *info,
			 struct afs_error *err)
{
	struct survey *survey = arg;
	bool is_output = g_str_has_prefix(key + survey->prefix_length, AFS_OUTPUT_PREFIX);

	survey->has_objects |= !is_output;
	survey->in_use =
		strstr(key, "/" AFS_OWN_PREFIX) || (!is_output && info->modified_ms > survey->since_ms);
	return survey->in_use ? afs_fail(err, EBUSY, "the prefix is in use") : 0;
}

int afs_prefix_is_abandoned(struct afs_store *store, const char *id, int64_t since_ms, struct afs_error *err)
{
	g_autofree char *prefix = g_strconcat(id, "/", NULL);
	struct survey survey = { .prefix_length = strlen(prefix), .since_ms = since_ms };
	int rc = afs_store_list(
		store, &(struct afs_list){ .prefix = prefix, .visit = survey_object, .arg = &survey }, err);

	if (survey.in_use)
		return false;
	return rc < 0 ? rc : survey.has_objects;
}
