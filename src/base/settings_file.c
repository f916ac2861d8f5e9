/* The configuration file: a key file, taken as editors on any system save it. */
#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "base/settings_internal.h"

#define CONFIG_BYTES_MAX (64 * AFS_KIB)
#define CONFIG_NAME "agentfs/agentfs.conf"
#define GROUP "agentfs"
#define OVERRIDE_GROUP "sessions"
#define PRESET_GROUP "preset"
#define VARIABLE_PREFIX "env."

/* The text as UTF-8 with no byte-order mark, or NULL. */
static char *decode(const char *text, size_t size)
{
	g_autofree char *converted = NULL;

	if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
		text = converted = g_convert(text, (gssize)size, "UTF-8", "UTF-16", NULL, &size, NULL);
	if (!text || !g_utf8_validate_len(text, size, NULL))
		return NULL;

	size_t mark = afs_bom_size(afs_bytes_at(text, size));

	return g_strndup(text + mark, size - mark);
}

static int unquote(const char *name, char *value, struct afs_error *err)
{
	size_t length = strlen(g_strstrip(value));

	if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0]) {
		memmove(value, value + 1, length - 2);
		value[length - 2] = '\0';
	} else if (strstr(value, " #") || strstr(value, "\t#")) {
		return afs_fail(err, EINVAL,
				"%s: put a comment on its own line, or quote a value that has ' #'", name);
	}
	return 0;
}

static int clean_value(const struct afs_setting *setting, char *value, struct afs_error *err)
{
	if (unquote(setting->name, value, err) < 0)
		return afs_error_result(err);
	if (afs_setting_is_path(setting, value) && !g_path_is_absolute(value) &&
	    !g_str_has_prefix(value, "~/"))
		return afs_fail(err, EINVAL, "%s: '%s' must be an absolute path", setting->name, value);
	return 0;
}

static bool is_overridden(const struct afs_settings *settings, const struct afs_setting *setting)
{
	return afs_settings_has(settings, setting) || afs_getenv(setting->aws_variables[0]) ||
	       afs_getenv(setting->aws_variables[1]);
}

/* in_file collects the file's own settings, so that overridden ones are checked too. */
static int read_key(struct afs_settings *settings, struct afs_settings *in_file, const char *key, char *value,
		    struct afs_error *err)
{
	const struct afs_setting *setting = afs_setting_find(key);

	if (!setting)
		return afs_fail(err, EINVAL, "unknown setting '%s'", key);
	if (setting->type == AFS_SETTING_FLAG || g_str_equal(setting->name, "from"))
		return afs_fail(err, EINVAL, "%s is for one mount: give it as an option", setting->name);
	if (afs_settings_has(in_file, setting))
		return afs_fail(err, EINVAL, "%s is set twice", setting->name);
	if (clean_value(setting, value, err) < 0 || afs_settings_set(in_file, setting, value, err) < 0)
		return afs_error_result(err);
	return is_overridden(settings, setting) ? 0 : afs_settings_set(settings, setting, value, err);
}

static int read_override(struct afs_settings *settings, GKeyFile *file, const char *group,
			 const char *pattern, struct afs_error *err)
{
	AFS_AUTO_SETTINGS in_file = AFS_SETTINGS_INIT;
	g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);
	struct afs_settings *override = NULL;

	if (afs_settings_add_override(settings, pattern, &override, err) < 0)
		return afs_error_result(err);
	for (char **key = keys; *key; key++) {
		g_autofree char *value = g_key_file_get_value(file, group, *key, NULL);
		const struct afs_setting *setting = NULL;

		if (afs_setting_find_overridable(*key, &setting, err) < 0 ||
		    read_key(override, &in_file, *key, value, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static void preset_free(void *arg)
{
	struct afs_preset *preset = arg;

	g_free(preset->name);
	g_free(preset->allow);
	g_strfreev(preset->env);
	g_free(preset);
}

static bool is_word(const char *text, const char *punctuation)
{
	g_autofree char *allowed = g_strconcat(G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, punctuation, NULL);

	return *text && !g_ascii_isdigit(*text) && !text[strspn(text, allowed)];
}

static int read_preset_key(struct afs_preset *preset, const char *key, char *value, struct afs_error *err)
{
	size_t prefix = strlen(VARIABLE_PREFIX);
	bool is_allow = g_ascii_strcasecmp(key, "allow") == 0;

	if (!is_allow &&
	    (g_ascii_strncasecmp(key, VARIABLE_PREFIX, prefix) != 0 || !is_word(key + prefix, "_")))
		return afs_fail(err, EINVAL, "unknown setting '%s'; use allow or " VARIABLE_PREFIX "NAME",
				key);
	if (is_allow ? preset->allow : g_environ_getenv(preset->env, key + prefix))
		return afs_fail(err, EINVAL, "%s is set twice", key);
	if (unquote(key, value, err) < 0)
		return afs_error_result(err);
	if (is_allow)
		preset->allow = g_strdup(value);
	else
		preset->env = g_environ_setenv(preset->env, key + prefix, value, TRUE);
	return 0;
}

static int read_preset(struct afs_settings *settings, GKeyFile *file, const char *group, const char *name,
		       struct afs_error *err)
{
	if (!is_word(name, "_-"))
		return afs_fail(err, EINVAL, "a preset's name is a word of letters, digits, '-' and '_'");
	if (!settings->presets)
		settings->presets = g_ptr_array_new_with_free_func(preset_free);

	g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);
	struct afs_preset *preset = g_new(struct afs_preset, 1);

	*preset = (struct afs_preset){ .name = g_ascii_strdown(name, -1), .env = g_new0(char *, 1) };
	g_ptr_array_add(settings->presets, preset);
	for (char **key = keys; *key; key++) {
		g_autofree char *value = g_key_file_get_value(file, group, *key, NULL);

		if (read_preset_key(preset, *key, value, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

static void read_sandbox(struct afs_settings *settings, GKeyFile *file, const char *group)
{
	g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);

	if (!settings->sandbox)
		settings->sandbox = g_ptr_array_new_with_free_func(g_free);
	for (char **key = keys; *key; key++) {
		g_autofree char *value = g_key_file_get_value(file, group, *key, NULL);

		g_ptr_array_add(settings->sandbox, g_strconcat(*key, "=", value, NULL));
	}
}

static int read_group(struct afs_settings *settings, struct afs_settings *in_file, GKeyFile *file,
		      const char *group, struct afs_error *err)
{
	g_autofree char *heading = g_strstrip(g_strdup(group));
	char *pattern = heading;
	const char *kind = strsep(&pattern, " \t");

	if (pattern && g_ascii_strcasecmp(kind, OVERRIDE_GROUP) == 0)
		return read_override(settings, file, group, g_strchug(pattern), err) < 0
			       ? afs_wrap(err, "[%s]", group)
			       : 0;
	if (pattern && g_ascii_strcasecmp(kind, PRESET_GROUP) == 0)
		return read_preset(settings, file, group, g_strchug(pattern), err) < 0
			       ? afs_wrap(err, "[%s]", group)
			       : 0;
	if (!pattern && g_ascii_strcasecmp(kind, "sandbox") == 0) {
		read_sandbox(settings, file, group);
		return 0;
	}
	if (pattern || g_ascii_strcasecmp(kind, GROUP) != 0)
		return afs_fail(err, EINVAL,
				"unknown section [%s]; use [" GROUP "], [" OVERRIDE_GROUP
				" PATTERN], [sandbox] or [" PRESET_GROUP " NAME]",
				group);

	g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);

	for (char **key = keys; *key; key++) {
		g_autofree char *value = g_key_file_get_value(file, group, *key, NULL);

		if (read_key(settings, in_file, *key, value, err) < 0)
			return afs_error_result(err);
	}
	return 0;
}

int afs_settings_read_config(struct afs_settings *settings, const char *text, size_t size,
			     struct afs_error *err)
{
	g_autofree char *decoded = decode(text, size);

	if (!decoded)
		return afs_fail(err, EINVAL, "not UTF-8 text");

	/* The first heading is optional. */
	g_autofree char *whole = g_strconcat("[" GROUP "]\n", g_strdelimit(decoded, "\r", '\n'), NULL);
	g_autoptr(GKeyFile) file = g_key_file_new();
	g_autoptr(GError) error = NULL;

	if (!g_key_file_load_from_data(file, whole, strlen(whole), G_KEY_FILE_KEEP_TRANSLATIONS, &error))
		return afs_fail(err, EINVAL, "%s", error->message);

	AFS_AUTO_SETTINGS in_file = AFS_SETTINGS_INIT;
	g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);

	for (char **group = groups; *group; group++)
		if (read_group(settings, &in_file, file, *group, err) < 0)
			return afs_error_result(err);
	return 0;
}

static int load_file(struct afs_settings *settings, const char *path, struct afs_error *err)
{
	FILE *stream = fopen(path, "re");

	if (!stream)
		return afs_fail_errno(err, "configuration file %s", path);

	g_autofree char *text = g_malloc(CONFIG_BYTES_MAX + 1);
	size_t size = fread(text, 1, CONFIG_BYTES_MAX + 1, stream);
	int rc = ferror(stream) ? afs_fail_errno(err, "read") : 0;

	fclose(stream);
	if (rc == 0 && size > CONFIG_BYTES_MAX)
		rc = afs_fail(err, EFBIG, "larger than 64 KiB");
	if (rc == 0)
		rc = afs_settings_read_config(settings, text, size, err);
	return rc < 0 ? afs_wrap(err, "configuration file %s", path) : 0;
}

char *afs_config_path(void)
{
	const char *named = afs_getenv("AGENTFS_CONFIG");

	if (named)
		return g_strdup(named);

	g_autofree char *own = g_build_filename(g_get_user_config_dir(), CONFIG_NAME, NULL);
	const char *path = g_file_test(own, G_FILE_TEST_EXISTS) ? own : "/etc/" CONFIG_NAME;

	return g_file_test(path, G_FILE_TEST_EXISTS) ? g_strdup(path) : NULL;
}

int afs_settings_load_config(struct afs_settings *settings, struct afs_error *err)
{
	g_autofree char *path = afs_config_path();

	return path ? load_file(settings, path, err) : 0;
}
