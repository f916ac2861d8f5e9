/* Sandboxes that start as copies of a running one. */
#include "base/parallel.h"
#include "sandbox/sandboxes.h"
#include "workspace/session_id.h"

#define CLONES_AT_ONCE 16

struct cloning {
	const json_t *spec;
	const char *ref;
	const char *const *ids;
	json_t **results;
};

static int clone_one(void *arg, size_t index, G_GNUC_UNUSED struct afs_error *unused)
{
	const struct cloning *cloning = arg;
	AFS_AUTO(afs_spec) *spec = afs_spec_from_json(cloning->spec);
	struct afs_error err;

	g_free(spec->id);
	g_free(spec->from);
	g_free(spec->fork_of);
	spec->id = g_strdup(cloning->ids[index]);
	spec->from = g_strdup(cloning->ref);
	spec->fork_of = g_strdup(cloning->ref);
	if (afs_sandbox_start(spec, NULL, &cloning->results[index], &err) < 0)
		cloning->results[index] =
			json_pack("{s:s, s:o}", "id", spec->id, "error", afs_json_text(err.msg));
	return 0;
}

int afs_sandbox_clone(const char *state_dir, const char *id, const char *const *new_ids, size_t count,
		      json_t **ret, struct afs_error *err)
{
	g_autoptr(json_t) spec = NULL;
	g_autoptr(json_t) saved = NULL;

	for (size_t i = 0; i < count; i++)
		if (afs_session_id_check_new(new_ids[i], err) < 0)
			return afs_error_result(err);
	if (afs_sandbox_ask(state_dir, id, "spec", &spec, err) < 0 ||
	    afs_sandbox_ask(state_dir, id, "save", &saved, err) < 0)
		return afs_error_result(err);

	json_int_t commit = json_integer_value(json_object_get(saved, "commit"));
	g_autofree char *ref = g_strdup_printf("%s@%" JSON_INTEGER_FORMAT, id, commit);
	g_autofree json_t **results = g_new0(json_t *, count);
	json_t *made = json_array(), *failed = json_array();

	afs_parallel(count, CLONES_AT_ONCE, clone_one, &(struct cloning){ spec, ref, new_ids, results }, err);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(json_object_get(results[i], "error") ? failed : made, results[i]);
	*ret = json_pack("{s:s, s:I, s:o, s:o}", "source", id, "commit", commit, "sandboxes", made, "failed",
			 failed);
	return 0;
}
