#include "base/mount_table.h"

#include <limits.h>
#include <mntent.h>
#include <string.h>

/* Two paths, each byte of which may be escaped as four. Options that do not fit are dropped. */
#define LINE_BYTES_MAX (9 * PATH_MAX)

bool afs_mount_is_ours(const struct afs_mount *mount)
{
	return mount && g_str_equal(mount->type, "fuse." AFS_MOUNT_SUBTYPE);
}

static void mount_free(void *arg)
{
	struct afs_mount *mount = arg;

	g_free(mount->source);
	g_free(mount->dir);
	g_free(mount->type);
	g_free(mount);
}

GPtrArray *afs_mount_table_parse(FILE *stream)
{
	GPtrArray *table = g_ptr_array_new_with_free_func(mount_free);
	g_autofree char *line = g_malloc(LINE_BYTES_MAX);
	struct mntent entry;

	while (getmntent_r(stream, &entry, line, LINE_BYTES_MAX)) {
		struct afs_mount *mount = g_new(struct afs_mount, 1);
		g_autoptr(GString) source = g_string_new(entry.mnt_fsname);

		/* The kernel also escapes '#' in a source, which the C library does not undo. */
		g_string_replace(source, "\\043", "#", 0);
		*mount = (struct afs_mount){ g_strdup(source->str), g_strdup(entry.mnt_dir),
					     g_strdup(entry.mnt_type) };
		g_ptr_array_add(table, mount);
	}
	return table;
}

int afs_mount_table_read(GPtrArray **ret, struct afs_error *err)
{
	FILE *stream = fopen("/proc/self/mounts", "re");

	if (!stream)
		return afs_fail_errno(err, "read /proc/self/mounts");
	*ret = afs_mount_table_parse(stream);
	fclose(stream);
	return 0;
}

bool afs_path_is_within(const char *path, const char *dir)
{
	size_t length = g_str_equal(dir, "/") ? 0 : strlen(dir);

	return strncmp(path, dir, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

const struct afs_mount *afs_mount_table_holding(const GPtrArray *table, const char *path)
{
	const struct afs_mount *best = NULL;

	for (guint i = 0; i < table->len; i++) {
		const struct afs_mount *mount = table->pdata[i];

		if (afs_path_is_within(path, mount->dir) &&
		    (!best || strlen(mount->dir) >= strlen(best->dir)))
			best = mount;
	}
	return best;
}

const struct afs_mount *afs_mount_table_of_source(const GPtrArray *table, const char *source)
{
	for (guint i = table->len; i-- > 0;) {
		const struct afs_mount *mount = table->pdata[i];

		if (afs_mount_is_ours(mount) && g_str_equal(mount->source, source) &&
		    afs_mount_table_holding(table, mount->dir) == mount)
			return mount;
	}
	return NULL;
}
