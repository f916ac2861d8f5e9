/* What people type: the configuration file, mount options, sizes and durations. */
#include "base/settings.h"
#include "fuzz.h"

/* Another program that is handed the settings as options must take them, and hand on the same. */
static void check_handing_on(const struct afs_settings *settings, enum afs_setting_scope scope)
{
	AFS_AUTO_SETTINGS again = AFS_SETTINGS_INIT;
	g_autoptr(GPtrArray) first = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) second = g_ptr_array_new_with_free_func(g_free);
	struct afs_error err;

	afs_settings_to_arguments(settings, scope, first);
	for (guint i = 0; i < first->len; i++) {
		g_auto(GStrv) parts = g_strsplit((char *)first->pdata[i] + strlen("--"), "=", 2);

		g_assert_cmpint(afs_settings_set(&again, afs_setting_find(parts[0]), parts[1], &err), ==, 0);
	}
	afs_settings_to_arguments(&again, scope, second);
	g_assert_cmpuint(first->len, ==, second->len);
	for (guint i = 0; i < first->len; i++)
		g_assert_cmpstr(first->pdata[i], ==, second->pdata[i]);
}

FUZZ_TARGET(settings)
{
	g_autofree char *text = g_strndup((const char *)input.data, input.size);
	AFS_AUTO_SETTINGS settings = AFS_SETTINGS_INIT;
	struct afs_error err;

	afs_settings_read_config(&settings, (const char *)input.data, input.size, &err);
	afs_settings_set_mount_options(&settings, text, true, &err);
	for (unsigned scope = AFS_SCOPE_STORE; scope <= AFS_SCOPE_NETWORK; scope *= 2)
		check_handing_on(&settings, scope);
}
