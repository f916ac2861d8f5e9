/* The mounts of this namespace. Reading them sends no request to any, so a dead one cannot hang us.
 * An agentfs mount's source is the directory of its daemon's control socket, and so is unique to it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

#define AFS_MOUNT_SUBTYPE "agentfs"

struct afs_mount {
	char *source, *dir, *type;
};

bool afs_mount_is_ours(const struct afs_mount *mount);

/* A GPtrArray of struct afs_mount, oldest first, which frees its own members. */
int afs_mount_table_read(GPtrArray **ret, struct afs_error *err);
/* The same, from a stream in the format of /proc/self/mounts. */
GPtrArray *afs_mount_table_parse(FILE *stream);

/* The topmost mount that holds a canonical path, judging by the path's text. NULL if there is none. */
const struct afs_mount *afs_mount_table_holding(const GPtrArray *table, const char *path);
/* The newest mount of source that no other mount covers, or NULL. */
const struct afs_mount *afs_mount_table_of_source(const GPtrArray *table, const char *source);

/* Whether path is dir or lies below it. Both are canonical. */
bool afs_path_is_within(const char *path, const char *dir);
