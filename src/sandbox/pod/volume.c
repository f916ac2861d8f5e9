#include "sandbox/pod/volume.h"

#include <stdint.h>
#include <sys/stat.h>

#include "base/program.h"
#include "control/wire.h"
#include "fs/mount_point.h"
#include "sandbox/prepare.h"
#include "workspace/session_id.h"

static int check_task(const struct afs_spec *spec, struct afs_error *err)
{
	struct afs_ref_name parent;

	if (afs_session_id_check(spec->id ?: "", err) < 0)
		return afs_error_result(err);
	if (spec->from && afs_ref_name_parse(spec->from, &parent, err) < 0)
		return afs_wrap(err, "in a pod, --from names a session or its snapshot");
	return afs_sandbox_check_traceparent(spec, err);
}

int afs_pod_task_apply(const struct afs_spec *base, json_t *task, struct afs_spec **ret,
		       struct afs_error *err)
{
	g_autoptr(json_t) all = afs_spec_to_json(base);

	json_object_set(all, "id", json_object_get(task, "id"));
	for (const struct afs_spec_option *o = afs_spec_table; o->name; o++) {
		json_t *value = o->uses & AFS_SPEC_TASK ? json_object_get(task, o->name) : NULL;

		if (value && o->type == AFS_SPEC_VARIABLES)
			json_array_extend(json_object_get(all, o->name), value);
		else if (value)
			json_object_set(all, o->name, value);
	}

	AFS_AUTO(afs_spec) *spec = afs_spec_from_json(all);

	if (check_task(spec, err) < 0)
		return afs_error_result(err);
	spec->fork_of = g_strdup(spec->from);
	*ret = g_steal_pointer(&spec);
	return 0;
}

char *afs_pod_path(const char *volume, const char *name)
{
	return g_build_filename(volume, AFS_POD_DIR, name, NULL);
}

bool afs_pod_has(const char *volume, const char *name)
{
	g_autofree char *path = afs_pod_path(volume, name);

	return access(path, F_OK) == 0;
}

json_t *afs_pod_read(const char *volume, const char *name)
{
	g_autofree char *path = afs_pod_path(volume, name);

	return json_load_file(path, 0, NULL);
}

static int write_file(const char *volume, const char *name, struct afs_bytes bytes, int mode,
		      struct afs_error *err)
{
	g_autofree char *path = afs_pod_path(volume, name);
	g_autoptr(GError) error = NULL;

	if (!g_file_set_contents_full(path, (const char *)bytes.data, (gssize)bytes.size,
				      G_FILE_SET_CONTENTS_CONSISTENT, mode, &error))
		return afs_fail(err, EIO, "%s", error->message);
	return 0;
}

int afs_pod_write(const char *volume, const char *name, const json_t *value, struct afs_error *err)
{
	g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);

	return write_file(volume, name, afs_bytes_of_text(text),
			  g_str_equal(name, AFS_POD_ENDED) ? 0644 : 0600, err);
}

int afs_pod_volume_claim(const char *volume, struct afs_error *err)
{
	g_autofree char *dir = afs_pod_path(volume, NULL);

	/* Anyone may write to a new emptyDir. */
	if (chmod(volume, 0755) < 0 || g_mkdir_with_parents(dir, 0755) < 0 || chmod(dir, 0755) < 0)
		return afs_fail_errno(err, "take the pod's volume at %s, which --workspace names", volume);
	return 0;
}

int afs_pod_volume_clear(const char *volume, struct afs_error *err)
{
	g_autofree char *current = g_build_filename(volume, AFS_POD_CURRENT, NULL);
	g_autofree char *socket_path = afs_pod_path(volume, AFS_POD_SOCKET);
	g_autoptr(GPtrArray) table = NULL;

	unlink(socket_path);
	if (afs_mount_table_read(&table, err) < 0)
		return afs_error_result(err);

	const struct afs_mount *mount = afs_mount_table_holding(table, current);

	return mount && afs_mount_clear_if_dead(mount, err) < 0 ? afs_error_result(err) : 0;
}

static int install_init(const char *volume, struct afs_error *err)
{
	g_autofree char *source = afs_program_path("agentfs-init");
	g_autofree char *program = NULL;
	g_autoptr(GError) error = NULL;
	size_t size = 0;

	/* One that is there may be running. */
	if (afs_pod_has(volume, AFS_POD_INIT))
		return 0;
	if (!g_file_get_contents(source, &program, &size, &error))
		return afs_fail(err, ENOENT, "the installation is incomplete: %s", error->message);
	return write_file(volume, AFS_POD_INIT, afs_bytes_at(program, size), 0755, err);
}

int afs_pod_volume_listen(const char *volume, struct afs_error *err)
{
	g_autofree char *dir = afs_pod_path(volume, NULL);
	g_autofree char *path = afs_pod_path(volume, AFS_POD_SOCKET);

	if (install_init(volume, err) < 0)
		return afs_error_result(err);

	AFS_AUTO_FD int fd = afs_control_listen(dir, err);

	if (fd < 0)
		return afs_error_result(err);
	return chmod(path, 0666) < 0 ? afs_fail_errno(err, "chmod %s", path) : g_steal_fd(&fd);
}

/* Every pod's volume has the same path, and pods may share the state directory. */
int afs_pod_control_dir(const char *state_dir, const char *volume, char **ret, struct afs_error *err)
{
	g_autofree char *dir = afs_pod_path(volume, NULL);
	struct stat st;

	if (stat(dir, &st) < 0)
		return afs_fail_errno(err, "no sidecar serves %s, which --workspace names", volume);
	*ret = g_strdup_printf("%s/pods/%jx-%jx", state_dir, (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return 0;
}
