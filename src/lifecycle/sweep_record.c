#include "lifecycle/sweep_record.h"

#include "base/system.h"

#define FOLDER "sweeps"
#define SUFFIX ".json"

int afs_sweep_record_write(const char *state_dir, const struct afs_store *store, const char *shard, bool ok,
			   int64_t duration_ms, json_t *result, struct afs_error *err)
{
	g_autofree char *subject = g_strjoin("\n", store->url, store->origin ?: "", shard, NULL);
	g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, subject, -1);
	g_autofree char *folder = g_build_filename(state_dir, FOLDER, NULL);
	g_autofree char *path = g_strconcat(folder, "/", name, SUFFIX, NULL);
	g_autoptr(json_t) old = json_load_file(path, 0, NULL);
	json_int_t now_ms = afs_wall_ms();
	g_autoptr(GError) error = NULL;

	json_object_update_new(
		result, json_pack("{s:o, s:o, s:s, s:b, s:I, s:I, s:I}", "store", afs_json_text(store->url),
				  "endpoint", afs_json_text(store->origin), "shard", shard, "ok", ok,
				  "ended_ms", now_ms, "duration_ms", (json_int_t)duration_ms, "succeeded_ms",
				  ok ? now_ms : json_integer_value(json_object_get(old, "succeeded_ms"))));

	g_autofree char *text = json_dumps(result, JSON_COMPACT);

	if (g_mkdir_with_parents(folder, 0700) < 0)
		return afs_fail_errno(err, "make %s", folder);
	return g_file_set_contents(path, text, -1, &error) ? 0 : afs_fail(err, EIO, "%s", error->message);
}

json_t *afs_sweep_records_read(const char *state_dir)
{
	g_autofree char *folder = g_build_filename(state_dir, FOLDER, NULL);
	g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
	json_t *records = json_array();

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (g_str_has_suffix(name, SUFFIX))
			json_array_append_new(records, json_load_file(path, 0, NULL));
	}
	return records;
}
