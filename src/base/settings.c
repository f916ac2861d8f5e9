#include "base/settings.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/bytes.h"
#include "base/home.h"
#include "base/settings_internal.h"
#include "base/units.h"

#define CLASS_LENGTH_MAX 31
#define DEFAULT_CACHE_BYTES (10 * AFS_GIB)

#define ROW(name_, scope_, type_, member, placeholder_, help_)                                               \
	.name = (name_), .scope = AFS_SCOPE_##scope_, .type = AFS_SETTING_##type_,                           \
	.offset = offsetof(struct afs_settings, member), .placeholder = (placeholder_), .help = (help_)

const struct afs_setting afs_setting_table[] = {
	{ ROW("store", STORE, STORE, store, "STORE", "s3://BUCKET[/PREFIX] or a directory"),
	  .variable = "AGENTFS_STORE" },
	{ ROW("state_dir", STORE, DIRECTORY, state_dir, "DIR", "journals, logs, sockets"),
	  .variable = "AGENTFS_STATE_DIR" },
	{ ROW("cache_dir", STORE, DIRECTORY, cache_dir, "DIR", "the disposable cache"),
	  .variable = "AGENTFS_CACHE_DIR" },
	{ ROW("cache_size", STORE, SIZE, cache_size, "SIZE", "the cache's limit (default 10Gi)") },
	{ ROW("endpoint", STORE, TEXT, endpoint, "URL", "the S3 server, if not AWS"),
	  .aws_variables = { "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL" } },
	{ ROW("region", STORE, TEXT, region, "NAME", "the bucket's region"),
	  .aws_variables = { "AWS_REGION", "AWS_DEFAULT_REGION" } },
	{ ROW("profile", STORE, TEXT, profile, "NAME", "a profile in the AWS files"),
	  .aws_variables = { "AWS_PROFILE", "AWS_ACCESS_KEY_ID" } },
	{ ROW("addressing", STORE, CHOICE, addressing, "path|virtual", "where URLs name the bucket") },
	{ ROW("ca_bundle", STORE, DIRECTORY, ca_bundle, "FILE", "trust these authorities, not the system's"),
	  .aws_variables = { "AWS_CA_BUNDLE" } },
	{ ROW("provider", STORE, CHOICE, provider, "standard|oss|cos", "whose create-only header to send") },
	{ ROW("sse", STORE, CHOICE, sse, "s3|kms", "ask the server to encrypt each object") },
	{ ROW("sse_kms_key", STORE, TEXT, sse_kms_key, "KEY", "the KMS key's id, alias or ARN") },
	{ ROW("instance_metadata", STORE, CHOICE, instance_metadata, "on|off",
	      "use the EC2 instance's role (default: off)"),
	  .variable = "AGENTFS_INSTANCE_METADATA" },
	{ ROW("single_writer", STORE, FLAG, single_writer, NULL,
	      "accept a store that ignores If-None-Match") },
	{ ROW("uid", MOUNT, ID, uid, "NUMBER", "every file's owner (default: you; 1000 for root)") },
	{ ROW("gid", MOUNT, ID, gid, "NUMBER", "every file's group (default: yours; 1000 for root)") },
	{ ROW("idmap", MOUNT, CHOICE, idmap, "user|none", "one owner for all (default), or real owners") },
	{ ROW("must_exist", MOUNT, FLAG, must_exist, NULL, "fail rather than create the session") },
	{ ROW("from", MOUNT, TEXT, from, "REF", "create the session as a fork of this") },
	{ ROW("ro", MOUNT, FLAG, read_only, NULL, "mount read-only") },
	{ ROW("wait", MOUNT, DURATION, wait_ms, "DURATION", "wait this long for another writer to leave") },
	{ ROW("takeover", MOUNT, FLAG, takeover, NULL, "displace a writer on another host") },
	{ ROW("fsync", MOUNT, CHOICE, fsync, "store|local", "how far fsync goes (default: store)") },
	{ ROW("quota", MOUNT, SIZE, quota, "SIZE", "the most that the files may hold") },
	{ ROW("quota_inodes", MOUNT, COUNT, quota_inodes, "NUMBER", "the most files and directories") },
	{ ROW("staging_size", MOUNT, SIZE, staging_size, "SIZE",
	      "writes wait past this much unsaved (default 8Gi)") },
	{ ROW("memory", MOUNT, SIZE, memory, "SIZE", "the daemon's memory budget (default 192Mi)") },
	{ ROW("deadline", MOUNT, DURATION, deadline_ms, "DURATION",
	      "fsync and cold reads fail after this (default 60s)") },
	{ ROW("noexec", MOUNT, FLAG, noexec, NULL, "forbid running programs from the mount") },
	{ ROW("allow_other", MOUNT, FLAG, allow_other, NULL, "let root into an ordinary user's mount") },
	{ ROW("foreground", MOUNT, FLAG, foreground, NULL, "do not detach; log to standard error") },
	{ ROW("lock_lease", MOUNT, DURATION, lock_lease_ms, "DURATION",
	      "shared: a dead holder's lock lapses after this (default 30s)") },
	{ ROW("stat_cache_ttl", MOUNT, DURATION, stat_cache_ttl_ms, "DURATION",
	      "shared: trust a listing this long (default 1m)") },
	{ ROW("type_cache_ttl", MOUNT, DURATION, type_cache_ttl_ms, "DURATION",
	      "shared: the most that the kernel keeps a name (default 1m)") },
	{ ROW("dir_mode", MOUNT, MODE, dir_mode, "MODE", "shared: every directory's mode (default 0755)") },
	{ ROW("file_mode", MOUNT, MODE, file_mode, "MODE", "shared: every file's mode (default 0644)") },
	{ ROW("tier_after", SWEEP, AGE, tier_after_ms, "AGE",
	      "tier a session idle this long (default 24h), or never") },
	{ ROW("tier_class", SWEEP, CLASS, tier_class, "CLASS",
	      "the class to move to (default STANDARD_IA)") },
	{ ROW("tier_when", SWEEP, CHOICE, tier_when, "always|cheaper",
	      "cheaper skips tiering that would not pay") },
	{ ROW("expire_after", SWEEP, AGE, expire_after_ms, "AGE",
	      "delete a session idle this long (default 7d), or never") },
	{ ROW("drop_history_after", SWEEP, AGE, drop_history_after_ms, "AGE",
	      "drop an idle session's unnamed commits (default 7d)") },
	{ ROW("upstream_proxy", NETWORK, TEXT, upstream_proxy, "URL", "go out through this HTTP proxy"),
	  .variable = "AGENTFS_UPSTREAM_PROXY" },
	{ ROW("deny_addresses", NETWORK, TEXT, deny_addresses, "RANGES",
	      "never connect to these addresses") },
	{ ROW("max_timeout", TOOLS, DURATION, max_timeout_ms, "DURATION",
	      "the longest timeout that a call may ask for (default 300s)") },
	{ ROW("session_prefix", TOOLS, TEXT, session_prefix, "PREFIX",
	      "calls reach only the sessions whose ids start with this") },
	{ ROW("pod", TOOLS, DIRECTORY, pod, "DIR",
	      "calls reach only the session of the pod with this volume") },
	{ ROW("allow_uris", TOOLS, TEXT, allow_uris, "PREFIXES",
	      "code_runner may also read and write under these") },
	{ ROW("internal_names", TOOLS, TEXT, internal_names, "NAMES",
	      "hide these hosts and domains in code_runner's output") },
	{ ROW("internal_addresses", TOOLS, TEXT, internal_addresses, "RANGES",
	      "hide these addresses in code_runner's output") },
	{ ROW("no_code_check", TOOLS, FLAG, no_code_check, NULL,
	      "let code_runner run Python with any import or call") },
	{ ROW("no_redaction", TOOLS, FLAG, no_redaction, NULL, "leave code_runner's output as it is") },
	{ ROW("protocol_dir", PROTOCOL, DIRECTORY, protocol_dir, "DIR",
	      "more protocol versions, one in each *.json") },
	{ ROW("protocol_version", PROTOCOL, TEXT, protocol_version, "VERSION",
	      "for new sessions whose calls name none (default: built in)") },
	{ 0 },
};

G_STATIC_ASSERT(G_N_ELEMENTS(afs_setting_table) <= 64);

static void *member_of(struct afs_settings *settings, const struct afs_setting *setting)
{
	return (char *)settings + setting->offset;
}

static uint64_t bit_of(const struct afs_setting *setting)
{
	return (uint64_t)1 << (setting - afs_setting_table);
}

bool afs_settings_has(const struct afs_settings *settings, const struct afs_setting *setting)
{
	return settings->given & bit_of(setting);
}

void afs_settings_clear(struct afs_settings *settings)
{
	for (const struct afs_setting *s = afs_setting_table; s->name; s++)
		if (s->type != AFS_SETTING_FLAG && s->type < AFS_SETTING_SIZE)
			g_free(*(char **)member_of(settings, s));
	g_clear_pointer(&settings->presets, g_ptr_array_unref);
	g_clear_pointer(&settings->overrides, g_ptr_array_unref);
	g_clear_pointer(&settings->sandbox, g_ptr_array_unref);
	*settings = (struct afs_settings)AFS_SETTINGS_INIT;
}

const struct afs_setting *afs_setting_find(const char *name)
{
	g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), "-", '_');

	for (const struct afs_setting *s = afs_setting_table; s->name; s++)
		if (g_str_equal(s->name, plain))
			return s;
	return NULL;
}

bool afs_setting_is_path(const struct afs_setting *setting, const char *value)
{
	return setting->type == AFS_SETTING_DIRECTORY ||
	       (setting->type == AFS_SETTING_STORE && !strstr(value, ":/"));
}

static char *absolute_path(const char *path)
{
	g_autofree char *expanded = afs_expand_home(path);

	return g_canonicalize_filename(expanded, NULL);
}

/* Ceph's operators name their own classes, in any case, so only the known names are put in capitals. */
static int parse_class(const char *value, char **ret, struct afs_error *err)
{
	static const char *const archives[] = { "GLACIER",           "DEEP_ARCHIVE", "ARCHIVE",
						"COLDARCHIVE",       "COLD_ARCHIVE", "DEEPCOLDARCHIVE",
						"DEEP_COLD_ARCHIVE", "MAZ_ARCHIVE",  NULL };
	static const char *const known[] = {
		"STANDARD",           "STANDARD_IA", "ONEZONE_IA", "GLACIER_IR", "INTELLIGENT_TIERING",
		"REDUCED_REDUNDANCY", "NEARLINE",    "COLDLINE",   NULL
	};
	g_autofree char *name = g_strdelimit(g_ascii_strup(value, -1), "-", '_');

	if (strlen(name) > CLASS_LENGTH_MAX || name[strspn(name, G_CSET_A_2_Z G_CSET_DIGITS "_.")])
		return afs_fail(err, EINVAL, "'%s' is not a storage class, such as STANDARD_IA", value);
	if (g_strv_contains(archives, name))
		return afs_fail(err, EINVAL,
				"%s needs a restore before any read, so a session could not be mounted; "
				"use STANDARD_IA or GLACIER_IR",
				name);
	*ret = g_strdup(g_strv_contains(known, name) ? name : value);
	return 0;
}

static int parse_text(const struct afs_setting *setting, const char *value, char **member,
		      struct afs_error *err)
{
	g_autofree char *text = NULL;

	if (setting->type == AFS_SETTING_CHOICE) {
		g_auto(GStrv) choices = g_strsplit(setting->placeholder, "|", -1);

		text = g_ascii_strdown(value, -1);
		if (!g_strv_contains((const char *const *)choices, text))
			return afs_fail(err, EINVAL, "'%s' is not one of %s", value, setting->placeholder);
	} else if (setting->type == AFS_SETTING_CLASS) {
		if (parse_class(value, &text, err) < 0)
			return afs_error_result(err);
	} else {
		text = afs_setting_is_path(setting, value) ? absolute_path(value) : g_strdup(value);
	}
	g_free(*member);
	*member = g_steal_pointer(&text);
	return 0;
}

/* goofys reads a number with no leading 0 as decimal, and chmod as octal, so that is refused. */
static int parse_mode(const char *value, uint32_t *ret, struct afs_error *err)
{
	const char *digits = g_str_has_prefix(value, "0o") ? value + 2 : value;
	guint64 mode = 0;

	if (*value != '0' || !g_ascii_string_to_unsigned(digits, 8, 0, 0777, &mode, NULL))
		return afs_fail(err, EINVAL,
				"'%s' is not a mode from 0 to 0777 with a leading 0, such as 0644", value);
	*ret = (uint32_t)mode;
	return 0;
}

static int parse_value(const struct afs_setting *setting, const char *value, void *member,
		       struct afs_error *err)
{
	guint64 id = 0;

	if (setting->type == AFS_SETTING_FLAG) {
		if (value)
			return afs_fail(err, EINVAL, "takes no value");
		*(bool *)member = true;
		return 0;
	}
	if (!value || !*value)
		return afs_fail(err, EINVAL, "needs a value (%s)", setting->placeholder);

	switch (setting->type) {
	case AFS_SETTING_SIZE:
		if (afs_size_parse(value, member) < 0)
			return afs_fail(err, EINVAL, "'%s' is not a size, such as 512M or 4Gi", value);
		return 0;
	case AFS_SETTING_COUNT:
		if (!g_ascii_string_to_unsigned(value, 10, 0, INT64_MAX, member, NULL))
			return afs_fail(err, EINVAL, "'%s' is not a whole number", value);
		return 0;
	case AFS_SETTING_DURATION:
		if (afs_duration_parse(value, member) < 0)
			return afs_fail(err, EINVAL, "'%s' is not a duration, such as 90s or 7d", value);
		return 0;
	case AFS_SETTING_AGE:
		if (g_ascii_strcasecmp(value, "never") == 0)
			*(int64_t *)member = AFS_NEVER;
		else if (afs_duration_parse(value, member) < 0)
			return afs_fail(err, EINVAL, "'%s' is not a duration, such as 90s or 7d, or never",
					value);
		return 0;
	case AFS_SETTING_ID:
		if (!g_ascii_string_to_unsigned(value, 10, 0, AFS_NO_ID - 1, &id, NULL))
			return afs_fail(err, EINVAL, "'%s' is not a number from 0 to %u", value,
					AFS_NO_ID - 1);
		*(uint32_t *)member = (uint32_t)id;
		return 0;
	case AFS_SETTING_MODE:
		return parse_mode(value, member, err);
	default:
		return parse_text(setting, value, member, err);
	}
}

int afs_settings_set(struct afs_settings *settings, const struct afs_setting *setting, const char *value,
		     struct afs_error *err)
{
	if (parse_value(setting, value, member_of(settings, setting), err) < 0)
		return afs_wrap(err, "%s", setting->name);
	settings->given |= bit_of(setting);
	return 0;
}

static void override_free(void *arg)
{
	struct afs_override *override = arg;

	afs_settings_clear(&override->settings);
	g_free(override->pattern);
	g_free(override);
}

int afs_settings_add_override(struct afs_settings *settings, const char *pattern, struct afs_settings **ret,
			      struct afs_error *err)
{
	/* One that could match nothing would leave unprotected the sessions that it was meant for. */
	if (!*pattern || pattern[strspn(pattern, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-*?")])
		return afs_fail(err, EINVAL,
				"'%s' is not a pattern: give one session id, with * for any text and ? for "
				"one character",
				pattern);

	struct afs_override *override = g_new(struct afs_override, 1);

	*override = (struct afs_override){ g_strdup(pattern), AFS_SETTINGS_INIT };
	if (!settings->overrides)
		settings->overrides = g_ptr_array_new_with_free_func(override_free);
	g_ptr_array_add(settings->overrides, override);
	*ret = &override->settings;
	return 0;
}

int afs_setting_find_overridable(const char *name, const struct afs_setting **ret, struct afs_error *err)
{
	const struct afs_setting *setting = afs_setting_find(name);

	if (!setting)
		return afs_fail(err, EINVAL, "unknown setting '%s'", name);
	if (setting->scope != AFS_SCOPE_SWEEP)
		return afs_fail(err, EINVAL, "%s cannot be set for some sessions only", setting->name);
	*ret = setting;
	return 0;
}

const struct afs_settings *afs_settings_for(const struct afs_settings *settings, const char *session,
					    const char *name)
{
	for (guint i = 0; settings->overrides && i < settings->overrides->len; i++) {
		const struct afs_override *override = settings->overrides->pdata[i];

		if (g_pattern_match_simple(override->pattern, session) &&
		    afs_settings_has(&override->settings, afs_setting_find(name)))
			return &override->settings;
	}
	return settings;
}

const char *afs_getenv(const char *variable)
{
	const char *value = variable ? g_getenv(variable) : NULL;

	return value && *value ? value : NULL;
}

int afs_settings_complete(struct afs_settings *settings, struct afs_error *err)
{
	for (const struct afs_setting *s = afs_setting_table; s->name; s++) {
		const char *value = afs_getenv(s->variable);

		if (value && !afs_settings_has(settings, s) && afs_settings_set(settings, s, value, err) < 0)
			return afs_wrap(err, "%s", s->variable);
	}
	if (afs_settings_load_config(settings, err) < 0)
		return afs_error_result(err);

	if (!settings->state_dir)
		settings->state_dir = g_build_filename(g_get_user_state_dir(), "agentfs", NULL);
	if (!settings->cache_dir)
		settings->cache_dir = g_build_filename(g_get_user_cache_dir(), "agentfs", NULL);
	if (!afs_settings_has(settings, afs_setting_find("cache_size")))
		settings->cache_size = DEFAULT_CACHE_BYTES;
	return 0;
}

static char *value_as_typed(const struct afs_setting *setting, const void *member)
{
	if (setting->type < AFS_SETTING_SIZE)
		return g_strdup(*(char *const *)member);
	if (setting->type == AFS_SETTING_ID)
		return g_strdup_printf("%" PRIu32, *(const uint32_t *)member);
	if (setting->type == AFS_SETTING_MODE)
		return g_strdup_printf("%#" PRIo32, *(const uint32_t *)member);

	int64_t number = *(const int64_t *)member;

	if (setting->type == AFS_SETTING_AGE && number == AFS_NEVER)
		return g_strdup("never");
	return g_strdup_printf("%" PRIu64 "%s", (uint64_t)number,
			       setting->type >= AFS_SETTING_DURATION ? "ms" : "");
}

void afs_settings_to_arguments(const struct afs_settings *settings, enum afs_setting_scope scope,
			       GPtrArray *list)
{
	for (const struct afs_setting *s = afs_setting_table; s->name; s++) {
		if (s->scope != scope || !afs_settings_has(settings, s))
			continue;

		g_autofree char *name = g_strdelimit(g_strdup(s->name), "_", '-');
		g_autofree char *value = s->type == AFS_SETTING_FLAG
						 ? NULL
						 : value_as_typed(s, (const char *)settings + s->offset);

		g_ptr_array_add(list, g_strconcat("--", name, value ? "=" : NULL, value, NULL));
	}
}

char *afs_default_store(void)
{
	return g_build_filename(g_get_user_data_dir(), "agentfs", "store", NULL);
}
