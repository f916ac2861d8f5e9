/* The built-in names for the hosts that common tools download from. */
#pragma once

#define AFS_PRESET_HOSTS_MAX 7

struct afs_builtin_preset {
	const char *name;
	const char *hosts[AFS_PRESET_HOSTS_MAX + 1]; /* ends with NULL */
};

/* Ends with a NULL name. */
extern const struct afs_builtin_preset afs_builtin_presets[];

/* The name of the preset that has host, or NULL. */
const char *afs_preset_naming(const char *host);
