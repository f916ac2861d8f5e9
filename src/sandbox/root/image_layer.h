/* Unpacks untrusted tar archives. Nothing is written outside the directory, whatever the names and links say.
 * Files become the caller's and readable by all; devices, special modes and attributes are left out. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* With whiteouts, the archive is a layer of an image, which may also delete what earlier ones made. */
int afs_layer_unpack(int archive_fd, int root_fd, bool whiteouts, struct afs_error *err);

/* As openat(), with root_fd for "/": neither ".." nor a link leads out of it. */
int afs_open_in_root(int root_fd, const char *path, int flags);
