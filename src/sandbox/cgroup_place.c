/* Where a sandbox's cgroup goes. */
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>

#include "base/mount_table.h"
#include "base/system.h"
#include "sandbox/cgroup_internal.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define UNIFIED "unified"

enum {
	MOUNTINFO_ROOT = 3,
	MOUNTINFO_POINT = 4
};

static char **read_lines(const char *dir, const char *file)
{
	g_autofree char *text = afs_cgroup_read(dir, file);

	return g_strsplit(text ?: "", "\n", -1);
}

static bool serves(const char *filesystem, const char *controller)
{
	if (!*controller)
		return g_str_has_prefix(filesystem, "cgroup2 ");
	if (!g_str_has_prefix(filesystem, "cgroup "))
		return false;

	g_auto(GStrv) options = g_strsplit(strrchr(filesystem, ' ') + 1, ",", -1);

	return g_strv_contains((const char *const *)options, controller);
}

/* A container may be shown only a part of a hierarchy, so a path can start above the mount's root. */
static char *locate(char **mountinfo, const char *controller, const char *path)
{
	for (char **line = mountinfo; *line; line++) {
		const char *rest = strstr(*line, " - ");

		if (!rest || !serves(rest + strlen(" - "), controller))
			continue;

		g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
		g_autofree char *root = g_strcompress(fields[MOUNTINFO_ROOT]);

		if (g_str_has_prefix(fields[MOUNTINFO_POINT], CGROUP_ROOT) && afs_path_is_within(path, root))
			return g_build_filename(fields[MOUNTINFO_POINT], path + strlen(root), NULL);
	}
	return NULL;
}

static void add_hierarchy(struct afs_cgroup *cgroup, char **mountinfo, const char *controllers,
			  const char *parent)
{
	g_auto(GStrv) names = g_strsplit(*controllers ? controllers : UNIFIED, ",", -1);
	g_autofree char *dir = locate(mountinfo, *controllers ? names[0] : "", parent);

	if (!dir)
		return;

	g_autofree char *own = g_build_filename(dir, cgroup->name, NULL);

	for (char **name = names; *name; name++)
		json_object_set_new(cgroup->dirs, *name, json_string(own));
}

int afs_cgroup_plan(const struct afs_spec *spec, struct afs_cgroup **ret, struct afs_error *err)
{
	AFS_AUTO(afs_cgroup) *cgroup = g_new0(struct afs_cgroup, 1);
	g_auto(GStrv) memberships = read_lines("/proc/self", "cgroup");
	g_auto(GStrv) mountinfo = read_lines("/proc/self", "mountinfo");
	g_autofree char *named = NULL;
	struct statfs root;
	uint64_t bits = 0;

	if (spec->cgroup_parent) {
		const char *path = spec->cgroup_parent;

		named = g_canonicalize_filename(
			path + (g_str_has_prefix(path, CGROUP_ROOT "/") ? strlen(CGROUP_ROOT) : 0), "/");
	}
	afs_system.random(&bits, sizeof(bits));
	cgroup->v2 = statfs(CGROUP_ROOT, &root) == 0 && root.f_type == CGROUP2_SUPER_MAGIC;
	cgroup->name = g_strdup_printf("agentfs-%016" PRIx64, bits);
	cgroup->dirs = json_object();
	for (char **line = memberships; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		if (g_strv_length(fields) == 3 && !(cgroup->v2 && *fields[1]))
			add_hierarchy(cgroup, mountinfo, fields[1], named ?: fields[2]);
	}
	if (json_object_size(cgroup->dirs) == 0)
		return afs_fail(err, ENOTSUP, "no limit can be enforced: mount the cgroups at " CGROUP_ROOT);

	/* Runtimes take a relative path from their own cgroup only with version 1. */
	cgroup->oci_path = cgroup->v2 ? g_strdup(afs_cgroup_dir(cgroup, UNIFIED) + strlen(CGROUP_ROOT))
				      : g_build_filename(named ?: "", cgroup->name, NULL);
	*ret = g_steal_pointer(&cgroup);
	return 0;
}

int afs_cgroup_save(const struct afs_cgroup *cgroup, const char *path, struct afs_error *err)
{
	g_autoptr(json_t) json = json_pack("{s:b, s:O}", "v2", cgroup->v2, "dirs", cgroup->dirs);

	return json_dump_file(json, path, 0) < 0 ? afs_fail_errno(err, "write %s", path) : 0;
}

struct afs_cgroup *afs_cgroup_load(const char *path)
{
	g_autoptr(json_t) json = json_load_file(path, 0, NULL);

	if (!json_is_object(json_object_get(json, "dirs")))
		return NULL;

	struct afs_cgroup *cgroup = g_new0(struct afs_cgroup, 1);

	cgroup->v2 = json_is_true(json_object_get(json, "v2"));
	cgroup->dirs = json_incref(json_object_get(json, "dirs"));
	return cgroup;
}

void afs_cgroup_free(struct afs_cgroup *cgroup)
{
	if (!cgroup)
		return;
	json_decref(cgroup->dirs);
	g_free(cgroup->name);
	g_free(cgroup->oci_path);
	g_free(cgroup);
}

const char *afs_cgroup_dir(const struct afs_cgroup *cgroup, const char *controller)
{
	return afs_json_string(cgroup->dirs, cgroup->v2 ? UNIFIED : controller);
}

const char *afs_cgroup_name(const struct afs_cgroup *cgroup)
{
	return cgroup->name;
}

const char *afs_cgroup_oci_path(const struct afs_cgroup *cgroup)
{
	return cgroup->oci_path;
}
