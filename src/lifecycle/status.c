#include "lifecycle/status.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/mount_table.h"
#include "base/order.h"
#include "workspace/salvage.h"

#define QUERIES_AT_ONCE 128

/* The paths in a folder, sorted. One that does not exist has none. */
static int list_folder(const char *parent, const char *name, GPtrArray **ret, struct afs_error *err)
{
	g_autofree char *folder = g_build_filename(parent, name, NULL);
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) dir = g_dir_open(folder, 0, &error);

	if (!dir && error->code != G_FILE_ERROR_NOENT && error->code != G_FILE_ERROR_NOTDIR)
		return afs_fail(err, EIO, "%s", error->message);
	*ret = g_ptr_array_new_with_free_func(g_free);
	while (dir && (name = g_dir_read_name(dir)))
		g_ptr_array_add(*ret, g_build_filename(folder, name, NULL));
	g_ptr_array_sort(*ret, afs_compare_string_elements);
	return 0;
}

/* Folders of journals and of sockets are both named SESSION.SUFFIX. */
static char *session_of(const char *folder)
{
	char *name = g_path_get_basename(folder), *dot = strrchr(name, '.');

	if (dot)
		*dot = '\0';
	return name;
}

static void folder_free(void *arg)
{
	struct afs_journal_folder *folder = arg;

	g_strfreev(folder->settings);
	g_free(folder->session);
	g_free(folder->path);
	g_free(folder);
}

static int describe_folder(const char *path, struct afs_journal_folder *folder, struct afs_error *err)
{
	g_autoptr(GPtrArray) files = NULL;

	*folder = (struct afs_journal_folder){ .path = g_strdup(path),
					       .session = session_of(path),
					       .settings = afs_staging_read_store(path),
					       .use = afs_staging_use_of(path) };
	folder->store = g_environ_getenv(folder->settings, "store");
	if (list_folder(path, NULL, &files, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < files->len; i++) {
		const char *file = files->pdata[i];
		struct statx st;

		if (!strstr(strrchr(file, '/'), AFS_JOURNAL_SUFFIX) ||
		    statx(AT_FDCWD, file, 0, STATX_SIZE | STATX_BTIME | STATX_MTIME, &st) < 0)
			continue;

		struct statx_timestamp made = st.stx_mask & STATX_BTIME ? st.stx_btime : st.stx_mtime;
		int64_t made_ms = made.tv_sec * 1000 + made.tv_nsec / 1000000;

		folder->bytes += st.stx_size;
		folder->oldest_ms = folder->oldest_ms ? MIN(folder->oldest_ms, made_ms) : made_ms;
	}
	return 0;
}

int afs_status_journals(const char *state_dir, GPtrArray **ret, struct afs_error *err)
{
	g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(folder_free);
	g_autoptr(GPtrArray) paths = NULL;

	if (list_folder(state_dir, AFS_STAGING_FOLDER, &paths, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < paths->len; i++) {
		if (!g_file_test(paths->pdata[i], G_FILE_TEST_IS_DIR))
			continue;
		g_ptr_array_add(folders, g_new(struct afs_journal_folder, 1));
		if (describe_folder(paths->pdata[i], folders->pdata[folders->len - 1], err) < 0)
			return afs_error_result(err);
	}
	*ret = g_steal_pointer(&folders);
	return 0;
}

int afs_status_salvaged(const char *state_dir, GPtrArray **ret, struct afs_error *err)
{
	return list_folder(state_dir, AFS_SALVAGE_FOLDER, ret, err);
}

struct survey {
	GPtrArray *table, *sources;
	const char *command;
	json_t **replies;
};

static const char *mount_point_of(const GPtrArray *table, const char *source)
{
	for (guint i = 0; i < table->len; i++) {
		const struct afs_mount *mount = table->pdata[i];

		if (g_str_equal(mount->source, source))
			return mount->dir;
	}
	return NULL;
}

static int ask_daemon(void *arg, size_t index, struct afs_error *err)
{
	const struct survey *survey = arg;
	const char *source = survey->sources->pdata[index];
	const char *mount_point = mount_point_of(survey->table, source);
	g_autofree char *session = session_of(source);
	pid_t pid = 0;
	int rc = afs_control_query(source, survey->command, &survey->replies[index], &pid, err);

	if (rc == 0 || (!mount_point && rc != -ETIMEDOUT))
		return 0;

	const char *state = rc == -ECONNREFUSED ? "dead" : "unresponsive";

	survey->replies[index] =
		json_pack("{s:o, s:o, s:s, s:o, s:o}", "session", afs_json_text(session), "mount_point",
			  afs_json_text(mount_point), "state", rc == -EACCES ? "forbidden" : state, "pid",
			  pid ? json_integer(pid) : json_null(), "last_error", afs_json_text(err->msg));
	if (g_str_has_prefix(session, AFS_SHARED_LABEL)) {
		json_object_del(survey->replies[index], "session");
		json_object_set_new(survey->replies[index], "shared", json_true());
	}
	return 0;
}

/* One daemon can go by two paths, as when the state directory is reached through a link. */
static bool is_listed(const GPtrArray *sources, const char *source)
{
	for (guint i = 0; i < sources->len; i++)
		if (g_strcmp0(strrchr(sources->pdata[i], '/'), strrchr(source, '/')) == 0)
			return true;
	return false;
}

static int survey_mounts(const char *state_dir, const char *command, bool with_others, json_t **ret,
			 struct afs_error *err)
{
	g_autoptr(GPtrArray) sources = g_ptr_array_new();
	g_autoptr(GPtrArray) sockets = NULL;
	g_autoptr(GPtrArray) table = NULL;

	if (afs_mount_table_read(&table, err) < 0 || list_folder(state_dir, "mounts", &sockets, err) < 0)
		return afs_error_result(err);
	for (guint i = 0; i < table->len; i++) {
		const struct afs_mount *mount = table->pdata[i];

		if (afs_mount_is_ours(mount) && !is_listed(sources, mount->source) &&
		    (with_others || is_listed(sockets, mount->source)))
			g_ptr_array_add(sources, mount->source);
	}
	for (guint i = 0; i < sockets->len; i++)
		if (!is_listed(sources, sockets->pdata[i]))
			g_ptr_array_add(sources, sockets->pdata[i]);

	g_autofree json_t **replies = g_new0(json_t *, sources->len);

	*ret = json_array();
	afs_parallel(sources->len, QUERIES_AT_ONCE, ask_daemon,
		     &(struct survey){ table, sources, command, replies }, err);
	for (guint i = 0; i < sources->len; i++) {
		if (!replies[i])
			continue;

		g_autofree char *name = g_path_get_basename(sources->pdata[i]);

		json_object_set_new(replies[i], "daemon", afs_json_text(name));
		json_array_append_new(*ret, replies[i]);
	}
	return 0;
}

int afs_status_mounts(const char *state_dir, json_t **ret, struct afs_error *err)
{
	return survey_mounts(state_dir, "status", true, ret, err);
}

int afs_status_mount_metrics(const char *state_dir, json_t **ret, struct afs_error *err)
{
	return survey_mounts(state_dir, "metrics", false, ret, err);
}
