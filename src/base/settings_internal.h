/* Shared by the files that implement settings.h. */
#pragma once

#include "base/settings.h"

bool afs_settings_has(const struct afs_settings *settings, const struct afs_setting *setting);
bool afs_setting_is_path(const struct afs_setting *setting, const char *value);

/* NULL for a variable that is unset, empty or itself NULL. */
const char *afs_getenv(const char *variable);

/* Reads the first configuration file that exists. */
int afs_settings_load_config(struct afs_settings *settings, struct afs_error *err);
