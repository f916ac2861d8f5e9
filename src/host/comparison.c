#include "host/comparison.h"

#include "base/parallel.h"
#include "transfer/base_rules.h"
#include "transfer/risks.h"
#include "workspace/reader.h"

static const char *const kind_names[] = {
	[AFS_CHANGE_ADDED] = "added",          [AFS_CHANGE_DELETED] = "deleted",
	[AFS_CHANGE_MODIFIED] = "modified",    [AFS_CHANGE_RENAMED] = "renamed",
	[AFS_CHANGE_RETYPED] = "type_changed",
};

int afs_comparison_paths(const char *const *given, size_t count, GStrv *ret, struct afs_error *err)
{
	g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
	bool whole = count == 0;

	for (size_t i = 0; i < count; i++) {
		g_auto(GStrv) names = g_strsplit(given[i], "/", 0);
		g_autofree char *path = g_canonicalize_filename(given[i], "/");

		if (!*given[i] || *given[i] == '/' || g_strv_contains((const char *const *)names, ".."))
			return afs_fail(err, EINVAL,
					"'%s': give a path from the top of the workspace, without ..",
					given[i]);
		whole |= !path[1];
		g_strv_builder_add(paths, path + 1);
	}
	*ret = whole ? NULL : g_strv_builder_end(paths);
	return 0;
}

struct opening {
	const struct afs_host *host;
	const struct afs_ref_name *refs;
	struct afs_comparison *comparison;
};

static int open_side(void *arg, size_t side, struct afs_error *err)
{
	const struct opening *opening = arg;

	return afs_host_read_through(opening->host, opening->comparison->reader, &opening->refs[side],
				     &opening->comparison->sides[side], err);
}

int afs_comparison_open(const struct afs_host *host, const struct afs_ref_name refs[2], GStrv paths, bool all,
			struct afs_comparison **ret, struct afs_error *err)
{
	AFS_AUTO(afs_comparison) *comparison = g_new0(struct afs_comparison, 1);

	comparison->reader =
		afs_reader_new(host->store, host->cache, host->settings->deadline_ms, host->settings->memory);
	if (afs_parallel(2, 2, open_side, &(struct opening){ host, refs, comparison }, err) < 0)
		return afs_error_result(err);

	AFS_AUTO(afs_base_rules) *rules = afs_base_rules_new(comparison->sides[0]);
	struct afs_changes_request request = {
		.before = comparison->sides[0],
		.after = comparison->sides[1],
		.one_session = g_str_equal(refs[0].session, refs[1].session),
		.paths = (const char *const *)paths,
		.filter = all ? (struct afs_change_filter){ 0 } : afs_base_rules_filter(rules),
	};

	if (afs_changes_find(&request, &comparison->changes, err) < 0)
		return afs_error_result(err);
	*ret = g_steal_pointer(&comparison);
	return 0;
}

void afs_comparison_free(struct afs_comparison *comparison)
{
	if (!comparison)
		return;
	afs_changes_free(comparison->changes);
	afs_workspace_free(comparison->sides[1]);
	afs_workspace_free(comparison->sides[0]);
	afs_reader_free(comparison->reader);
	g_free(comparison);
}

json_t *afs_json_with_bytes(json_t *object, const char *name, const char *bytes)
{
	json_object_set_new(object, name, afs_json_text(bytes));
	if (!g_utf8_validate(bytes, -1, NULL)) {
		g_autofree char *exact_name = g_strconcat(name, "_base64", NULL);
		g_autofree char *exact = g_base64_encode((const guchar *)bytes, strlen(bytes));

		json_object_set_new(object, exact_name, json_string(exact));
	}
	return object;
}

static json_t *version_to_json(const struct afs_file_state *version)
{
	if (!version->path)
		return json_null();

	json_t *object = json_pack("{s:o, s:I}", "mode", json_sprintf("%o", version->mode), "size",
				   (json_int_t)version->size);

	if (version->target)
		afs_json_with_bytes(object, "target", version->target);
	return afs_json_with_bytes(object, "path", version->path);
}

json_t *afs_change_to_json(const struct afs_change *change, const struct afs_line_counts *counts)
{
	json_t *flags = json_array(),
	       *object = afs_json_with_bytes(json_object(), "path", afs_change_path(change));

	for (unsigned risk = 1; risk < AFS_RISK_END; risk <<= 1)
		if (change->risks & risk)
			json_array_append_new(flags, json_string(afs_risk_name(risk)));
	json_object_update_new(object, json_pack("{s:s, s:o, s:o, s:o}", "kind", kind_names[change->kind],
						 "old", version_to_json(&change->old), "new",
						 version_to_json(&change->new), "flags", flags));
	if (counts)
		json_object_update_new(object, json_pack("{s:b, s:I, s:I}", "binary", counts->binary,
							 "lines_added", (json_int_t)counts->added,
							 "lines_deleted", (json_int_t)counts->deleted));
	return object;
}
