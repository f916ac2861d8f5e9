/* Settings, and the one table that names them for the command line, mount's -o, the environment, the
 * configuration file and --help. An option beats the environment, which beats the file. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define AFS_NO_ID UINT32_MAX
#define AFS_NEVER INT64_MAX
#define AFS_DAY_MS INT64_C(86400000)

/* Start from AFS_SETTINGS_INIT. Strings are owned, and directories are absolute. */
struct afs_settings {
	char *store, *state_dir, *cache_dir;
	char *endpoint, *region, *profile, *addressing; /* NULL leaves each to the store's own sources */
	char *ca_bundle, *provider, *sse, *sse_kms_key, *instance_metadata;
	uint64_t cache_size;
	uint32_t uid, gid; /* or AFS_NO_ID */
	char *idmap;
	char *fsync;
	char *from;
	uint64_t quota, quota_inodes, staging_size, memory; /* 0 for none, or the default */
	int64_t wait_ms, deadline_ms;
	bool takeover, single_writer;
	bool must_exist, read_only, foreground, allow_other, noexec;
	int64_t stat_cache_ttl_ms, type_cache_ttl_ms, lock_lease_ms;
	uint32_t dir_mode, file_mode;
	int64_t tier_after_ms, expire_after_ms, drop_history_after_ms; /* or AFS_NEVER */
	char *tier_class, *tier_when;
	char *upstream_proxy, *deny_addresses;
	int64_t max_timeout_ms;
	char *pod, *session_prefix, *allow_uris, *internal_names, *internal_addresses;
	bool no_code_check, no_redaction;
	char *protocol_dir, *protocol_version;
	GPtrArray *presets;   /* of struct afs_preset; may be NULL */
	GPtrArray *overrides; /* of struct afs_override; may be NULL */
	/* The file's [sandbox] section, as NAME=VALUE for sandbox/spec.h. May be NULL. */
	GPtrArray *sandbox;
	uint64_t given; /* a bit for each row of afs_setting_table */
};

/* Settings of AFS_SCOPE_SWEEP for the sessions whose ids match. */
struct afs_override {
	char *pattern;
	struct afs_settings settings;
};

/* A name for some of a sandbox's network rules, from the configuration file. */
struct afs_preset {
	char *name;  /* in lower case */
	char *allow; /* or NULL */
	char **env;
};

#define AFS_SETTINGS_INIT                                                                                    \
	{                                                                                                    \
		.uid = AFS_NO_ID, .gid = AFS_NO_ID, .tier_after_ms = AFS_DAY_MS,                             \
		.expire_after_ms = 7 * AFS_DAY_MS, .drop_history_after_ms = 7 * AFS_DAY_MS,                  \
		.stat_cache_ttl_ms = 60000, .type_cache_ttl_ms = 60000, .dir_mode = 0755, .file_mode = 0644, \
		.max_timeout_ms = 300000                                                                     \
	}

void afs_settings_clear(struct afs_settings *settings);
#define AFS_AUTO_SETTINGS __attribute__((cleanup(afs_settings_clear))) struct afs_settings

/* Which commands a setting means something to. */
enum afs_setting_scope {
	AFS_SCOPE_STORE = 1 << 0,
	AFS_SCOPE_MOUNT = 1 << 1,
	AFS_SCOPE_SWEEP = 1 << 2,
	AFS_SCOPE_TOOLS = 1 << 3,
	AFS_SCOPE_PROTOCOL = 1 << 4,
	AFS_SCOPE_NETWORK = 1 << 6,
};

enum afs_setting_type {
	AFS_SETTING_FLAG,
	AFS_SETTING_TEXT,
	AFS_SETTING_CHOICE, /* one of the words in the placeholder, which are separated by '|' */
	AFS_SETTING_CLASS,  /* a storage class that needs no restore */
	AFS_SETTING_DIRECTORY,
	AFS_SETTING_STORE, /* a URL or a directory */
	/* The rest are numbers. */
	AFS_SETTING_SIZE,
	AFS_SETTING_COUNT,
	AFS_SETTING_DURATION,
	AFS_SETTING_AGE, /* a duration, or "never" */
	AFS_SETTING_ID,
	AFS_SETTING_MODE,
};

struct afs_setting {
	const char *name; /* with '_'; the long option has '-' */
	enum afs_setting_scope scope;
	enum afs_setting_type type;
	size_t offset;           /* in struct afs_settings */
	const char *placeholder; /* NULL for a flag */
	const char *help;
	const char *variable;
	const char *aws_variables[2]; /* the store reads these itself; any of them silences the file */
};

/* Ends with a NULL name. */
extern const struct afs_setting afs_setting_table[];

/* Ignores letter case and the difference between '-' and '_'. NULL if there is none. */
const struct afs_setting *afs_setting_find(const char *name);

/* value is NULL if none was given. A later call replaces an earlier one. -EINVAL, naming the setting. */
int afs_settings_set(struct afs_settings *settings, const struct afs_setting *setting, const char *value,
		     struct afs_error *err);

/* Adds an override with no settings yet, which ranks below the earlier ones. *ret is borrowed. */
int afs_settings_add_override(struct afs_settings *settings, const char *pattern, struct afs_settings **ret,
			      struct afs_error *err);
/* As afs_setting_find(), among those that an override may have. */
int afs_setting_find_overridable(const char *name, const struct afs_setting **ret, struct afs_error *err);
/* Where a session takes the named setting from: the first matching override that has it, or else settings. */
const struct afs_settings *afs_settings_for(const struct afs_settings *settings, const char *session,
					    const char *name);

/* Takes mount(8)'s comma-separated list, generic options included. sloppy skips unknown ones. */
int afs_settings_set_mount_options(struct afs_settings *settings, const char *list, bool sloppy,
				   struct afs_error *err);

/* Refuses the options that mean nothing to a shared mount, or else to a session's. */
int afs_settings_check_mount_kind(const struct afs_settings *settings, bool is_shared, struct afs_error *err);

/* Fills what has not been given from the text of a configuration file. Checks all of the text. */
int afs_settings_read_config(struct afs_settings *settings, const char *text, size_t size,
			     struct afs_error *err);

/* Fills what has not been given from the environment, the configuration file and the defaults. The store
 * has no default here: unattended commands must not fall back to a local disk. */
int afs_settings_complete(struct afs_settings *settings, struct afs_error *err);

/* Adds to list the long options that would give another program the settings of that scope. */
void afs_settings_to_arguments(const struct afs_settings *settings, enum afs_setting_scope scope,
			       GPtrArray *list);

/* The caller frees it. */
char *afs_default_store(void);
/* The configuration file in use, or NULL. The caller frees it. */
char *afs_config_path(void);
