/* Settings as mount(8) and fstab give them. */
#include <string.h>

#include "base/settings_internal.h"

/* What mount(8) and fstab pass to every helper. A mount is always nosuid, nodev and noatime. */
static bool is_generic_option(const char *name)
{
	static const char *const names[] = {
		"_netdev",    "async",      "atime",       "auto",     "comment",  "default_permissions",
		"defaults",   "dev",        "diratime",    "group",    "lazytime", "noatime",
		"noauto",     "nodev",      "nofail",      "nosuid",   "nouser",   "nodiratime",
		"nolazytime", "norelatime", "owner",       "relatime", "suid",     "nostrictatime",
		"user",       "users",      "strictatime", NULL,
	};

	return !*name || g_strv_contains(names, name) || g_ascii_strncasecmp(name, "x-", 2) == 0;
}

int afs_settings_set_mount_options(struct afs_settings *settings, const char *list, bool sloppy,
				   struct afs_error *err)
{
	g_auto(GStrv) options = g_strsplit(list, ",", -1);

	for (char **option = options; *option; option++) {
		char *value = *option;
		char *name = strsep(&value, "=");

		g_strstrip(name);

		/* In fstab, goofys's options keep their dashes. */
		const struct afs_setting *setting = afs_setting_find(name + strspn(name, "-"));

		if (setting && setting->scope & (AFS_SCOPE_STORE | AFS_SCOPE_MOUNT)) {
			if (afs_settings_set(settings, setting, value, err) < 0)
				return afs_error_result(err);
		} else if (g_str_equal(name, "rw")) {
			settings->read_only = false;
		} else if (g_str_equal(name, "exec")) {
			settings->noexec = false;
		} else if (!sloppy && !is_generic_option(name)) {
			return afs_fail(err, EINVAL, "unknown option '%s'", name);
		}
	}
	return 0;
}

int afs_settings_check_mount_kind(const struct afs_settings *settings, bool is_shared, struct afs_error *err)
{
	static const char *const of_shared[] = { "stat_cache_ttl", "type_cache_ttl", "dir_mode",
						 "file_mode",      "lock_lease",     NULL };
	static const char *const of_sessions[] = { "must_exist", "from",  "takeover",     "wait",
						   "fsync",      "quota", "quota_inodes", NULL };

	for (const struct afs_setting *s = afs_setting_table; s->name; s++)
		if (afs_settings_has(settings, s) &&
		    g_strv_contains(is_shared ? of_sessions : of_shared, s->name))
			return afs_fail(err, EINVAL, "%s is only for %s", s->name,
					is_shared ? "a session: leave it out"
						  : "a shared mount: name it as s3://BUCKET/PREFIX, or give "
						    "mount.agentfs --goofys");
	return 0;
}
